package client

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/protocol"
)

// uptime reads a clock that, unlike Go's, counts the time the machine was suspended.
func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(suspendAwareClock, &now) // every supported kernel has this clock
	return time.Duration(now.Nano())
}

// lease is one lease at the server. When it ends, the client opens another.
type lease struct {
	id     protocol.LeaseID
	opened bool
}

// term is a stretch of time in which the client is sure of its lease.
type term struct {
	context.Context
	cancel context.CancelCauseFunc
	until  atomic.Int64 // in uptime
}

func newTerm() *term {
	t := new(term)
	t.Context, t.cancel = context.WithCancelCause(context.Background())
	return t
}

func (t *term) ended() bool { return t.Err() != nil }

// renewal is the state of the lease's upkeep, in uptime.
type renewal struct {
	seq       uint64 // of the renewal in flight, or 0
	sent      time.Duration
	answered  time.Duration
	lastError error // of the last attempt to connect
}

// Margin is the least time between the end of a lock's context, for want of a
// renewal, and the moment when the server can give the lock to someone else.
func (c *Client) Margin() time.Duration { return c.ttl / 5 }

// Lease returns the ID of the client's present lease.
func (c *Client) Lease() protocol.LeaseID {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.lease.id
}

// EndLease releases the locks of a client that had the same token and has died.
// Call it only once nothing works under those locks any more.
func (c *Client) EndLease(ctx context.Context, id protocol.LeaseID) error {
	heir := &Client{settings: c.settings, addresses: c.allAddresses()}
	if err := heir.open(ctx, lease{id: id, opened: true}); errors.Is(err, ErrLeaseEnded) {
		return nil
	} else if err != nil {
		return err
	}
	return heir.Close()
}

func (c *Client) beginLease() {
	c.lease, c.term = new(lease), newTerm()
	c.term.cancel(ErrLapsed)
}

// loseLease handles the news that the lease has ended. Calls that it never saw carry on under the next.
func (c *Client) loseLease(cause error) {
	c.term.cancel(cause)
	c.failAll(cause, func(call *call) bool { return call.sent && !call.leaseless() || call.bound })
	c.beginLease()
	c.observers = observers{}
	if c.link != nil {
		c.link.socket.Close()
		c.link = nil
	}
}

// renewed counts the lease from when the renewal was sent, which is before the server does.
func (c *Client) renewed(sent time.Duration) {
	now := uptime()
	c.renewal = renewal{sent: sent, answered: now}
	c.failure = nil
	until := sent + c.ttl - c.Margin()
	if c.term.until.Store(int64(until)); c.term.ended() && now < until && !c.closed {
		c.term = newTerm()
		c.term.until.Store(int64(until))
		for _, call := range c.inFlight() {
			if call.heldBack {
				c.complete(call, nil)
			}
		}
	}
}

// checkTerm ends the term if its time is up. It returns the uptime.
func (c *Client) checkTerm() time.Duration {
	now := uptime()
	if now >= time.Duration(c.term.until.Load()) {
		c.term.cancel(ErrLapsed)
	}
	return now
}

func (c *Client) keepLease() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			timer.Reset(c.tendLease())
		case <-c.life.Done():
			return
		}
	}
}

// tendLease does what is due and returns the time until more is.
func (c *Client) tendLease() time.Duration {
	interval := min(c.ttl/10, c.patience/4, time.Second)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	now, r := c.checkTerm(), &c.renewal
	due := now-r.sent >= interval/2
	if c.inCluster() && interval > pulse {
		due, interval = c.link != nil && c.feelPulse(c.link) || now-r.sent >= interval-pulse/2, pulse
	}
	switch {
	case c.link != nil && r.seq == 0:
		if due {
			r.seq, r.sent = c.post(&protocol.Request{Type: protocol.TypeRenew}), now
		}
	case c.link != nil && now-r.sent < c.silence():
	case c.link != nil:
		c.fellSilent = true
		c.link.socket.Close() // another connection may get through
	case now-r.answered >= c.patience && c.failure == nil:
		c.giveUp(errUnreachable(r.lastError))
	}
	if !c.term.ended() {
		return min(interval, time.Duration(c.term.until.Load())-now)
	}
	return interval
}

// silence is how long the client waits for an answer before it tries another connection.
func (c *Client) silence() time.Duration { return min(max(c.ttl/3, time.Second), 5*time.Second) }
