// Package sessionsuite compares sessions with alexedwards/scs on Redis, and measures what inactive ones cost.
package sessionsuite

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
)

const connections = 64

type suite struct {
	contest.Choice[contender]
	active, inactive, workers int
}

type contender struct {
	build servers.Build
	codec string // of scs; empty for Weft
}

func (s *suite) scenarios() []contest.Scenario {
	return []contest.Scenario{
		{Name: "read", Title: "Requests that read their session, 64 connections", Rounds: 20, RoundLength: 100 * time.Millisecond, Play: s.throughput(readPath)},
		{Name: "write", Title: "Requests that change their session, 64 connections", Rounds: 15, RoundLength: 250 * time.Millisecond, Play: s.throughput(writePath)},
		{Name: "inactive", Title: "Inactive sessions", Play: s.memory, Once: true},
	}
}

// Suite returns the suite.
func Suite() rig.Suite {
	s := new(suite)
	return rig.Suite{
		Name:    "sessions",
		Summary: "Compare sessions with alexedwards/scs on Redis, and measure inactive sessions",
		Flags: func(flags *pflag.FlagSet) {
			s.AddFlags(flags, s.scenarios(), rig.ContendersHelp,
				"weft", "scs", "scs-stock", rig.Control)
			flags.IntVar(&s.active, "active-sessions", 1000, "sessions that take turns in scenarios read and write")
			flags.IntVar(&s.inactive, "inactive-sessions", 1_000_000, "sessions in scenario inactive")
			flags.IntVar(&s.workers, "workers", 1, "Weft's workers")
		},
		Run: s.run,
		Helpers: []*cobra.Command{
			{Use: workerCommand, Args: cobra.MaximumNArgs(1), RunE: serveWeft},
			{Use: scsCommand, Args: cobra.ExactArgs(3), RunE: serveSCS},
		},
	}
}

func (s *suite) run(ctx context.Context, r *rig.Rig) error {
	if s.active < 1 || s.inactive < 1 || s.workers < 1 {
		return errors.New("--active-sessions, --inactive-sessions and --workers must be positive")
	}
	return s.Play(ctx, r, "sessions", s.scenarios(), find)
}

func find(r *rig.Rig, name string) (string, contender, error) {
	if build, label, ok := servers.FindBuild(r, name); ok {
		return label, contender{build: build}, nil
	}
	_, err := servers.Redis.Find(r)
	switch name {
	case "scs":
		return "scs on Redis, tuned", contender{servers.OwnBuild(r), "json"}, err
	case "scs-stock":
		return "scs on Redis, as documented", contender{servers.OwnBuild(r), "gob"}, err
	}
	return "", contender{}, fmt.Errorf("--contenders has no %q; choose from weft,scs,scs-stock,control,weft@DIR", name)
}

// startWeft runs the site until the match ends.
func (s *suite) startWeft(ctx context.Context, m *contest.Match, build servers.Build, setup servers.Setup) (*servers.Weft, error) {
	setup.Command, setup.Workers = workerCommand, s.workers
	weft, err := build.Start(ctx, m.Rig, setup)
	if err == nil {
		m.Keep(weft.Stop, weft.Group...)
	}
	return weft, err
}
