package soak

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestFlatness(t *testing.T) {
	const samples, allowed = 180, 5
	random := rand.New(rand.NewPCG(1, 1))
	noise := func() float64 { return 8 * random.Float64() }
	sawtooth := func(at float64) float64 { return math.Mod(at, 15) * 4 }
	when := func(condition bool, then, otherwise float64) float64 {
		if condition {
			return then
		}
		return otherwise
	}
	for _, c := range []struct {
		name  string
		flat  bool
		value func(at float64) float64
	}{
		{"constant", true, func(float64) float64 { return 40 }},
		{"noisy", true, func(float64) float64 { return 40 + noise() }},
		{"filling during the warm-up", true, func(at float64) float64 { return 10 * min(at, 55) }},
		{"sawtooth", true, sawtooth},
		{"a spike at the end", true, func(at float64) float64 { return when(at > 170, 900, 40) }},
		{"falling", true, func(at float64) float64 { return 500 - at }},
		{"some samples missing", true, func(at float64) float64 { return when(int(at)%3 == 0, math.NaN(), 40) }},
		{"a slow leak", false, func(at float64) float64 { return 1000 + at/10 }},
		{"a leak below the noise", false, func(at float64) float64 { return at/7 + noise() }},
		{"a leak in steps", false, func(at float64) float64 { return math.Floor(at / 8) }},
		{"a leak under a sawtooth", false, func(at float64) float64 { return at/5 + sawtooth(at) }},
		{"a leak that begins late", false, func(at float64) float64 { return max(at-120, 0) }},
		{"no samples at the end", false, func(at float64) float64 { return when(at > 122, math.NaN(), 40) }},
	} {
		series := make([]float64, samples)
		for i := range series {
			series[i] = c.value(float64(i))
		}
		if got := judge(series); got.flat(allowed) != c.flat {
			t.Errorf("%s: got %+v, want flat = %v", c.name, got, c.flat)
		}
	}
	if judge(nil).flat(allowed) || judge(make([]float64, 3*leastSamples-1)).flat(allowed) {
		t.Error("too few samples count as flat")
	}
}
