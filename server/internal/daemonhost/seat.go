package daemonhost

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/weft/weft/protocol"
)

// longestQueued is how long a message that was sent ahead may wait here. Then it goes back,
// so that a slow daemon's timers do not wait behind all the others.
const longestQueued = 100 * time.Millisecond

var errRefused = errors.New("central services have refused an earlier event of the daemon, or discarded it")

// job is an event that has arrived.
type job struct {
	protocol.DaemonEvent
	link    Link
	arrived time.Time
}

// seat is a daemon's place in the worker. It has a goroutine only while it has work, and
// outlasts a run, so that no event overlaps one of the run before. The host's mutex guards it.
type seat struct {
	host    *Host
	id      string
	queue   []*job
	working bool
	turn    *Turn // that is running
	ignores bool  // events, until one is First
	slow    bool  // its last event was not quick

	link  Link
	token uint64 // of the run, or 0 if none is open
	life  *life  // nil if the run has no object
}

// life is an object and what it knows. Only the seat's goroutine uses it.
type life struct {
	protocol.DaemonOpen
	class  *Class
	object Object
	begun  bool // it has had more than the accept event
}

// interrupt cancels the running event, and drops those that wait.
func (s *seat) interrupt(cause error) {
	if s.queue = nil; s.turn != nil {
		s.turn.cancel(cause)
	}
}

func (s *seat) wake() {
	if !s.working {
		s.working = true
		s.host.working++
		s.host.enqueue(s)
	}
}

// work returns when nothing waits. It releases the host's mutex during events.
func (s *seat) work() {
	h := s.host
	for len(s.queue) > 0 || h.farewell != 0 && s.token != 0 {
		if len(s.queue) == 0 {
			s.bidFarewell()
			continue
		}
		j := s.queue[0]
		s.queue[0], s.queue = nil, s.queue[1:]
		s.handle(j)
	}
	if s.queue, s.working = nil, false; s.token == 0 {
		delete(h.seats, s.id)
	}
	h.working--
	h.changed.Broadcast()
}

func (s *seat) handle(j *job) {
	if j.Open != nil && s.open(j) {
		return
	}
	switch now := time.Now(); {
	case j.Token != s.token:
	case j.Kind == protocol.DaemonEventClose:
		s.close()
	case s.host.farewell != 0, s.ignores && !j.First:
	case j.link.Err() != nil: // the lock may be lost, and the link is about to end
	case !j.First && now.Sub(j.arrived) > longestQueued:
		s.ignores = true
		s.report(protocol.DaemonReturned, &j.DaemonEvent)
	default:
		s.ignores = false
		s.run(&j.DaemonEvent, now)
	}
}

// open begins a run, and reports whether the object that is there goes on.
func (s *seat) open(j *job) (resumed bool) {
	s.link, s.token, s.ignores = j.link, j.Token, false
	if s.life != nil && s.life.begun && j.Open.Resume && s.life.Version == j.Open.Version && bytes.Equal(s.life.Saved, j.Open.Saved) {
		s.report(protocol.DaemonResumed, &j.DaemonEvent)
		return true
	}
	s.life = &life{DaemonOpen: *j.Open, class: s.host.options.Classes[j.Open.Class]}
	return false
}

func (s *seat) report(verdict protocol.DaemonVerdict, on *protocol.DaemonEvent) {
	s.host.sprint.hold(s.link, &protocol.DaemonResult{ID: s.id, Token: s.token, Verdict: verdict, Kind: on.Kind, Number: on.Number})
}

// close drops the object and what was sent ahead for it.
func (s *seat) close() {
	if s.token != 0 {
		s.report(protocol.DaemonClosed, new(protocol.DaemonEvent))
	}
	s.queue = slices.DeleteFunc(s.queue, func(j *job) bool { return j.Token == s.token })
	s.token, s.life = 0, nil
}

func (s *seat) bidFarewell() {
	if s.life != nil && s.life.begun && s.link.Err() == nil {
		s.run(&protocol.DaemonEvent{Kind: s.host.farewell}, time.Now())
	}
	s.close()
}
