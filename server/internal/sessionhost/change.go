package sessionhost

import (
	"context"
	"errors"
	"time"

	"github.com/weft/weft/protocol"
)

// change is a visit's turn with its session.
type change struct {
	visit *Visit
	ctx   context.Context
	turn  turn
	id    id
	base  *protocol.Session // &none if the ID opens nothing
	// interrupted says that the request was meant for a session that it no longer has.
	interrupted bool
	// successor is that session, if it lives on under a newer ID.
	successor *protocol.Session
}

// change runs work in a turn, and notes a failure of the store for the reply.
func (v *Visit) change(ctx context.Context, work func(*change) error) error {
	return v.changeAny(ctx, false, work)
}

// changeAny is change that can also be given a session which has expired.
func (v *Visit) changeAny(ctx context.Context, evenExpired bool, work func(*change) error) (err error) {
	defer func() {
		v.mutex.Lock()
		defer v.mutex.Unlock()
		if errors.Is(err, ErrUnavailable) && v.outcome.Failure == nil {
			v.outcome.Failure = err
		}
	}()
	if err := v.awaitOwnChanges(ctx); err != nil {
		return unavailable(err)
	}
	defer func() { <-v.changing }()
	c := &change{visit: v, ctx: ctx, base: &none}
	defer c.turn.end()
	if c.id, c.interrupted = v.look(); c.id.key != 0 {
		if c.turn, err = v.site.Host.take(ctx, c.id.key, toChange); err != nil {
			return err
		}
		if s, at := c.turn.session, now(); v.site.admits(s, &c.id, at) || evenExpired && hasID(s, &c.id) {
			c.base, c.interrupted = s, false
			v.setAdmitted()
		} else {
			if c.interrupted = c.interrupted || justRenewed(s, &c.id, at); c.interrupted && !hasID(s, &c.id) {
				c.successor = s
			}
			c.turn.end()
		}
	}
	return work(c)
}

// awaitOwnChanges keeps two goroutines of a request from each beginning a session.
func (v *Visit) awaitOwnChanges(ctx context.Context) error {
	v.mutex.Lock()
	if v.changing == nil {
		v.changing = make(chan struct{}, 1)
	}
	v.mutex.Unlock()
	select {
	case v.changing <- struct{}{}:
		return nil
	default:
	}
	select {
	case v.changing <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(patience):
		return errors.New("another change in this request has not finished; one cannot be made inside another")
	}
}

func (v *Visit) setAdmitted() {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	v.admitted = true
}

func (v *Visit) checkNotBegun() error {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if v.begun {
		return ErrReplyBegun
	}
	return nil
}

// checkContinuity keeps a late request from beginning a session whose cookie would replace a newer one.
func (c *change) checkContinuity() error {
	if c.interrupted {
		return ErrEnded
	}
	return nil
}

func (c *change) write(next *protocol.Session) error {
	err := c.turn.write(next)
	if err == nil {
		c.base = next
	}
	return err
}

// touch stores the use, if that is due.
func (c *change) touch() error {
	if site, at := c.visit.site, now(); c.base != &none && site.due(c.base, at) {
		return c.write(site.used(c.base, at))
	}
	return nil
}

// ensure begins a session if there is none, and otherwise counts as a use.
func (c *change) ensure() error {
	if err := c.checkContinuity(); err != nil {
		return err
	} else if c.base == &none {
		return c.store("")
	}
	return c.touch()
}

// store begins a session if there is none.
func (c *change) store(values string) error {
	if c.base == &none {
		return c.issue(&protocol.Session{Values: values})
	}
	next := c.visit.site.used(c.base, now())
	next.Values = values
	return c.write(next)
}

// issue stores a session under a new ID, never one that the client chose.
func (c *change) issue(next *protocol.Session) (err error) {
	v, at, fresh := c.visit, now(), c.base == &none
	if err := v.checkNotBegun(); err != nil {
		return err
	}
	if !fresh {
		c.id = c.id.renewed()
	}
	for taken := fresh; taken; taken = c.turn.session != nil { // keys are short enough to collide
		c.turn.end()
		c.id, next.Created = newID(), at
		if c.turn, err = v.site.Host.take(c.ctx, c.id.key, toChange); err != nil {
			return err
		}
	}
	v.site.issue(next, &c.id, at)
	if err := c.write(next); err != nil {
		return err
	}
	v.mutex.Lock()
	defer v.mutex.Unlock()
	v.id, v.admitted, v.outcome.SetCookie, v.outcome.ID = c.id, true, true, c.id.text()
	if v.begun {
		return ErrReplyBegun
	}
	return nil
}

func (c *change) logout() error {
	v := c.visit
	if c.successor != nil {
		return ErrEnded
	} else if c.base != &none {
		if err := c.turn.write(nil); err != nil {
			return err
		}
	}
	v.mutex.Lock()
	defer v.mutex.Unlock()
	v.outcome.SetCookie, v.outcome.ID = v.outcome.SetCookie || v.id.key != 0, ""
	c.base, v.id, v.admitted, v.seen = &none, id{}, false, v.seen[:0]
	return nil
}

// retract ends a session that has just begun, and leaves the cookie as it was to be before.
func (c *change) retract(before Outcome) {
	if v := c.visit; c.logout() == nil { // or else it expires
		v.mutex.Lock()
		defer v.mutex.Unlock()
		v.outcome = before
	}
}
