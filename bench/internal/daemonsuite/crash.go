package daemonsuite

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/report"
	"github.com/weft/weft/bench/internal/rig"
)

type crashCase struct{ daemons, workers int }

func (c crashCase) String() string {
	return fmt.Sprintf("%s daemons on %d worker(s)", report.Number(c.daemons).Format(0), c.workers)
}

func (s *suite) crash(ctx context.Context, m *contest.Match) error {
	cases := []crashCase{{64, 1}, {64, 2}, {s.manyDaemons, 1}}
	series, err := rig.Alternate(ctx, m.Rounds, cases, func(c crashCase) (rig.Sample, error) {
		took, err := s.killWorker(ctx, m, c)
		return rig.Sample{contest.KeyMillis: contest.Millis(took)}, err
	})
	if err != nil {
		return err
	}
	var labels []string
	for _, c := range cases {
		labels = append(labels, c.String())
	}
	m.Rig.Report.Add(m.Timings("System", labels, series))
	return nil
}

// killWorker has a system of its own, so that the daemons are spread as in every other round.
func (s *suite) killWorker(ctx context.Context, m *contest.Match, c crashCase) (time.Duration, error) {
	setup := m.Setup("weft")
	setup.Workers = c.workers
	weft, err := startWeft(ctx, m, s.Contenders[0].Value.build, setup)
	if err != nil {
		return 0, err
	}
	defer weft.Stop()
	sender, daemons, err := populate(ctx, weft, c.daemons)
	if err != nil {
		return 0, err
	}
	defer sender.Close()
	first, err := daemons[0].Show(ctx)
	if err != nil {
		return 0, err
	}
	if !slices.Contains(weft.Group, first.PID) {
		return 0, fmt.Errorf("the daemon %s names the process %d, which is not one of the system's", first.ID, first.PID)
	}
	if err := weft.Group.Settle(ctx); err != nil {
		return 0, err
	}
	killed := time.Now()
	if err := syscall.Kill(first.PID, syscall.SIGKILL); err != nil {
		return 0, fmt.Errorf("killing the worker: %w", err)
	}
	err = addOne(ctx, daemons, 2)
	return time.Since(killed), err
}
