// Package sessionhost is a worker's side of users' sessions.
//
// A Host keeps the active ones in memory, as their only holder, and releases each when central services
// recall it or it falls idle. A Visit is one request's use of its session. Nothing is held for the length
// of a request: a read takes what was last stored, and a change has the session until it is stored.
package sessionhost

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
)

const (
	// patience outlasts the lease of a holder that is paused or cut off.
	patience = protocol.DefaultTTL * 3 / 2
	// absencePatience rides out a restart of central services. After it, requests fail at once.
	absencePatience = 5 * time.Second

	// A session is released when it has gone unused for more than this many ticks.
	tick      = 15 * time.Second
	idleTicks = 4

	// entryWeight is the memory of an entry, besides the session's texts.
	entryWeight = 512
	// MaxBudget keeps a host well within the sessions that a connection may hold.
	MaxBudget = protocol.MaxSessionsHeld / 2 * entryWeight
)

// ErrUnavailable marks the errors of sessions that cannot be read or stored.
var ErrUnavailable = errors.New("the session is not available")

var (
	errLinkLost = errors.New("the connection to central services broke")
	errBusy     = fmt.Errorf("it has been in use elsewhere for %v, or the system database does not answer", patience)
)

func unavailable(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }

// Link is a connection to central services. A *client.ServiceLink is one.
type Link interface {
	Read() (protocol.Frame, error)
	Send(frame interface{ Append([]byte) []byte })
	// Err returns nil while the lease is sure to last.
	Err() error
}

// Host holds the active sessions of a process. It is safe for concurrent use.
type Host struct {
	budget     int
	connect    func()
	connecting sync.Once

	mutex     sync.Mutex
	link      Link // nil while disconnected
	downSince time.Time
	downFor   error
	relinked  signal
	entries   map[protocol.SessionKey]*entry // all are held or asked for on link
	recent    list.List                      // of the loaded entries, the last used in front
	weight    int
	ticks     int
	seq       uint64
}

// entry is a key that the host holds, or has asked for.
type entry struct {
	key     protocol.SessionKey
	session *protocol.Session // as stored; never changed, only replaced
	place   *list.Element     // nil unless it is loaded
	weight  int
	used    int // in ticks

	guests  int  // callers that wait for it to load, and must get to use it
	taken   bool // by a Turn
	wanted  bool // by another worker, or for its memory
	dropped bool

	awaited uint64
	reply   *protocol.SessionReply
	changed signal
}

// signal is a condition variable whose waits can end early. The host's mutex guards it.
type signal struct{ channel chan struct{} }

func (s *signal) raise() {
	if s.channel != nil {
		close(s.channel)
		s.channel = nil
	}
}

// New returns a host that keeps sessions in about budget bytes. It calls connect once, when a session is
// first needed, which must see to it that Serve or Failed is called from another goroutine.
func New(budget int, connect func()) *Host {
	return &Host{budget: budget, connect: connect, entries: map[protocol.SessionKey]*entry{}, downFor: errors.New("central services do not answer")}
}

// Serve uses a link until it fails. Every session is then forgotten, since a recall could no longer arrive.
func (h *Host) Serve(link Link) error {
	link.Send(&protocol.SessionRequest{Op: protocol.SessionForget})
	h.relink(link)
	defer h.relink(nil)
	ctx, stopAgeing := context.WithCancel(context.Background())
	defer stopAgeing()
	go h.age(ctx)
	for {
		frame, err := link.Read()
		if err == nil && frame.Type == protocol.TypeSessionReply {
			reply := new(protocol.SessionReply)
			if err = reply.Decode(frame.Payload); err == nil {
				h.receive(reply)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (h *Host) relink(link Link) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for _, e := range h.entries {
		h.drop(e)
	}
	h.link, h.downSince, h.downFor = link, time.Now(), errLinkLost
	h.relinked.raise()
}

// Failed says why there is no link.
func (h *Host) Failed(cause error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.downFor = cause; errors.Is(cause, client.ErrForbidden) || errors.Is(cause, client.ErrInvalid) {
		h.downSince = time.Now().Add(-absencePatience) // waiting would not help
		h.relinked.raise()
	}
}

// Leave releases every session for good, so that none has to wait for the lease to end.
func (h *Host) Leave() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.connecting.Do(func() {}); h.link == nil {
		return
	}
	for _, e := range h.entries {
		h.drop(e)
	}
	e := &entry{taken: true} // no session has its key
	h.entries[0] = e
	h.ask(e, &protocol.SessionRequest{Op: protocol.SessionForget})
	h.link, h.downFor, h.downSince = nil, errors.New("the program is stopping"), time.Now().Add(-absencePatience)
	var w waiter
	defer w.stop()
	_ = w.wait(context.Background(), h, &e.changed, time.Second) // if no answer comes, the lease runs out
}

func (h *Host) receive(reply *protocol.SessionReply) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	switch e := h.entries[reply.Key]; {
	case e == nil:
	case reply.Seq == 0:
		e.wanted = e.place != nil // or else it is meant for an earlier hold
		h.settle(e)
	case reply.Seq != e.awaited:
	case e.taken:
		e.reply = reply
		e.changed.raise()
	case reply.Err != nil:
		e.reply = reply
		h.drop(e)
	default:
		e.place, e.used = h.recent.PushFront(e), h.ticks
		e.changed.raise()
		h.keep(e, reply.Session)
		h.settle(e)
	}
}

func (h *Host) ask(e *entry, request *protocol.SessionRequest) {
	h.seq++
	request.Seq, request.Key, e.awaited, e.reply = h.seq, e.key, h.seq, nil
	h.link.Send(request)
}

// keep notes what is stored, and makes room for it.
func (h *Host) keep(e *entry, session *protocol.Session) {
	h.weight -= e.weight
	if e.session, e.weight = session, entryWeight; session != nil {
		e.weight += len(session.User) + len(session.Values)
	}
	h.weight += e.weight
	h.evict(func(*entry) bool { return h.weight > h.budget })
}

// evict releases the least recently used entries, for as long as they meet a condition.
func (h *Host) evict(condition func(*entry) bool) {
	for place := h.recent.Back(); place != nil; {
		e := place.Value.(*entry)
		if place = place.Prev(); !condition(e) {
			return
		}
		e.wanted = true
		h.settle(e)
	}
}

func (h *Host) age(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			h.countTick()
		case <-ctx.Done():
			return
		}
	}
}

func (h *Host) countTick() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.ticks++
	h.evict(func(e *entry) bool { return h.ticks-e.used > idleTicks })
}

// settle releases an entry that is not in use, and is wanted or has no session.
func (h *Host) settle(e *entry) {
	if e.place != nil && e.guests == 0 && !e.taken && (e.wanted || e.session == nil) {
		h.release(e)
	}
}

func (h *Host) release(e *entry) {
	if !e.dropped {
		h.drop(e)
		h.link.Send(&protocol.SessionRequest{Op: protocol.SessionRelease, Key: e.key})
	}
}

func (h *Host) drop(e *entry) {
	if e.place != nil {
		h.recent.Remove(e.place)
	}
	delete(h.entries, e.key)
	h.weight, e.place, e.dropped = h.weight-e.weight, nil, true
	e.changed.raise()
}
