package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weft/weft/internal/lockwait"
	"github.com/weft/weft/protocol"
)

// Owner holds locks together: it can take a lock again, promote one, and roll
// back or hand over a transaction. Making one costs no round trip. It is safe
// for concurrent use, but goroutines that share one do not exclude each other.
//
// An Owner belongs to the lease under which it first asked. Once that has
// ended, its calls fail with ErrLeaseEnded.
type Owner struct {
	client *Client
	number uint64
	label  string

	// The client's mutex guards the rest.
	lease   *lease
	asked   bool
	closed  bool
	asking  uint16 // its calls for locks in flight
	epoch   epoch
	handing chan struct{} // closed when the hand-over in flight is over
}

// epoch counts the times that an owner let go of everything, and of its transaction scope.
type epoch struct{ all, transaction uint32 }

// NewOwner returns an owner. Refusals and listings show label, if not empty, in place of the client's.
func (c *Client) NewOwner(label string) *Owner {
	return &Owner{client: c, number: c.lastOwner.Add(1), label: label}
}

// Lock waits until it holds all the locks, as an owner of its own, so calls
// exclude each other. ctx bounds only the wait; if it ends, nothing is held.
//
// If ctx comes from the Context of another of this client's locks, the server
// knows that the caller holds that lock: a conflict with it fails at once with
// ErrDeadlock, and so does a cycle through it.
func (c *Client) Lock(ctx context.Context, requests ...Request) (*Lock, error) {
	return c.lockAlone(ctx, protocol.TypeLock, requests)
}

// TryLock is Lock that fails with ErrConflict instead of waiting.
func (c *Client) TryLock(ctx context.Context, requests ...Request) (*Lock, error) {
	return c.lockAlone(ctx, protocol.TypeTryLock, requests)
}

func (c *Client) lockAlone(ctx context.Context, kind protocol.Type, requests []Request) (*Lock, error) {
	both := &struct {
		lock  Lock
		owner Owner
	}{}
	both.owner.client, both.owner.number, both.lock.alone = c, c.lastOwner.Add(1), len(requests) == 1
	return both.owner.lock(ctx, kind, requests, &both.lock)
}

// Lock is Client.Lock for this owner.
func (o *Owner) Lock(ctx context.Context, requests ...Request) (*Lock, error) {
	return o.lock(ctx, protocol.TypeLock, requests, new(Lock))
}

// TryLock is Client.TryLock for this owner.
func (o *Owner) TryLock(ctx context.Context, requests ...Request) (*Lock, error) {
	return o.lock(ctx, protocol.TypeTryLock, requests, new(Lock))
}

func (o *Owner) newCall(kind protocol.Type) *call {
	call := newCall(kind)
	call.owner, call.request.Owner = o, o.number
	return call
}

func errOwnerClosed() error { return protocol.Errorf(ErrOwnerEnded, "the owner is closed") }

func (o *Owner) lock(ctx context.Context, kind protocol.Type, requests []Request, l *Lock) (*Lock, error) {
	if err := protocol.CheckLocks(requests); err != nil {
		return nil, err
	}
	if err := protocol.CheckLabels(o.label); err != nil {
		return nil, err
	}
	if len(requests) == 1 {
		l.first[0], l.requests = requests[0], l.first[:]
	} else {
		l.requests = slices.Clone(requests)
	}
	call := o.newCall(kind)
	call.request.Locks, call.request.Label = l.requests, o.label
	return o.acquire(ctx, call, l)
}

// errHandingOver has a call that was taken back for a hand-over start again.
var errHandingOver = errors.New("the owner is handing over")

