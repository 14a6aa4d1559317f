// Package locksuite compares Weft's lock service with Valkey, Redis and etcd, and
// measures it under a full table and after crashes.
package locksuite

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/lockload"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
)

type options struct {
	scenarioNames, contenderNames []string
	contenders                    []rig.Entry[contender]
	fill                          lockload.Fill
}

func (o *options) scenarios() []contest.Scenario {
	play := func(part func(*match, context.Context) error, setup match) func(context.Context, *contest.Match) error {
		return func(ctx context.Context, m *contest.Match) error {
			setup.Match, setup.options = m, o
			return part(&setup, ctx)
		}
	}
	compare := func(callers int, contended bool) func(context.Context, *contest.Match) error {
		return play((*match).compare, match{callers: callers, contended: contended})
	}
	return []contest.Scenario{
		{Name: "parallel", Title: "Lock + unlock of distinct keys, 64 callers", Rounds: 60, RoundLength: 25 * time.Millisecond, Play: compare(64, false)},
		{Name: "single", Title: "Lock + unlock of distinct keys, 1 caller", Rounds: 80, RoundLength: 15 * time.Millisecond, Play: compare(1, false)},
		{Name: "contended", Title: "One key, 64 callers", Rounds: 12, RoundLength: 100 * time.Millisecond, Play: compare(64, true)},
		{Name: "contended8", Title: "One key, 8 callers", Rounds: 40, RoundLength: 30 * time.Millisecond, Play: compare(8, true)},
		{Name: "command", Title: "A command under a lock", Rounds: 100, Play: play((*match).command, match{}), Once: true},
		{Name: "crash", Title: "From kill -9 of a worker to the grant of its lock", Rounds: 20, Play: play((*match).crash, match{})},
		{Name: "scale", Title: "Lock + unlock beside held locks, 64 callers", Rounds: 20, RoundLength: 100 * time.Millisecond, Play: play((*match).scale, match{callers: 64}), Once: true},
	}
}

// Suite returns the suite.
func Suite() rig.Suite {
	var o options
	return rig.Suite{
		Name:    "locks",
		Summary: "Compare the lock service with Valkey and Redis; measure it at scale and after crashes",
		Flags: func(flags *pflag.FlagSet) {
			flags.StringSliceVar(&o.scenarioNames, "scenarios", nil, "`list` of scenarios (default "+rig.Names(o.scenarios())+")")
			flags.StringSliceVar(&o.contenderNames, "contenders", []string{"weft", "valkey", "redsync", "redsync-rueidis", "weft-http", rig.Control}, rig.ContendersHelp)
			flags.IntVar(&o.fill.Exact, "held", 5_000_000, "exact locks that are held in the scale scenario")
			flags.IntVar(&o.fill.Wildcards, "wildcards", 1000, "wildcard locks that are held in the scale scenario")
		},
		Run:     o.run,
		Helpers: []*cobra.Command{lockload.Command()},
	}
}

// contender is a server and the library that calls it.
type contender struct {
	library lockload.Library
	// build has the client, and the server too unless there is a store.
	build servers.Build
	store servers.Starter
}

func (o *options) run(ctx context.Context, r *rig.Rig) error {
	if o.fill.Exact < 1 || o.fill.Exact > lockload.MaxFill || o.fill.Wildcards < 0 {
		return errors.New("--held must be from 1 to 1,000,000,000, and --wildcards cannot be negative")
	}
	chosen, err := rig.Choose("scenarios", o.scenarioNames, o.scenarios())
	if err != nil {
		return err
	}
	if o.contenders, err = findContenders(r, o.contenderNames); err != nil {
		return err
	}
	return contest.Run(ctx, r, "locks", chosen)
}

func findContenders(r *rig.Rig, names []string) ([]rig.Entry[contender], error) {
	return rig.Lineup(r, names, func(name string) (label string, c contender, err error) {
		if build, label, ok := servers.FindBuild(r, name); ok {
			return label, contender{library: lockload.WeftClient, build: build}, nil
		}
		c.build = servers.OwnBuild(r)
		store := servers.Redis
		switch name {
		case "weft-http":
			c.library = lockload.WeftHTTP
			return "Weft, HTTP API", c, nil
		case "valkey":
			label, c.library, store = "Valkey, rueidis", lockload.Rueidis, servers.Valkey
		case "redis":
			label, c.library = "Redis, rueidis", lockload.Rueidis
		case "redsync":
			label, c.library = "Redis, redsync on go-redis", lockload.RedsyncGoRedis
		case "redsync-rueidis":
			label, c.library = "Redis, redsync on rueidis", lockload.RedsyncRueidis
		default:
			return "", c, fmt.Errorf("--contenders has no %q; choose from weft,weft-http,valkey,redis,redsync,redsync-rueidis,control,weft@DIR", name)
		}
		c.store, err = store.Find(r)
		return label, c, err
	})
}
