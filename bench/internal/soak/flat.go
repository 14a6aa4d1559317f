package soak

import (
	"math"

	"github.com/weft/weft/bench/internal/stats"
)

// rule is what judge does, for the report.
const rule = "The first third of a run is warm-up. A figure grows if its lower and its upper quartile are both higher in the last third " +
	"than in the middle third, by more than is allowed. A leak lifts both; a spike, or a cycle that is shorter than a third, does not."

// leastSamples is how many a third needs for its quartiles to mean anything.
const leastSamples = 5

// trend is how a series went from its middle third to its last.
type trend struct {
	// before and after are the medians, and rise is the smaller rise of the two quartiles. All are NaN for too few samples.
	before, after, rise float64
}

// judge takes samples at even intervals, with NaN for one that is missing.
func judge(samples []float64) trend {
	third := len(samples) / 3
	middle, last := samples[len(samples)-2*third:len(samples)-third], samples[len(samples)-third:]
	if present(middle) < leastSamples || present(last) < leastSamples {
		return trend{math.NaN(), math.NaN(), math.NaN()}
	}
	rise := func(q float64) float64 { return stats.Quantile(last, q) - stats.Quantile(middle, q) }
	return trend{stats.Median(middle), stats.Median(last), min(rise(0.25), rise(0.75))}
}

// flat is false for a series that could not be judged.
func (t trend) flat(allowed float64) bool { return t.rise <= allowed }

func present(samples []float64) (count int) {
	for _, sample := range samples {
		if !math.IsNaN(sample) {
			count++
		}
	}
	return count
}
