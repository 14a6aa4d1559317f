package sessionhost

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/protocol"
)

// The refusals of a change. Package app documents them.
var (
	ErrTooLarge   = errors.New("the session would be too large")
	ErrConflict   = errors.New("another request has changed the session's value since this one read it")
	ErrEnded      = errors.New("the session has ended, or has a new ID, since the request began")
	ErrReplyBegun = errors.New("the reply has begun, so it is too late to set the session's cookie")
)

const (
	// maxBackground bounds the uses that are being stored for requests that did not look at their session.
	maxBackground = 256
	// touchPause is how long reads do without storing their use after that has failed.
	touchPause = time.Second
)

// Site is a policy on a host.
type Site struct {
	Policy
	Host *Host

	background  atomic.Int32
	touchesFrom atomic.Int64
}

func now() int64 { return time.Now().UnixMilli() }

// touch stores a use, unless a change is about to. If it fails, the session can still be read until it expires.
func (s *Site) touch(ctx context.Context, i id) {
	if now() < s.touchesFrom.Load() {
		return
	}
	t, err := s.Host.take(ctx, i.key, toChangeIfFree)
	defer t.end()
	if at := now(); err == nil && s.admits(t.session, &i, at) && s.due(t.session, at) && t.write(s.used(t.session, at)) != nil {
		s.touchesFrom.Store(now() + touchPause.Milliseconds())
	}
}

// Visit is one request's use of its session. It is safe for concurrent use.
type Visit struct {
	site *Site

	mutex    sync.Mutex
	id       id
	looked   bool // at the session, so that the reply depends on the cookie
	admitted bool
	seen     []seenValue
	first    [1]seenValue
	outcome  Outcome
	begun    bool
	changing chan struct{} // has an element during a change
}

type seenValue struct{ name, value string }

// Outcome is what a reply must say about its session.
type Outcome struct {
	Looked bool
	// SetCookie says that the cookie is now ID, which is empty after a logout.
	SetCookie bool
	ID        string
	// Failure is the first error with which a change could not be stored.
	Failure error
}

// Begin starts a visit with the value of a request's cookie, which may be anything.
func (v *Visit) Begin(site *Site, cookie string) {
	v.site, v.id, v.seen = site, parseID(cookie), v.first[:0]
}

// Reply says that the reply begins, if it has not yet.
func (v *Visit) Reply() Outcome {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	v.begun, v.outcome.Looked = true, v.looked
	return v.outcome
}

// Finish counts a request that has not looked at its session as a use of it, without waiting.
func (v *Visit) Finish() {
	v.mutex.Lock()
	site, i, looked := v.site, v.id, v.looked
	v.mutex.Unlock()
	if looked || i.key == 0 {
		return
	}
	if held := site.Host.peek(i.key); held != nil && !site.due(held, now()) {
		return
	}
	if site.background.Add(1) > maxBackground {
		site.background.Add(-1)
		return
	}
	go func(i id) {
		defer site.background.Add(-1)
		site.touch(context.Background(), i)
	}(i)
}

func (v *Visit) look() (i id, admitted bool) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	v.looked = true
	return v.id, v.admitted
}

// read returns the session, or an empty one.
func (v *Visit) read(ctx context.Context) (*protocol.Session, error) {
	i, _ := v.look()
	if i.key == 0 {
		return &none, nil
	}
	s, err := v.site.Host.Read(ctx, i.key)
	at := now()
	if err != nil || !v.site.admits(s, &i, at) {
		if renewed, _ := v.look(); err == nil && renewed != i { // by another goroutine of this request
			return v.read(ctx)
		}
		return &none, err
	}
	if v.site.due(s, at) {
		v.site.touch(ctx, i)
	}
	v.mutex.Lock()
	defer v.mutex.Unlock()
	v.admitted = v.admitted || v.id.key == i.key
	return s, nil
}

var none protocol.Session

// User returns who has logged in, or "".
func (v *Visit) User(ctx context.Context) (string, error) {
	s, err := v.read(ctx)
	return s.User, err
}

// Get returns a value, or "".
func (v *Visit) Get(ctx context.Context, name string) (string, error) {
	s, err := v.read(ctx)
	if err != nil {
		return "", err
	}
	value := valueOf(s.Values, name)
	v.see(name, value)
	return value, nil
}

