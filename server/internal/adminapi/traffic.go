package adminapi

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/server/internal/latency"
	"github.com/weft/weft/server/internal/orders"
)

// How old the latest sample may get. An idle system is woken once a minute.
const (
	watchedInterval = 1900 * time.Millisecond // so that each of a caller's polls, 2 s apart, gets a point
	busyInterval    = 10 * time.Second
	idleInterval    = time.Minute
)

// sampler fills a history from the instances' snapshots, with a timer and whenever somebody asks.
type sampler struct {
	mutex   sync.Mutex // held while the instances are asked
	history history
}

type trafficAnswer struct {
	Stages    []latency.Stage `json:"stages"`
	Apps      []string        `json:"apps"`
	Instances []string        `json:"instances"`
	Points    []point         `json:"points"`
	partial
}

// keepSampling begins with short pauses, in which the instances join.
func (s *Server) keepSampling(ctx context.Context) {
	for pause := time.Second; ; {
		if !waits.Sleep(ctx, pause) {
			return
		}
		s.traffic.mutex.Lock()
		s.sample(ctx, min(pause, busyInterval)/2)
		if pause = min(2*pause, idleInterval); s.traffic.history.busy {
			pause = min(pause, busyInterval)
		}
		s.traffic.mutex.Unlock()
	}
}

// sample asks the instances, unless the latest sample is recent enough. It needs the mutex.
func (s *Server) sample(ctx context.Context, recent time.Duration) {
	now := time.Now()
	if now.Sub(s.traffic.history.sampled) < recent {
		return
	}
	// The function waits for each instance only so long. If it fails, the next point covers this time too.
	if answers, err := client.CallJSON[[]overseen](ctx, s.services.Reader(), orders.Snapshot, nothing{}); err == nil && ctx.Err() == nil {
		s.traffic.history.add(now, answers)
	}
}

func (s *Server) listTraffic(c call) (trafficAnswer, error) {
	query, queryErr := readQuery(c, "app", "instance", "after")
	after, err := parseTime(query, "after")
	if err := cmp.Or(queryErr, err); err != nil {
		return trafficAnswer{}, err
	}
	of := part{app: query["app"], instance: query["instance"]}
	if of.app != "" && of.instance != "" {
		return trafficAnswer{}, invalid(`give either "app" or "instance"`)
	}
	s.traffic.mutex.Lock()
	defer s.traffic.mutex.Unlock()
	s.sample(c.Context(), watchedInterval)
	h := &s.traffic.history
	answer := trafficAnswer{Points: h.points(of, after), partial: partial{neverNull(h.missing.Failures)}}
	answer.Apps, answer.Instances = h.parts()
	for stage := range latency.LockWait {
		answer.Stages = append(answer.Stages, stage)
	}
	return answer, nil
}
