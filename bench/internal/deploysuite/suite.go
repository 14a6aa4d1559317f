// Package deploysuite measures how soon Weft starts, how long a deploy takes, and what requests notice of one.
package deploysuite

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/rig"
)

type suite struct {
	scenarioNames   []string
	app             string
	sizeMB, largeMB int
	workshop        *workshop
}

func (s *suite) scenarios() []contest.Scenario {
	deploying := func(mb int) string { return fmt.Sprintf("Deploying %d MB to %d instances", mb, instanceCount) }
	return []contest.Scenario{
		{Name: "start", Title: fmt.Sprintf("From weft up to the first reply, with a binary of %d MB", s.sizeMB), Rounds: 5, Play: s.start},
		{Name: "deploy", Title: deploying(s.sizeMB), Rounds: 5, Play: s.deploys(s.sizeMB)},
		{Name: "large", Title: deploying(s.largeMB), Rounds: 2, Play: s.deploys(s.largeMB), Once: true},
		{Name: "latency", Title: deploying(s.sizeMB) + " at half load", Rounds: 4, RoundLength: 2 * time.Second, Play: s.latency},
	}
}

// Suite returns the suite.
func Suite() rig.Suite {
	s := new(suite)
	return rig.Suite{
		Name:    "deploys",
		Summary: "Measure starts, deploys and rollbacks, and the latency of requests during a deploy",
		Flags: func(flags *pflag.FlagSet) {
			flags.StringSliceVar(&s.scenarioNames, "scenarios", nil, "`list` of scenarios (default "+rig.Names(s.scenarios())+")")
			flags.StringVar(&s.app, "app", "", "the weft-bench-app `binary` (default: the one beside this program)")
			flags.IntVar(&s.sizeMB, "size-mb", 30, "size of a release")
			flags.IntVar(&s.largeMB, "large-mb", 100, "size of a release in scenario large")
		},
		Run: s.run,
	}
}

func (s *suite) run(ctx context.Context, r *rig.Rig) error {
	if s.sizeMB < 1 || s.largeMB < 1 {
		return errors.New("--size-mb and --large-mb must be positive")
	}
	chosen, err := rig.Choose("scenarios", s.scenarioNames, s.scenarios())
	if err != nil {
		return err
	}
	s.workshop = newWorkshop(r, s.app)
	return contest.Run(ctx, r, "deploys", chosen)
}

// timeSteps reports how long each step takes. A round returns the times in the order of the labels.
func timeSteps(m *contest.Match, labels []string, round func() ([]time.Duration, error)) error {
	series := make([]rig.Series, len(labels))
	for range m.Rounds {
		times, err := round()
		if err != nil {
			return err
		}
		for i, took := range times {
			series[i] = rig.Series{contest.KeyMillis: append(series[i][contest.KeyMillis], contest.Millis(took))}
		}
	}
	m.Rig.Report.Add(m.Timings("Command", labels, series))
	return nil
}
