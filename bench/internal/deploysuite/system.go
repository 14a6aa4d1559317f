package deploysuite

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/servers"
)

const instanceCount = 3

// system is central services and their instances, all with default settings.
type system struct {
	central   *servers.Weft
	instances []*servers.Weft
	// build makes the next release, and current is the one that serves.
	build   func() (release, error)
	current release
}

// newSystem serves a first release until the match ends.
func (s *suite) newSystem(ctx context.Context, m *contest.Match, sizeMB int) (*system, error) {
	build := servers.OwnBuild(m.Rig)
	keep := func(w *servers.Weft) {
		m.Keep(func() {
			w.Stop()
			_ = os.RemoveAll(w.Dir) // else the rig does, at its end
		})
	}
	central, err := build.StartCentral(ctx, m.Rig, m.Setup("weft"))
	if err != nil {
		return nil, err
	}
	keep(central)
	sys := &system{central: central, build: func() (release, error) { return s.workshop.build(central.Dir, sizeMB*megabyte) }}
	for i := range instanceCount {
		instance, err := build.Join(ctx, central, m.Setup(fmt.Sprint("weft", i)))
		if err != nil {
			return nil, err
		}
		keep(instance)
		sys.instances = append(sys.instances, instance)
	}
	first, err := sys.build()
	if err == nil {
		_, err = sys.deploy(ctx, first)
	}
	return sys, err
}

func (s *system) deploy(ctx context.Context, r release) (time.Duration, error) {
	return s.change(ctx, r, "deploy", r.path)
}

// change times a command, at whose exit every instance must serve r.
func (s *system) change(ctx context.Context, r release, command, arg string) (time.Duration, error) {
	began := time.Now()
	if err := s.central.Run(ctx, command, arg); err != nil {
		return 0, err
	}
	took := time.Since(began)
	s.current = r
	return took, r.servedBy(ctx, s.instances...)
}

func (s *suite) deploys(sizeMB int) func(context.Context, *contest.Match) error {
	return func(ctx context.Context, m *contest.Match) error {
		sys, err := s.newSystem(ctx, m, sizeMB)
		if err != nil {
			return err
		}
		return timeSteps(m, []string{"`weft deploy`", "`weft rollback`"}, func() ([]time.Duration, error) {
			previous := sys.current
			next, err := sys.build()
			if err != nil {
				return nil, err
			}
			forward, err := sys.deploy(ctx, next)
			if err != nil {
				return nil, err
			}
			back, err := sys.change(ctx, previous, "rollback", appName)
			return []time.Duration{forward, back}, err
		})
	}
}