func (v *Visit) see(name, value string) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	for i := range v.seen {
		if v.seen[i].name == name {
			v.seen[i].value = value
			return
		}
	}
	v.seen = append(v.seen, seenValue{name, value})
}

// Set stores a value, or with "" removes it, unless it has changed since the visit last saw it.
func (v *Visit) Set(ctx context.Context, name, value string) error {
	return v.Update(ctx, name, func(stored string) (string, error) {
		v.mutex.Lock()
		defer v.mutex.Unlock()
		for _, seen := range v.seen {
			if seen.name == name && seen.value != stored {
				return "", ErrConflict
			}
		}
		return value, nil
	})
}

// Update stores what alter makes of a value, while nobody else can change the session.
func (v *Visit) Update(ctx context.Context, name string, alter func(string) (string, error)) error {
	return v.change(ctx, func(c *change) error {
		if err := c.checkContinuity(); err != nil {
			return err
		}
		before := valueOf(c.base.Values, name)
		after, err := alter(before)
		if err != nil {
			return err
		}
		if after == before {
			err = c.touch()
		} else if values := withValue(c.base.Values, name, after); len(values) > v.site.MaxBytes && len(after) > len(before) {
			err = fmt.Errorf("%w: with %q it has %d bytes, and the limit is %d", ErrTooLarge, name, len(values), v.site.MaxBytes)
		} else {
			err = c.store(values)
		}
		if err == nil {
			v.see(name, after)
		}
		return err
	})
}

// Login gives the session a new ID and a user. The session of another user ends instead, and a new one begins.
func (v *Visit) Login(ctx context.Context, user string) error {
	if err := protocol.CheckSessionUser(user); err != nil {
		return err
	}
	return v.change(ctx, func(c *change) error {
		if err := v.checkNotBegun(); err != nil {
			return err
		}
		if c.successor != nil && c.successor.User == user { // the same login twice, and an empty session must not replace the first
			return ErrEnded
		}
		if c.base.User != "" && c.base.User != user {
			if err := c.logout(); err != nil {
				return err
			}
		}
		next := *c.base
		next.User = user
		return c.issue(&next)
	})
}

// Ensure begins a session if there is none.
func (v *Visit) Ensure(ctx context.Context) error { return v.change(ctx, (*change).ensure) }

// Logout ends the session, if there is one. That it has expired here is not enough: another handler or release may allow it longer.
func (v *Visit) Logout(ctx context.Context) error { return v.changeAny(ctx, true, (*change).logout) }

// Lock tries to take a lock for the session's lifetime. If there is no session, one begins with the lock.
func (v *Visit) Lock(ctx context.Context, lock protocol.Lock, label string) (token uint64, err error) {
	if err := errors.Join(checkLock(lock), protocol.CheckLabels(label)); err != nil {
		return 0, err
	}
	err = v.change(ctx, func(c *change) (err error) {
		v.mutex.Lock()
		fresh, before := c.base == &none, v.outcome
		v.mutex.Unlock()
		if err := c.ensure(); err != nil {
			return err
		}
		if label == "" {
			if label = c.base.User; label == "" {
				label = "session " + c.id.key.String()
			}
		}
		token, err = c.turn.lock(protocol.SessionRequest{Op: protocol.SessionLock, Lock: lock, Label: label})
		if fresh && errors.Is(err, protocol.CodeConflict) {
			c.retract(before)
		}
		return err
	})
	return token, err
}

// Unlock releases a lock, if the session has it.
func (v *Visit) Unlock(ctx context.Context, lock protocol.Lock) error {
	if err := checkLock(lock); err != nil {
		return err
	}
	return v.change(ctx, func(c *change) (err error) {
		if c.successor != nil {
			return ErrEnded
		}
		if err = c.touch(); err == nil && c.base != &none {
			_, err = c.turn.lock(protocol.SessionRequest{Op: protocol.SessionUnlock, Lock: lock})
		}
		return err
	})
}

func checkLock(lock protocol.Lock) error {
	if lock.Mode != protocol.Exclusive && lock.Mode != protocol.Shared || lock.Test || lock.Scope != protocol.ScopeOwner {
		return protocol.Errorf(protocol.CodeInvalid, "a session's lock is a plain client.Exclusive or client.Shared")
	}
	return lock.Key.Check()
}
