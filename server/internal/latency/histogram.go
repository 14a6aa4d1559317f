package latency

import (
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/weft/weft/shm"
)

// Buckets is the length of a full histogram. The first four are a microsecond wide. Then
// each doubling has four, up to 2^28 µs, which is 268 s. The last one has all the rest.
const Buckets = shm.TimingBuckets

func bucketOf(took time.Duration) int {
	micros := uint64(took) / uint64(time.Microsecond)
	shift := max(bits.Len64(micros)-3, 0)
	return min(4*shift+int(micros>>shift), Buckets-1)
}

// UpperBound returns the time that all in a bucket are below. From bucket 3 on, every fourth is a power of two in µs.
func UpperBound(bucket int) time.Duration {
	if bucket >= Buckets-1 {
		return math.MaxInt64
	}
	return lowerBound(bucket + 1)
}

func lowerBound(bucket int) time.Duration {
	shift := max(bucket/4-1, 0)
	return time.Duration(bucket-4*shift) << shift * time.Microsecond
}

// Histogram counts times.
type Histogram struct {
	Count uint64        `json:"count"`
	Sum   time.Duration `json:"sum_ns"`
	// Counts has a number for each bucket, up to the last that is not 0. They are not cumulative.
	Counts []uint64 `json:"counts"`
}

func (h *Histogram) addTo(bucket int, count uint64) {
	if count == 0 {
		return
	}
	for len(h.Counts) <= bucket {
		h.Counts = append(h.Counts, 0)
	}
	h.Counts[bucket] += count
	h.Count += count
}

// Plus returns both together.
func (h Histogram) Plus(other Histogram) Histogram {
	h.Counts, h.Sum = slices.Clone(h.Counts), h.Sum+other.Sum
	for bucket, count := range other.Counts {
		h.addTo(bucket, count)
	}
	return h
}

// Since returns what was added after an earlier reading. If the counts have started again meanwhile, that is all.
func (h Histogram) Since(earlier Histogram) Histogram {
	if len(earlier.Counts) > len(h.Counts) {
		return h
	}
	added := Histogram{Sum: max(h.Sum-earlier.Sum, 0)}
	for bucket, count := range h.Counts {
		if bucket < len(earlier.Counts) {
			if count < earlier.Counts[bucket] {
				return h
			}
			count -= earlier.Counts[bucket]
		}
		added.addTo(bucket, count)
	}
	return added
}

// Mean is 0 for an empty histogram.
func (h Histogram) Mean() time.Duration { return h.Sum / time.Duration(max(h.Count, 1)) }

// Quantile estimates the time that a share of all, from 0 to 1, took at most. It is off by less than the
// width of a bucket, which is a microsecond or a quarter. What is below a microsecond counts as 0.
func (h Histogram) Quantile(share float64) time.Duration {
	rank := max(math.Ceil(share*float64(h.Count)), 1)
	for bucket, count := range h.Counts {
		if rank > float64(count) {
			rank -= float64(count)
			continue
		}
		low := lowerBound(bucket)
		if bucket == 0 || bucket >= Buckets-1 {
			return low
		}
		return low + time.Duration((rank-0.5)/float64(count)*float64(UpperBound(bucket)-low))
	}
	return 0
}

// Traffic is the requests and calls of an application that have ended, since its instance's controller started.
type Traffic struct {
	App string `json:"app"`
	// Outcomes counts them by the name of an Outcome, and has only those that occurred.
	Outcomes map[string]uint64 `json:"outcomes"`
	// Stages leaves out those that were refused at once, and a stage that was never measured.
	Stages map[Stage]Histogram `json:"stages"`
}

func newTraffic(app string) Traffic {
	return Traffic{App: app, Outcomes: map[string]uint64{}, Stages: map[Stage]Histogram{}}
}

// Ended is the sum of all outcomes.
func (t Traffic) Ended() (sum uint64) {
	for _, count := range t.Outcomes {
		sum += count
	}
	return sum
}

// Failed counts server errors and failed calls.
func (t Traffic) Failed() uint64 {
	return t.Outcomes[ServerError.String()] + t.Outcomes[CallFailed.String()]
}

// Sum returns all together, under the name of an application or none.
func Sum(app string, all ...Traffic) Traffic {
	sum := newTraffic(app)
	for _, t := range all {
		for outcome, count := range t.Outcomes {
			sum.Outcomes[outcome] += count
		}
		for stage, h := range t.Stages {
			sum.Stages[stage] = sum.Stages[stage].Plus(h)
		}
	}
	return sum
}

// Since is as that of a Histogram.
func (t Traffic) Since(earlier Traffic) Traffic {
	added := newTraffic(t.App)
	for outcome, before := range earlier.Outcomes {
		if t.Outcomes[outcome] < before {
			return t
		}
	}
	for outcome, count := range t.Outcomes {
		added.Outcomes[outcome] = count - earlier.Outcomes[outcome]
	}
	for stage, h := range t.Stages {
		added.Stages[stage] = h.Since(earlier.Stages[stage])
	}
	return added
}
