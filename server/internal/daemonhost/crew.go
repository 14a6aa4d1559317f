package daemonhost

import (
	"context"
	"runtime/pprof"
	"sync"
)

// mostIdle is how many goroutines wait for work, with stacks that have grown already.
const mostIdle = 16

// crew is the goroutines that serve seats. One serves many in a row, on a warm stack. While
// seats wait, another is on its way, so that no daemon waits for another's event beyond a sprint.
// The host's mutex guards it.
type crew struct {
	due    []*seat
	coming bool
	idle   int
	call   sync.Cond
}

func (h *Host) enqueue(s *seat) {
	h.crew.due = append(h.crew.due, s)
	h.summon()
}

func (h *Host) summon() {
	c := &h.crew
	if h.sprint.runner != nil {
		h.limitSprint()
		return
	}
	if c.coming || len(c.due) == 0 {
		return
	}
	if c.coming = true; c.idle > 0 {
		c.idle--
		c.call.Signal()
	} else {
		go h.serveSeats()
	}
}

func (h *Host) serveSeats() {
	c := &h.crew
	h.mutex.Lock()
	defer h.mutex.Unlock()
	var s *seat
	defer func() {
		if s != nil { // its event called runtime.Goexit
			h.enqueue(s)
		}
	}()
	for {
		for c.coming = false; len(c.due) > 0; s = nil {
			s, c.due[0], c.due = c.due[0], nil, c.due[1:]
			// The label finds a blocked event's stack, and tells daemons apart in the program's own profiles.
			pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels(stackLabel, s.id)))
			s.work()
		}
		h.sprint.finish()
		if c.due = nil; c.idle == mostIdle || h.farewell != 0 {
			return
		}
		pprof.SetGoroutineLabels(context.Background())
		c.idle++
		c.call.Wait()
	}
}

// dismiss ends the idle goroutines, once the host leaves.
func (c *crew) dismiss() {
	c.idle = 0
	c.call.Broadcast()
}
