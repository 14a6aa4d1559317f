package rig

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/weft/weft/bench/internal/report"
	"github.com/weft/weft/bench/internal/stats"
)

// Sample is what one turn measured, by key. Every turn has the same keys.
type Sample map[string]float64

// Series is one contender's samples, by key and round.
type Series map[string][]float64

// Alternate gives each contender one turn per round. The order is shuffled,
// the same way in every run, so that nobody always follows the same rival.
func Alternate[C fmt.Stringer](ctx context.Context, rounds int, contenders []C, turn func(C) (Sample, error)) ([]Series, error) {
	all := make([]Series, len(contenders))
	for i := range all {
		all[i] = Series{}
	}
	order := rand.New(rand.NewPCG(1, 1))
	for range rounds {
		for _, i := range order.Perm(len(contenders)) {
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
			sample, err := turn(contenders[i])
			if err != nil {
				return nil, fmt.Errorf("%v: %w", contenders[i], err)
			}
			for key, value := range sample {
				all[i][key] = append(all[i][key], value)
			}
		}
	}
	return all, nil
}

// Row returns a row with the median of each key.
func (s Series) Row(name string) report.Row {
	row := report.NewRow(name, nil)
	for key, values := range s {
		row.Set(key, stats.Median(values))
		row.SetRounds(key, values)
	}
	return row
}

// controlTolerance is how far a server may differ from its own copy in a run that can be trusted.
const controlTolerance = 0.03

// ControlNote says how a server compared with a second copy of itself, round by round.
func ControlNote(name string, original, control []float64) string {
	ratio, verdict := stats.Median(stats.Ratios(original, control)), "within %.0f%%"
	if !(math.Abs(ratio-1) <= controlTolerance) {
		verdict = "**not within %.0f%%**; use more rounds or a quieter machine"
	}
	return fmt.Sprintf(report.ControlPrefix+"%s against a copy of itself is %.3f, "+verdict+".", name, ratio, controlTolerance*100)
}