// enter takes the client's mutex, unless it fails. It waits for a hand-over in
// flight, whose outcome decides which of the owner's Locks have ended.
func (o *Owner) enter(ctx context.Context) error {
	for ctx.Err() == nil {
		o.client.mutex.Lock()
		closed, handing := o.closed, o.handing
		if !closed && handing == nil {
			return nil
		}
		if o.client.mutex.Unlock(); closed {
			return errOwnerClosed()
		}
		select {
		case <-handing:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// acquire runs a call whose answer is a grant, and makes l stand for it.
func (o *Owner) acquire(ctx context.Context, call *call, l *Lock) (*Lock, error) {
	defer call.recycle()
	defer lockwait.Begin(ctx).End()
	c := o.client
	l.owner, l.values = o, ctx
	l.outer, _ = ctx.Value(lockKey{c}).(*Lock)
	for {
		if err := o.enter(ctx); err != nil {
			return nil, err
		}
		o.asked, call.lock, call.sent, call.request.Under = true, l, false, l.under()
		c.start(call)
		c.mutex.Unlock()
		if err := c.wait(ctx, call); err == nil {
			l.token = call.reply.Value
			return l, nil
		} else if !errors.Is(err, errHandingOver) {
			return nil, err
		}
	}
}

// Unlock counts down the locks whose key, mode and scope match literally, and
// returns how many did. It leaves the contexts of the owner's Locks alone; to
// end one with its lock, use Lock.Unlock.
func (o *Owner) Unlock(ctx context.Context, requests ...Request) (int, error) {
	if err := protocol.CheckLocks(requests); err != nil {
		return 0, err
	}
	call := o.newCall(protocol.TypeUnlock)
	call.request.Locks = slices.Clone(requests)
	return o.release(ctx, call, func() {})
}

// UnlockAll releases all the owner's locks and returns how many there were.
func (o *Owner) UnlockAll(ctx context.Context) (int, error) {
	return o.release(ctx, o.newCall(protocol.TypeUnlockAll), func() { o.epoch.all++ })
}

// Rollback drops the transaction scope and returns how many locks it touched.
func (o *Owner) Rollback(ctx context.Context) (int, error) {
	return o.release(ctx, o.newCall(protocol.TypeRollback), func() { o.epoch.transaction++ })
}

// Close releases all the owner's locks and fails its waiting and later requests.
// For an owner that never asked for a lock it sends nothing.
func (o *Owner) Close(ctx context.Context) error {
	_, err := o.release(ctx, o.newCall(protocol.TypeCloseOwner), func() { o.closed = true })
	return err
}

// release runs a call that lets go of locks, which takes effect even if ctx has
// ended. mark notes which locks, so that their contexts end first.
func (o *Owner) release(ctx context.Context, call *call, mark func()) (int, error) {
	defer call.recycle()
	c := o.client
	c.mutex.Lock()
	holds := o.asked && !o.closed
	mark()
	c.endReleased(o)
	if !holds {
		c.mutex.Unlock()
		return 0, nil
	}
	c.start(call)
	c.mutex.Unlock()
	err := c.wait(ctx, call)
	return int(call.reply.Value), err
}

// HandOver moves the transaction scope, with no gap, to a new owner and returns
// its ID. That owner outlives this client and lasts for ttl, unless it is
// adopted, or renewed through the HTTP API.
//
// If the server refuses, the locks stay. If the call ends without an answer to
// a request that was sent, the transaction scope is released.
func (o *Owner) HandOver(ctx context.Context, ttl time.Duration) (string, error) {
	if ttl <= 0 {
		return "", protocol.Errorf(ErrInvalid, "a hand-over needs a positive TTL, not %v", ttl)
	}
	if err := o.enter(ctx); err != nil {
		return "", err
	}
	c, call := o.client, o.newCall(protocol.TypeHandOver)
	defer call.recycle()
	handing, gone := make(chan struct{}), false
	letGo := func() {
		if !gone && o.handing == handing {
			gone = true
			o.epoch.transaction++
			c.endReleased(o)
		}
	}
	// The new owner can run out before the answer comes.
	overdue := time.AfterFunc(max(ttl, protocol.MinTTL)/5*4, func() {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		letGo()
	})
	defer overdue.Stop()
	call.request.TTL, o.handing = ttl, handing
	c.start(call)
	c.mutex.Unlock()
	err := c.wait(ctx, call)

	c.mutex.Lock()
	defer c.mutex.Unlock()
	if call.reply.Err == nil && call.sent { // it has happened, or may have
		letGo()
	}
	if err != nil && gone && o.lease == c.lease && !c.closed {
		rollback := o.newCall(protocol.TypeRollback)
		rollback.done, rollback.bound = nil, true
		if c.submit(rollback); c.link != nil {
			c.link.signal()
		}
	}
	o.handing = nil
	if close(handing); err != nil {
		return "", err
	}
	return protocol.OwnerID{Lease: call.reply.Lease}.String(), nil
}

// Adopt takes over the locks of an owner that a hand-over made, and ends that
// owner, so only one caller succeeds. The Lock stands for all of them, and has
// a new token. If the call fails, the locks are left for another call to adopt.
func (c *Client) Adopt(ctx context.Context, id string) (*Lock, error) {
	parsed, err := protocol.ParseOwnerID(id)
	if err != nil || parsed.Number != 0 {
		return nil, protocol.Errorf(ErrInvalid, "%.64q is not the ID that a hand-over returned", id)
	}
	o := c.NewOwner("")
	call := o.newCall(protocol.TypeAdopt)
	call.request.Lease = parsed.Lease
	l, err := o.acquire(ctx, call, new(Lock))
	if err != nil {
		_ = o.Close(ctx) // in case a limit keeps the server from giving the locks back
	}
	return l, err
}
