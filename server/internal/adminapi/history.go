package adminapi

import (
	"cmp"
	"slices"
	"time"

	"github.com/weft/weft/server/internal/latency"
)

const (
	// historySpan bounds a history, whose samples are half a second apart at least.
	historySpan = 15 * time.Minute
	// startSlack is how long an instance may take from its start to its first snapshot.
	startSlack = 5 * time.Second
)

// snapshot is the part of a controller.Snapshot that makes a history. Its counts run from Started to At.
type snapshot struct {
	At           time.Time         `json:"at"`
	Started      time.Time         `json:"started"`
	Applications []latency.Traffic `json:"applications"`
}

// part is an application, an instance, or if both are empty the system.
type part struct{ app, instance string }

// point is the traffic of a part in the time between two samples.
type point struct {
	Time     time.Time                `json:"time"`
	Seconds  float64                  `json:"seconds"`
	Requests uint64                   `json:"requests"`
	Rate     float64                  `json:"rate"`
	Errors   uint64                   `json:"errors"`
	Total    spread                   `json:"total"`
	Stages   map[latency.Stage]spread `json:"stages"`
}

type spread struct {
	Mean   float64 `json:"mean_us"`
	Median float64 `json:"p50_us"`
	P99    float64 `json:"p99_us"`
}

func newPoint(at time.Time, span time.Duration, rate float64, traffic latency.Traffic) point {
	p := point{Time: at, Seconds: span.Seconds(), Requests: traffic.Ended(), Rate: rate, Errors: traffic.Failed(), Stages: map[latency.Stage]spread{}}
	micros := func(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
	for stage, h := range traffic.Stages {
		if figures := (spread{micros(h.Mean()), micros(h.Quantile(0.5)), micros(h.Quantile(0.99))}); stage == latency.Total {
			p.Total = figures
		} else if h.Count > 0 {
			p.Stages[stage] = figures
		}
	}
	return p
}

// history turns snapshots into points. It has no clock.
type history struct {
	samples []map[part]point // the oldest first; each has the system

	sampled time.Time
	latest  map[string]*snapshot // by instance
	missing partial
	busy    bool // the latest sample had a request
}

func (h *history) add(now time.Time, answers []overseen) {
	span, earlier := now.Sub(h.sampled), h.latest
	h.sampled, h.latest = now, map[string]*snapshot{}
	_, h.missing = merge(answers)
	added, rates := map[part][]latency.Traffic{{}: nil}, map[part]float64{}
	for _, answer := range answers {
		// What an instance serves while it does not answer is in its next point, at the rate of the whole time.
		if latest := cmp.Or(answer.Snapshot, earlier[answer.Instance]); latest != nil {
			h.latest[answer.Instance] = latest
		}
		if answer.Snapshot == nil {
			continue
		}
		all, took := answer.Snapshot.since(earlier[answer.Instance], span)
		for _, traffic := range all {
			// Without an application's name, the first two are one.
			for _, of := range slices.Compact([]part{{}, {app: traffic.App}, {instance: answer.Instance}}) {
				added[of] = append(added[of], traffic)
				rates[of] += float64(traffic.Ended()) / took.Seconds()
			}
		}
	}
	if earlier == nil {
		return
	}
	sample, at := map[part]point{}, now.Truncate(time.Millisecond).UTC()
	for of, traffic := range added {
		sample[of] = newPoint(at, span, rates[of], latency.Sum("", traffic...))
	}
	h.busy = sample[part{}].Requests > 0
	h.samples = slices.DeleteFunc(append(h.samples, sample), func(old map[part]point) bool { return at.Sub(old[part{}].Time) > historySpan })
}

// since returns the traffic after an earlier snapshot, and the time that it took, which is a span at least.
// It has none if that cannot be told from older traffic, which would look like a spike.
func (s *snapshot) since(earlier *snapshot, span time.Duration) (added []latency.Traffic, took time.Duration) {
	if earlier == nil || !earlier.Started.Equal(s.Started) {
		if s.At.Sub(s.Started)-startSlack > span {
			return nil, span
		}
		return s.Applications, span
	}
	for _, traffic := range s.Applications {
		if i := slices.IndexFunc(earlier.Applications, func(t latency.Traffic) bool { return t.App == traffic.App }); i >= 0 {
			traffic = traffic.Since(earlier.Applications[i])
		}
		added = append(added, traffic)
	}
	return added, max(s.At.Sub(earlier.At), span)
}

func (h *history) points(of part, after time.Time) []point {
	points := []point{}
	for _, sample := range h.samples {
		whole := sample[part{}]
		p, had := sample[of]
		if !had {
			p = point{Time: whole.Time, Seconds: whole.Seconds, Stages: map[latency.Stage]spread{}}
		}
		if p.Time.After(after) {
			points = append(points, p)
		}
	}
	return points
}

// parts names the applications and instances of the latest snapshots.
func (h *history) parts() (apps, instances []string) {
	for instance, s := range h.latest {
		instances = append(instances, instance)
		for _, traffic := range s.Applications {
			if traffic.App != "" {
				apps = append(apps, traffic.App)
			}
		}
	}
	slices.Sort(apps)
	slices.Sort(instances)
	return neverNull(slices.Compact(apps)), neverNull(instances)
}
