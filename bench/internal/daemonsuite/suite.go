// Package daemonsuite compares daemons with consumers of Redis Streams, and
// measures what idle daemons cost and how soon they outlive a worker.
package daemonsuite

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/daemonload"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
)

type suite struct {
	contest.Choice[contender]
	idleDaemons, manyDaemons int
	idleTime                 time.Duration
}

type contender struct {
	// build has the senders, and Weft's server or the consumers of the store.
	build servers.Build
	store servers.Starter // nil for Weft
}

func (s *suite) scenarios() []contest.Scenario {
	const turn = 250 * time.Millisecond
	return []contest.Scenario{
		{Name: "parallel", Title: "Durable messages, 64 senders and 64 counters", Rounds: 15, RoundLength: turn, Play: s.throughput(64, 0)},
		{Name: "medium", Title: "Durable messages of 4 KiB, 64 senders and 64 counters", Rounds: 10, RoundLength: turn, Play: s.throughput(64, 4<<10), Once: true},
		{Name: "single", Title: "Durable messages, one sender and one counter", Rounds: 10, RoundLength: turn, Play: s.throughput(1, 0), Once: true},
		{Name: "idle", Title: "Idle daemons", Play: s.idle, Once: true},
		{Name: "crash", Title: "From kill -9 of a worker until all its daemons have answered", Rounds: 5, Play: s.crash, Once: true},
	}
}

// Suite returns the suite.
func Suite() rig.Suite {
	s := new(suite)
	return rig.Suite{
		Name:    "daemons",
		Summary: "Compare daemons with consumers of Redis Streams, and measure idle daemons and a worker's death",
		Flags: func(flags *pflag.FlagSet) {
			s.AddFlags(flags, s.scenarios(), rig.ContendersHelp,
				"weft", "redis", rig.Control)
			flags.IntVar(&s.idleDaemons, "idle-daemons", 100_000, "daemons in scenario idle")
			flags.DurationVar(&s.idleTime, "idle-time", 10*time.Second, "how long scenario idle watches")
			flags.IntVar(&s.manyDaemons, "crash-daemons", 10_000, "daemons in the larger case of scenario crash")
		},
		Run:     s.run,
		Helpers: daemonload.Commands(),
	}
}

func (s *suite) run(ctx context.Context, r *rig.Rig) error {
	if s.idleDaemons < 1 || s.manyDaemons < 1 || s.idleTime <= 0 {
		return errors.New("--idle-daemons, --idle-time and --crash-daemons must be positive")
	}
	return s.Play(ctx, r, "daemons", s.scenarios(), find)
}

func find(r *rig.Rig, name string) (label string, c contender, err error) {
	if build, label, ok := servers.FindBuild(r, name); ok {
		return label, contender{build: build}, nil
	}
	switch c.build = servers.OwnBuild(r); name {
	case "redis":
		c.store, err = servers.Redis.Find(r, servers.Durable...)
		return "Redis Streams", c, err
	case "valkey":
		c.store, err = servers.Valkey.Find(r, servers.Durable...)
		return "Valkey Streams", c, err
	}
	return "", c, fmt.Errorf("--contenders has no %q; choose from weft,redis,valkey,control,weft@DIR", name)
}

// startWeft runs the counters' application until the match ends.
func startWeft(ctx context.Context, m *contest.Match, build servers.Build, setup servers.Setup) (*servers.Weft, error) {
	setup.Command = daemonload.WorkerCommand
	weft, err := build.Start(ctx, m.Rig, setup)
	if err == nil {
		m.Keep(weft.Stop, weft.Group...)
	}
	return weft, err
}
