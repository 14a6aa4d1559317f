package admission

import (
	"slices"
	"time"
)

// breaker keeps requests from a queue whose handlers keep timing out.
type breaker struct {
	timeouts int // in a row
	tripped  bool
	lastTry  time.Duration
}

func (b *breaker) probe(now, every time.Duration) bool {
	if now-b.lastTry < every {
		return false
	}
	b.lastTry = now
	return true
}

// TimedOut says that a request ran for too long.
func (q *Queue) TimedOut() {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := &q.breaker
	if b.tripped || q.settings.TripAfter == 0 {
		return
	}
	q.doubted.Store(true)
	if b.timeouts++; b.timeouts < q.settings.TripAfter {
		return
	}
	b.tripped, b.lastTry = true, q.now()
	q.guard()
	q.report(EventTripped)
	for len(q.occupied) > 0 {
		q.refuse(q.leastWanted(), Tripped)
	}
}

// Doubted reports whether there have been timeouts since the last success. If not, Succeeded does nothing.
func (q *Queue) Doubted() bool { return q.doubted.Load() }

// Succeeded says that a request was answered in time. Only a probe restores a tripped queue:
// one that began earlier says nothing about the present.
func (q *Queue) Succeeded(t *Ticket) {
	if !q.Doubted() {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.probe || !q.breaker.tripped {
		q.restore()
	}
}

func (q *Queue) restore() {
	q.doubted.Store(false)
	was := q.breaker.tripped
	if q.breaker = (breaker{}); was {
		q.guard()
		q.report(EventRestored)
	}
}

// stall notices that requests want slots and none gets one, however soon they give up.
type stall struct {
	isWanted, stalled bool
	since             time.Duration
	started           int64 // at the last Tick
}

func (s *stall) wanted(now time.Duration) {
	if !s.isWanted {
		s.isWanted, s.since = true, now
	}
}

// Tick does what is due although no request has come or gone, and returns the queue's status. Call it a few times a second.
func (q *Queue) Tick() Status {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.now()
	q.advance(now, shedPerTick)
	q.noteRest(now)
	q.offers = slices.DeleteFunc(q.offers, func(o *Offer) bool {
		use := o.use.And(busyMask) // or the count would overflow in a worker that lives for months
		q.started += use >> busyBits
		return o.slots.Load() == withdrawn && use&busyMask == 0
	})
	status := q.status(now)
	q.judgeStall(now, status)
	status.Stalled = q.stall.stalled
	return status
}

func (q *Queue) judgeStall(now time.Duration, status Status) {
	s := &q.stall
	switch moved := status.Started != s.started; {
	case moved || status.Waiting == 0 && status.Running < status.Slots:
		if s.stalled {
			q.report(EventDraining)
		}
		*s = stall{started: status.Started}
	case q.settings.Hold.exit():
		s.isWanted = false
	case s.isWanted && !s.stalled && now-s.since >= q.settings.StallAfter:
		s.stalled = true
		q.report(EventStalled)
	}
	if status.Waiting > 0 {
		s.wanted(now)
	}
}

// Status is what a queue is doing, and has done.
type Status struct {
	Workers int `json:"workers"`
	Slots   int `json:"slots"`
	Running int `json:"running"`
	Waiting int `json:"waiting"`
	Length  int `json:"length"`
	// Wait is the longest wait allowed, and Oldest the longest at present.
	Wait   time.Duration `json:"wait_ns"`
	Oldest time.Duration `json:"oldest_ns"`

	Hold       Hold `json:"hold"`
	Overloaded bool `json:"overloaded"`
	Tripped    bool `json:"tripped"`
	Stalled    bool `json:"stalled"`

	Started int64    `json:"started"`
	Refused Refusals `json:"refused"`
}

// Refusals counts refused requests by their reason.
type Refusals struct {
	Full    int64 `json:"full"`
	Expired int64 `json:"expired"`
	Shed    int64 `json:"shed"`
	Held    int64 `json:"held"`
	Tripped int64 `json:"tripped"`
}

// Total returns their sum.
func (r Refusals) Total() int64 { return r.Full + r.Expired + r.Shed + r.Held + r.Tripped }

// Refusing reports whether the queue turns new requests away, or many of them.
func (s Status) Refusing() bool { return s.Hold.entrance() || s.Tripped || s.Overloaded }

func (q *Queue) status(now time.Duration) Status {
	status := Status{
		Waiting: q.Waiting(), Length: q.settings.Length, Wait: q.settings.Wait, Started: q.started,
		Hold: q.settings.Hold, Overloaded: q.overload.standing, Tripped: q.breaker.tripped,
		Refused: Refusals{q.refused[Full], q.refused[Expired], q.refused[Shed], q.refused[Held], q.refused[Tripped]},
	}
	for _, o := range q.offers {
		if slots := int(o.slots.Load()); slots > 0 {
			status.Workers++
			status.Slots += slots
		}
		use := o.use.Load()
		status.Running += int(use & busyMask)
		status.Started += use >> busyBits
	}
	for _, l := range q.occupied {
		for _, waiting := range l.ranks {
			if waiting.oldest != nil {
				status.Oldest = max(status.Oldest, now-waiting.oldest.since)
			}
		}
	}
	return status
}
