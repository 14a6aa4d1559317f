package main

import (
	"maps"
	"slices"
	"time"

	"github.com/weft/weft/server"
)

// topReport is what "weft top" shows, and its JSON: the latest reading, and the rates since an earlier one.
type topReport struct {
	At        time.Time     `json:"at"`
	Seconds   float64       `json:"seconds"`
	Instances []topInstance `json:"instances"`
	// Traffic is that of all Applications.
	Traffic      topTraffic           `json:"traffic"`
	Applications []topTraffic         `json:"applications"`
	Processes    []topProcess         `json:"processes"`
	Queues       []server.QueueStatus `json:"queues"`
	Rings        []topRing            `json:"rings"`
	Locks        *topLocks            `json:"locks"` // null without central services
	Problems     []string             `json:"problems"`
}

type topInstance struct {
	Name  string `json:"name"`
	State string `json:"state"`
}

type topTraffic struct {
	App             string  `json:"app,omitzero"`
	PerSecond       float64 `json:"per_second"`
	FailedPerSecond float64 `json:"failed_per_second"`
	// Ended and Failed count from the start of each instance.
	Ended      uint64     `json:"ended"`
	Failed     uint64     `json:"failed"`
	Recent     topLatency `json:"stages"`
	SinceStart topLatency `json:"stages_since_start"`
}

type topLatency map[server.Stage]topTimes

type topTimes struct {
	Count uint64        `json:"count"`
	Mean  time.Duration `json:"mean_ns"`
	P50   time.Duration `json:"p50_ns"`
	P99   time.Duration `json:"p99_ns"`
}

type topProcess struct {
	server.ProcessFigures
	CPUPercent float64 `json:"cpu_percent"`
	PerSecond  float64 `json:"per_second"` // requests and calls
}

type topRing struct {
	Instance string `json:"instance"`
	server.RingStatus
	BytesPerSecond float64 `json:"bytes_per_second"` // in both directions
}

type topLocks struct {
	server.LockStats
	GrantsPerSecond   float64 `json:"grants_per_second"`
	RefusalsPerSecond float64 `json:"refusals_per_second"`
	// Longest are the first few waiters to have come.
	Longest []server.LockRow `json:"longest_waiting"`

	reading *lockReading
}

// perSecond is 0 for a count that has started again.
func perSecond[N ~int64 | ~uint64](before, after N, elapsed time.Duration) float64 {
	if elapsed <= 0 || after < before {
		return 0
	}
	return float64(after-before) / elapsed.Seconds()
}

// findOr returns the first match, or else fallback.
func findOr[T any](among []T, fallback T, matches func(T) bool) T {
	if i := slices.IndexFunc(among, matches); i >= 0 {
		return among[i]
	}
	return fallback
}

// trafficSum adds up an application over instances, whose readings lie different times apart.
type trafficSum struct {
	all, recent     server.Traffic
	ended, failures float64
}

func (s *trafficSum) add(before, after server.Traffic, elapsed time.Duration) {
	s.all, s.recent = server.SumTraffic("", s.all, after), server.SumTraffic("", s.recent, after.Since(before))
	s.ended += perSecond(before.Ended(), after.Ended(), elapsed)
	s.failures += perSecond(before.Failed(), after.Failed(), elapsed)
}

func (s *trafficSum) report(app string) topTraffic {
	return topTraffic{
		App: app, PerSecond: s.ended, FailedPerSecond: s.failures, Ended: s.all.Ended(), Failed: s.all.Failed(),
		Recent: newTopLatency(s.recent), SinceStart: newTopLatency(s.all),
	}
}

func newTopLatency(traffic server.Traffic) topLatency {
	stages := topLatency{}
	for stage, h := range traffic.Stages {
		if h.Count > 0 {
			stages[stage] = topTimes{h.Count, h.Mean(), h.Quantile(0.5), h.Quantile(0.99)}
		}
	}
	return stages
}

func newTopReport(earlier, latest topReading) topReport {
	r := topReport{
		At: latest.at, Seconds: latest.at.Sub(earlier.at).Seconds(), Locks: newTopLocks(earlier.locks, latest.locks), Problems: append([]string{}, latest.problems...),
		Instances: []topInstance{}, Applications: []topTraffic{}, Processes: []topProcess{}, Queues: []server.QueueStatus{}, Rings: []topRing{},
	}
	var all trafficSum
	byApp := map[string]trafficSum{}
	for _, after := range latest.snapshots {
		before := findOr(earlier.snapshots, after, func(s *server.Snapshot) bool { return s.Instance == after.Instance && s.Started.Equal(after.Started) })
		r.addInstance(before, after)
		for _, traffic := range after.Applications {
			previous := findOr(before.Applications, server.Traffic{}, func(t server.Traffic) bool { return t.App == traffic.App })
			sum := byApp[traffic.App]
			sum.add(previous, traffic, after.At.Sub(before.At))
			all.add(previous, traffic, after.At.Sub(before.At))
			byApp[traffic.App] = sum
		}
	}
	r.Traffic = all.report("")
	for _, app := range slices.Sorted(maps.Keys(byApp)) {
		sum := byApp[app]
		r.Applications = append(r.Applications, sum.report(app))
	}
	return r
}

func (r *topReport) addInstance(before, after *server.Snapshot) {
	elapsed := after.At.Sub(before.At)
	r.Instances, r.Queues = append(r.Instances, topInstance{after.Instance, string(after.State)}), append(r.Queues, after.Queues...)
	if !after.Timed {
		r.Problems = append(r.Problems, after.Instance+" times no requests, as telemetry.stages is false")
	}
	for _, p := range after.Processes {
		old := findOr(before.Processes, p, func(old server.ProcessFigures) bool { return old.PID == p.PID })
		r.Processes = append(r.Processes, topProcess{
			ProcessFigures: p, CPUPercent: 100 * perSecond(old.CPU, p.CPU, elapsed) / float64(time.Second),
			PerSecond: perSecond(old.Counters["requests"]+old.Counters["calls"], p.Counters["requests"]+p.Counters["calls"], elapsed),
		})
	}
	for _, ring := range after.Rings {
		old := findOr(before.Rings, ring, func(old server.RingStatus) bool {
			return old.PID == ring.PID && old.Loop == ring.Loop && old.ICM == ring.ICM
		})
		r.Rings = append(r.Rings, topRing{after.Instance, ring, perSecond(old.Requests.Written+old.Replies.Written, ring.Requests.Written+ring.Replies.Written, elapsed)})
	}
}

func newTopLocks(before, after *lockReading) *topLocks {
	if after == nil {
		return nil
	}
	locks := &topLocks{LockStats: server.NewLockStats(after.stats), Longest: []server.LockRow{}, reading: after}
	if before != nil {
		locks.GrantsPerSecond = perSecond(before.stats.Grants, after.stats.Grants, after.at.Sub(before.at))
		locks.RefusalsPerSecond = perSecond(before.stats.Refusals, after.stats.Refusals, after.at.Sub(before.at))
	}
	for _, row := range after.waiting {
		locks.Longest = append(locks.Longest, server.NewLockRow(row))
	}
	return locks
}
