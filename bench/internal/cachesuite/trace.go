package cachesuite

import (
	"math"
	"math/rand/v2"
	"slices"
)

const (
	traceKeys = 1_000_000
	// scanEvery is also the length of a scan, which is more than the small region holds.
	scanEvery = 50_000
)

// trace is requests for keys whose popularity follows Zipf's law. It is the same for every contender.
type trace struct {
	Name     string
	Exponent float64
	Requests int
	// Scans puts as many requests for keys that never come again between the others. They do not count as misses.
	Scans bool
	// Mixed gives values from 32 B to 4 KiB, not 100 B.
	Mixed bool
	// Shifts makes other keys popular four times.
	Shifts bool
}

func (t trace) sizeOf(n int) int {
	if t.Mixed {
		return 32 << (uint32(n) * 2654435761 >> 29)
	}
	return 100
}

// replay stores each key that it misses.
func (t trace) replay(s store) (a answer, err error) {
	cumulative, sum := make([]float64, traceKeys), 0.0
	for i := range cumulative {
		sum += math.Pow(float64(i+1), -t.Exponent)
		cumulative[i] = sum
	}
	random, buffer, seen := rand.New(rand.NewPCG(1, 2)), make([]byte, 4<<10), map[int]struct{}{}
	request := func(n int) (hit bool) {
		key := keyOf(n)
		if _, hit = s.get(buffer, key); !hit && err == nil {
			seen[n], err = struct{}{}, s.set(key, buffer[:t.sizeOf(n)])
		}
		return hit
	}
	for i := range t.Requests {
		n, _ := slices.BinarySearch(cumulative, random.Float64()*sum)
		if t.Shifts {
			n += 5 * i / t.Requests * traceKeys
		}
		if a.Operations++; !request(n) {
			a.Misses++
		}
		for j := 0; t.Scans && (i+1)%scanEvery == 0 && j < scanEvery; j++ {
			request(10*traceKeys + i + j)
		}
	}
	for n := range seen {
		if value, held := s.get(buffer, keyOf(n)); held {
			a.Held, a.HeldBytes = a.Held+1, a.HeldBytes+len(value)
		}
	}
	return a, err
}
