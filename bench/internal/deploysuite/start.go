package deploysuite

import (
	"context"
	"os"
	"time"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/servers"
)

func (s *suite) start(ctx context.Context, m *contest.Match) error {
	dir, err := m.Rig.TempDir()
	if err != nil {
		return err
	}
	labels := []string{"`weft up BINARY`, the first time", "`weft up BINARY`, stored", "`weft up`, stored"}
	return timeSteps(m, labels, func() (times []time.Duration, err error) {
		r, err := s.workshop.build(dir, s.sizeMB*megabyte)
		if err != nil {
			return nil, err
		}
		weft, err := servers.OwnBuild(m.Rig).NewSystem(m.Rig, m.Setup("weft"))
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(weft.Dir)
		for _, args := range [][]string{{r.path}, {r.path}, nil} {
			took, err := timeStart(ctx, weft, r, args)
			if err != nil {
				return nil, err
			}
			times = append(times, took)
		}
		return times, nil
	})
}

// timeStart leaves the system stopped, and the release stored.
func timeStart(ctx context.Context, weft *servers.Weft, r release, args []string) (took time.Duration, err error) {
	defer weft.Stop()
	began := time.Now()
	if err := weft.Up(ctx, func() error {
		err := r.servedBy(ctx, weft)
		took = time.Since(began)
		return err
	}, args...); err != nil {
		return 0, err
	}
	return took, weft.AwaitStored(ctx)
}
