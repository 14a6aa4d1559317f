package contest

import (
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/bench/internal/stats"
)

// Knob is one setting. Given all the settings, it returns a copy for each of its own values.
type Knob[T any] func(T) []T

// Vary makes a knob of a field and its values.
func Vary[T, V any](field func(*T) *V, values ...V) Knob[T] {
	return func(settings T) (varied []T) {
		for _, value := range values {
			*field(&settings) = value
			varied = append(varied, settings)
		}
		return varied
	}
}

// trials is how often a candidate is measured at most.
const trials = 3

// search turns one knob after another, each time keeping the value that scores best.
// A knob's values take turns, so that the machine's drift favours none.
func search[T comparable](best T, knobs []Knob[T], score func(T) (float64, error)) (_ T, tried int, err error) {
	seen := map[T]bool{}
	for _, knob := range knobs {
		candidates, scores := knob(best), map[T][]float64{}
		for trial := range trials {
			if trial == trials-1 {
				if candidates = inTheRunning(candidates, scores); len(candidates) == 1 {
					break
				}
			}
			for _, candidate := range candidates {
				figure, err := score(candidate)
				if err != nil {
					return best, 0, err
				}
				scores[candidate], seen[candidate] = append(scores[candidate], figure), true
			}
		}
		best = candidates[0]
		for _, candidate := range candidates {
			if stats.Median(scores[candidate]) > stats.Median(scores[best]) {
				best = candidate
			}
		}
	}
	return best, len(seen), nil
}

// inTheRunning leaves out the candidates that cannot win, whatever their last trial brings:
// the median of three lies between the first two.
func inTheRunning[T comparable](candidates []T, scores map[T][]float64) []T {
	sure := math.Inf(-1)
	for _, candidate := range candidates {
		sure = max(sure, slices.Min(scores[candidate]))
	}
	return slices.DeleteFunc(slices.Clone(candidates), func(candidate T) bool { return slices.Max(scores[candidate]) < sure })
}

// Tune leaves in settings, which the player's Work must follow, those with which it
// scores best. Describe puts them into words for the table's note.
func Tune[T comparable](m *Match, p *Player, settings *T, knobs []Knob[T], describe func() string) error {
	best, tried, err := search(*settings, knobs, func(candidate T) (float64, error) {
		*settings = candidate
		// New settings can mean new connections, which start cold.
		if _, _, err := p.Work(m.RoundLength / 4); err != nil {
			return 0, err
		}
		sample, _, err := p.Work(m.RoundLength)
		return sample[KeyScore], err
	})
	if err != nil {
		return err
	}
	if *settings = best; tried > 1 {
		p.Settings = fmt.Sprintf("%s, the best of %d settings", describe(), tried)
	}
	_, _, err = p.Work(m.RoundLength)
	return err
}
