package sessionhost

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/weft/weft/protocol"
)

// maxAttempts bounds how often one write is sent.
const maxAttempts = 3

var (
	errTaken     = errors.New("the session is being changed")
	errOvertaken = errors.New("the connection to central services broke, and the change may or may not have been stored")
)

// purpose is what a caller wants of a session.
type purpose uint8

const (
	toRead purpose = iota
	toChange
	toChangeIfFree
)

// waiter bounds all the waits of one call together.
type waiter struct {
	timer *time.Timer
	began time.Time
}

// wait unlocks the host until a signal is raised, or limit has passed since the first wait.
func (w *waiter) wait(ctx context.Context, h *Host, s *signal, limit time.Duration) error {
	if w.timer == nil {
		w.timer, w.began = time.NewTimer(limit), time.Now()
	} else {
		w.timer.Reset(limit - time.Since(w.began))
	}
	if s.channel == nil {
		s.channel = make(chan struct{})
	}
	raised := s.channel
	h.mutex.Unlock()
	defer h.mutex.Lock()
	select {
	case <-raised:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-w.timer.C:
		return errBusy
	}
}

func (w *waiter) stop() {
	if w.timer != nil {
		w.timer.Stop()
	}
}

// awaitLink returns with a link whose lease is good now, so that no other worker can have what this one holds.
func (h *Host) awaitLink(ctx context.Context, w *waiter) error {
	for h.link == nil || h.link.Err() != nil {
		h.connecting.Do(func() {
			h.downSince = time.Now()
			h.connect()
		})
		limit := patience
		if h.link == nil {
			left := absencePatience - time.Since(h.downSince)
			if limit = left; left <= 0 {
				return h.downFor
			} else if w.timer != nil {
				limit = min(patience, time.Since(w.began)+left)
			}
		}
		if err := w.wait(ctx, h, &h.relinked, limit); errors.Is(err, errBusy) {
			return h.downFor
		} else if err != nil {
			return err
		}
	}
	return nil
}

// enter returns a key's loaded entry. It needs the mutex, and the caller settles the entry or takes it.
func (h *Host) enter(ctx context.Context, key protocol.SessionKey, purpose purpose) (*entry, error) {
	var w waiter
	defer w.stop()
	for {
		if err := h.awaitLink(ctx, &w); err != nil {
			return nil, err
		}
		e := h.entries[key]
		if e == nil {
			e = &entry{key: key}
			h.entries[key] = e
			h.ask(e, &protocol.SessionRequest{Op: protocol.SessionTake})
		}
		var err error
		switch {
		case e.place == nil:
			e.guests++
			err = w.wait(ctx, h, &e.changed, patience)
			if e.guests--; err == nil && e.dropped && e.reply != nil && e.reply.Err != nil {
				err = e.reply.Err
			}
		case purpose == toRead || !e.taken:
			e.used = h.ticks
			h.recent.MoveToFront(e.place)
			return e, nil
		case purpose == toChangeIfFree:
			err = errTaken
		default:
			err = w.wait(ctx, h, &e.changed, patience)
		}
		if err != nil {
			h.settle(e)
			return nil, err
		}
	}
}

// Read returns a session as it was last stored, or nil. It must not be changed.
func (h *Host) Read(ctx context.Context, key protocol.SessionKey) (*protocol.Session, error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	e, err := h.enter(ctx, key, toRead)
	if err != nil {
		return nil, unavailable(err)
	}
	h.settle(e)
	return e.session, nil
}

// peek returns a session that is in memory, or nil. It may be out of date.
func (h *Host) peek(key protocol.SessionKey) *protocol.Session {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if e := h.entries[key]; e != nil {
		return e.session
	}
	return nil
}

// turn is the sole right to change a session, until end.
type turn struct {
	host    *Host
	entry   *entry
	session *protocol.Session // nil if there is none
}

func (h *Host) take(ctx context.Context, key protocol.SessionKey, purpose purpose) (turn, error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	e, err := h.enter(ctx, key, purpose)
	if err != nil {
		return turn{}, unavailable(err)
	}
	e.taken = true
	return turn{h, e, e.session}, nil
}

// end may be repeated, and called on the zero turn.
func (t *turn) end() {
	if e := t.entry; e != nil {
		t.host.mutex.Lock()
		defer t.host.mutex.Unlock()
		t.entry, e.taken = nil, false
		t.host.settle(e)
		e.changed.raise()
	}
}

// request waits for the reply even if the caller has given up, since the outcome decides what the
// entry holds. It returns errLinkLost if the outcome is unknown, and the entry is then gone.
func (t *turn) request(request *protocol.SessionRequest) (token uint64, err error) {
	h, e := t.host, t.entry
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if e.dropped {
		return 0, errLinkLost
	}
	var w waiter
	defer w.stop()
	for h.ask(e, request); e.reply == nil && !e.dropped && err == nil; {
		err = w.wait(context.Background(), h, &e.changed, patience)
	}
	reply := e.reply
	switch e.reply = nil; {
	case reply == nil || reply.Doubt:
		h.release(e)
		return 0, cmp.Or(err, errLinkLost)
	case reply.Err != nil:
		return 0, reply.Err
	case request.Op == protocol.SessionWrite && !e.dropped:
		h.keep(e, request.Session)
	}
	return reply.Token, nil
}

// retake begins the turn again after its entry was lost.
func (t *turn) retake() (err error) {
	key := t.entry.key
	t.end()
	*t, err = t.host.take(context.Background(), key, toChange)
	return err
}

// write stores a session, or with nil ends it. If the answer is lost, the stamp on what
// is stored tells whether the write took effect, or can be sent again.
func (t *turn) write(next *protocol.Session) error {
	if next != nil {
		next.Stamp = rand.Uint64() | 1
	}
	before := stampOf(t.session)
	for attempt := 1; ; attempt++ {
		_, err := t.request(&protocol.SessionRequest{Op: protocol.SessionWrite, Session: next})
		if err == nil {
			t.session = next
			return nil
		} else if !errors.Is(err, errLinkLost) || attempt == maxAttempts {
			return unavailable(err)
		}
		if err := t.retake(); err != nil {
			return err
		}
		if found := stampOf(t.session); found == stampOf(next) {
			return nil
		} else if found != before && next != nil {
			return unavailable(errOvertaken)
		}
	}
}

func stampOf(session *protocol.Session) uint64 {
	if session == nil {
		return 0
	}
	return session.Stamp
}

// lock takes or releases a session's lock, either of which can be repeated. A refusal by the lock table comes as it is.
// Others may change the session between two attempts, so nothing that was read before may be written after.
func (t *turn) lock(request protocol.SessionRequest) (uint64, error) {
	digest := t.session.Digest
	for attempt := 1; ; attempt++ {
		token, err := t.request(&request)
		if _, refused := errors.AsType[*protocol.Error](err); refused || err == nil {
			return token, err
		} else if !errors.Is(err, errLinkLost) || attempt == maxAttempts {
			return 0, unavailable(err)
		}
		if err := t.retake(); err != nil {
			return 0, err
		} else if t.session == nil || t.session.Digest != digest {
			return 0, ErrEnded
		}
	}
}
