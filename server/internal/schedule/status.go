package schedule

import (
	"slices"
	"strings"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/admission"
)

// heaviestQueue keeps a long line at a few slots from outweighing all other queues.
const heaviestQueue = 2 * protocol.FullLoad

// Status is what a queue is doing.
type Status struct {
	Name string   `json:"name"`
	Apps []string `json:"apps"`
	admission.Status
}

// List returns the queues in the order of their names.
func (s *Scheduler) List() (list []Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, q := range s.queues {
		if status := q.Tick(); len(q.apps) > 0 || status.Running+status.Waiting > 0 {
			list = append(list, Status{Name: name, Apps: append([]string{}, q.apps...), Status: status})
		}
	}
	slices.SortFunc(list, func(a, b Status) int { return strings.Compare(a.Name, b.Name) })
	return list
}

// Tick does what is due in each queue. Call it a few times a second.
//
// It returns the load that the next request can expect to meet: that of each queue, weighted by its
// share of the recent requests. So a few slow reports do not drive all traffic from an instance.
func (s *Scheduler) Tick() (load int64) {
	const fading = 0.8
	s.mu.Lock()
	defer s.mu.Unlock()
	var sum, weights float64
	for _, q := range s.queues {
		status := q.Tick()
		decided := status.Started + status.Refused.Total()
		q.demand, q.decided = fading*q.demand+float64(decided-q.decided), decided
		weight := q.demand + float64(status.Running+status.Waiting)
		sum, weights = sum+weight*float64(loadOf(status)), weights+weight
	}
	return int64(sum / max(weights, 1))
}

// loadOf takes a worker to have room for at most FullLoad requests: the default number of slots is a safety limit.
func loadOf(status admission.Status) int {
	room := max(min(status.Slots, status.Workers*protocol.FullLoad), 1)
	load := min((status.Running+status.Waiting)*protocol.FullLoad/room, heaviestQueue)
	if status.Refusing() {
		return max(load, protocol.FullLoad)
	}
	return load
}
