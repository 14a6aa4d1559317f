package daemonhost

import (
	"time"

	"github.com/weft/weft/internal/framepipe"
)

const (
	// quickEvent is the time below which an event is not worth waking another thread for.
	quickEvent = 100 * time.Microsecond
	// longestSprint bounds how long seats and results wait for events that were expected to be quick.
	longestSprint = 2 * time.Millisecond
	mostHeld      = 64 << 10 // bytes of results
)

// sprint lets one goroutine run quick events in a row, and their results share one write.
// An event is expected to be quick unless its daemon's last one was slow. The host's mutex guards it.
type sprint struct {
	runner  *seat     // whose event the others wait for, or nil
	began   time.Time // that event
	timer   *time.Timer
	timed   bool // the timer is set
	overdue bool // it has met a slow event, and the crew has not caught up since

	link Link
	held framepipe.Raw // for link
}

// beginEvent comes before an event releases the mutex.
func (h *Host) beginEvent(s *seat, now time.Time) {
	if !s.slow && !h.sprint.overdue {
		h.sprint.runner, h.sprint.began = s, now
	} else {
		h.sprint.flush()
	}
	h.summon()
}

func (h *Host) endEvent(s *seat, took time.Duration) {
	if s.slow = took > quickEvent; h.sprint.runner == s {
		h.sprint.runner = nil
	}
}

// limitSprint sets the timer if anything waits.
func (h *Host) limitSprint() {
	p := &h.sprint
	if p.timed || len(p.held) == 0 && len(h.crew.due) == 0 {
		return
	}
	if p.timed = true; p.timer == nil {
		p.timer = time.AfterFunc(longestSprint, h.abortSprint)
	} else {
		p.timer.Reset(longestSprint)
	}
}

func (h *Host) abortSprint() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	p := &h.sprint
	p.overdue = len(h.crew.due) > 0 && time.Since(p.began) > quickEvent
	p.runner, p.timed = nil, false
	p.flush()
	h.summon()
}

// finish is for when no seat waits.
func (p *sprint) finish() {
	if p.flush(); p.timed {
		p.timer.Stop()
	}
	p.timed, p.overdue = false, false
}

// hold queues a frame for the next flush.
func (p *sprint) hold(link Link, frame framepipe.Frame) {
	if link != p.link {
		p.flush()
	}
	if p.link, p.held = link, frame.Append(p.held); len(p.held) > mostHeld {
		p.flush()
		p.held = nil
	}
}

// send lets a frame out at once, behind those that are held.
func (p *sprint) send(link Link, frame framepipe.Frame) {
	p.hold(link, frame)
	p.flush()
}

func (p *sprint) flush() {
	if len(p.held) > 0 {
		p.link.Send(&p.held)
		p.held = p.held[:0]
	}
}
