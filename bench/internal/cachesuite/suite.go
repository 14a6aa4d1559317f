// Package cachesuite compares the shared cache with otter in the worker's own memory, and with Redis.
package cachesuite

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
)

type suite struct {
	contest.Choice[contender]
	requests, sharedEntries int
}

type contender struct {
	kind  string
	build servers.Build
	redis servers.Starter
}

func (s *suite) scenarios() []contest.Scenario {
	timed := func(name, title string, w workload) contest.Scenario {
		return contest.Scenario{Name: name, Title: title, Rounds: 15, RoundLength: 60 * time.Millisecond, Play: s.speed(w), Once: w.callers == 1}
	}
	return []contest.Scenario{
		timed("hit", "Hits of 100 B among 10,000 keys, one caller", workload{keys: 10_000, size: 100, callers: 1}),
		timed("parallel", "Hits of 100 B among 10,000 keys, a caller for each processor", workload{keys: 10_000, size: 100}),
		timed("many", "Hits of 100 B among 500,000 keys, one caller", workload{keys: 500_000, size: 100, callers: 1}),
		timed("medium", "Hits of 4 KiB among 1,000 keys, one caller", workload{keys: 1000, size: 4 << 10, callers: 1}),
		timed("large", "Hits of 64 KiB among 100 keys, one caller", workload{keys: 100, size: 64 << 10, callers: 1}),
		timed("write", "Writes of 100 B that evict, one caller", workload{keys: 500_000, size: 100, callers: 1, writes: true}),
		timed("write-medium", "Writes of 4 KiB that evict, one caller", workload{keys: 20_000, size: 4 << 10, callers: 1, writes: true}),
		{Name: "ratio", Title: "Hit ratio of 8 MiB among a million keys", Play: s.ratio, Once: true},
		{Name: "memory", Title: "Memory of eight workers that read the same entries", Play: s.memory, Once: true},
	}
}

// Suite returns the suite.
func Suite() rig.Suite {
	s := &suite{requests: 1_000_000, sharedEntries: 190_000}
	return rig.Suite{
		Name:    "cache",
		Summary: "Compare the shared cache with otter and Redis: speed, hit ratio and memory",
		Flags: func(flags *pflag.FlagSet) {
			s.AddFlags(flags, s.scenarios(), rig.ContendersHelp,
				weftStore, otterStore, otterTTLStore, redisStore, rig.Control)
			flags.IntVar(&s.requests, "requests", s.requests, "length of each trace in scenario ratio")
			flags.IntVar(&s.sharedEntries, "entries", s.sharedEntries, "values of 1 KiB in scenario memory; the default nearly fills 256 MiB")
		},
		Run:     s.run,
		Helpers: []*cobra.Command{newWorkerCommand()},
	}
}

func (s *suite) run(ctx context.Context, r *rig.Rig) error {
	if s.requests < 1 || s.sharedEntries < 1 {
		return errors.New("--requests and --entries must be positive")
	}
	return s.Play(ctx, r, "cache", s.scenarios(), find)
}

func find(r *rig.Rig, name string) (label string, c contender, err error) {
	if build, label, ok := servers.FindBuild(r, name); ok {
		return label, contender{kind: weftStore, build: build}, nil
	}
	switch c.kind, c.build = name, servers.OwnBuild(r); name {
	case otterStore:
		return "otter", c, nil
	case otterTTLStore:
		return "otter with a TTL", c, nil
	case redisStore:
		c.redis, err = servers.Redis.Find(r)
		return "Redis, rueidis", c, err
	}
	return "", c, fmt.Errorf("--contenders has no %q; choose from weft,otter,otter-ttl,redis,control,weft@DIR", name)
}

// startWorkers runs "weft up" until the match ends.
func startWorkers(ctx context.Context, m *contest.Match, build servers.Build, name string, count int) (weft *servers.Weft, workers []workerSocket, err error) {
	setup := m.Setup(name)
	setup.Command, setup.Workers = workerCommand, count
	if weft, err = build.Start(ctx, m.Rig, setup); err != nil {
		return nil, nil, err
	}
	m.Keep(weft.Stop, weft.Group...)
	err = weft.Until(ctx, func() error {
		rows, err := weft.Processes()
		workers = nil
		for _, row := range rows {
			if row.Role == servers.RoleWorker && row.State == "running" {
				workers, weft.Group = append(workers, socketOf(weft.Dir, row.PID)), append(weft.Group, row.PID)
			}
		}
		if err == nil && len(workers) < count {
			err = fmt.Errorf("%d of %d workers run", len(workers), count)
		}
		return err
	})
	slices.Sort(weft.Group)
	weft.Group = slices.Compact(weft.Group)
	return weft, workers, err
}
