// Package daemonhost runs daemons in a worker.
//
// Central services decide what runs where and when. A Host only queues the events that they
// send, runs each daemon's in turn, and reports what each did. It keeps nothing that has to
// last: whatever central services have not committed, they send again.
package daemonhost

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
)

// unclaimedFor is how long an object is kept after a reconnection, for central services to resume.
const unclaimedFor = time.Minute

var errDisconnected = errors.New("the worker has lost its connection to central services, so the event cannot commit")

// Object is the application's side of a daemon. It gets one event at a time.
type Object func(*Turn) error

// Class makes objects.
type Class struct {
	New   func() Object
	Limit time.Duration // of one event
	// LimitOf, if not nil, replaces Limit with one for each daemon's name.
	LimitOf func(name string) time.Duration
}

// Options configure a Host.
type Options struct {
	Self    protocol.DaemonHost // without its Classes
	Classes map[string]*Class
	// Recycle is called, once, if an event ignores its cancellation.
	Recycle func(reason string)
}

// Link is a connection to central services. A *client.ServiceLink is one.
type Link interface {
	Read() (protocol.Frame, error)
	HasFrame() bool
	Send(frame interface{ Append([]byte) []byte })
	Err() error
}

var _ Link = (*client.ServiceLink)(nil)

// Host runs the daemons of one worker.
type Host struct {
	options   Options
	recycling sync.Once
	stacks    stackDump

	mutex    sync.Mutex
	changed  sync.Cond // for Leave
	crew     crew
	sprint   sprint
	watchdog watchdog
	values   context.Context // of the last event
	link     Link            // nil while disconnected
	seats    map[string]*seat
	working  int // seats that have work, and are not stuck
	opened   int // runs, ever
	synced   bool
	farewell protocol.DaemonEventKind // 0 until the host leaves
	sweeper  *time.Timer
}

// New returns a host without daemons.
func New(options Options) *Host {
	h := &Host{options: options, seats: map[string]*seat{}, watchdog: watchdog{deadlines: map[*seat]time.Time{}}}
	h.changed.L, h.crew.call.L = &h.mutex, &h.mutex
	for name := range options.Classes {
		h.options.Self.Classes = append(h.options.Self.Classes, name)
	}
	return h
}

// Serve offers the worker to central services, and takes events until the link fails.
func (h *Host) Serve(link Link) error {
	h.connect(link)
	defer h.disconnect()
	var jobs []*job // that came together
	for {
		frame, err := link.Read()
		if err != nil {
			return err
		}
		if frame.Type == protocol.TypeDaemonEvent {
			j := &job{link: link}
			if err := j.Decode(frame.Payload); err != nil {
				return err
			}
			if jobs = append(jobs, j); link.HasFrame() {
				continue
			}
		}
		h.takeAll(jobs)
		clear(jobs)
		if jobs = jobs[:0]; frame.Type == protocol.TypeDaemonSync {
			h.locked(func() { h.synced = true })
		}
	}
}

func (h *Host) locked(change func()) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	change()
	h.changed.Broadcast()
}

func (h *Host) connect(link Link) {
	h.locked(func() {
		h.link = link
		h.describe()
		if len(h.seats) > 0 {
			h.sweeper = time.AfterFunc(unclaimedFor, h.sweep)
		}
	})
}

func (h *Host) describe() {
	self := h.options.Self
	self.Leaving = h.farewell
	h.sprint.send(h.link, &self)
}

// disconnect keeps the objects: those that are idle can be resumed.
func (h *Host) disconnect() {
	h.locked(func() {
		if h.link = nil; h.sweeper != nil {
			h.sweeper.Stop()
		}
		for _, s := range h.seats {
			s.interrupt(errDisconnected)
		}
	})
}

// sweep forgets the daemons that have moved or ended while the host was away.
func (h *Host) sweep() {
	h.locked(func() {
		for id, s := range h.seats {
			if !s.working && s.link != h.link {
				delete(h.seats, id)
			}
		}
	})
}

func (h *Host) takeAll(jobs []*job) {
	now := time.Now()
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for _, j := range jobs {
		j.arrived = now
		h.take(j)
	}
}

func (h *Host) take(j *job) {
	s := h.seats[j.ID]
	switch {
	case j.Open != nil:
		if h.opened++; s == nil {
			s = &seat{host: h, id: j.ID}
			h.seats[j.ID] = s
		}
	case s == nil:
		return // it crossed the report that the run is closed
	case j.Kind == protocol.DaemonEventClose:
		s.interrupt(errRefused)
	}
	s.queue = append(s.queue, j)
	s.wake()
}
