package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/protocol"
)

const (
	// lastWord is how long a call whose context has ended still waits for a
	// connected server, so that it can report what really happened.
	lastWord = 250 * time.Millisecond
	// maxAsking leaves streams over for releases, however many requests wait.
	maxAsking = protocol.MaxStreams - 1024
	// maxDirect is the most that a caller writes itself: an idle socket takes it without blocking.
	maxDirect = 4096
	// minShare is the fewest requests that are worth a write of their own while more are coming.
	minShare = 16
	// handOffShare takes its place while a lock goes from hand to hand, since the others wait for its release.
	handOffShare = 1
)

// call is a request from its submission to its answer.
type call struct {
	request protocol.Request
	reply   protocol.Reply
	err     error
	done    chan struct{} // nil once its caller has left

	owner    *Owner
	lock     *Lock // that a grant fills in
	bound    bool  // its owner has used the present lease, so the call makes no sense under another
	sent     bool
	heldBack bool          // granted while the lease was in doubt
	again    protocol.Type // what to ask again once its cancellation is answered, if anything
}

var callPool = sync.Pool{New: func() any { return &call{done: make(chan struct{}, 1)} }}

func newCall(kind protocol.Type) *call {
	call := callPool.Get().(*call)
	call.request.Type = kind
	return call
}

func (c *call) recycle() {
	*c = call{done: c.done}
	callPool.Put(c)
}

func (c *call) finish(err error) {
	if c.done != nil {
		c.err = err
		c.done <- struct{}{}
	}
}

func (c *call) asksForLocks() bool {
	return c.request.Type == protocol.TypeLock || c.request.Type == protocol.TypeTryLock
}

// grants reports whether the call's answer is a Lock.
func (c *call) grants() bool { return c.asksForLocks() || c.request.Type == protocol.TypeAdopt }

func (c *call) leaseless() bool {
	return c.owner == nil && c.request.Type != protocol.TypeEndLease
}

// releases reports whether the call must reach the server even if nobody waits for its answer.
func (c *call) releases() bool {
	switch c.request.Type {
	case protocol.TypeUnlock, protocol.TypeUnlockAll, protocol.TypeRollback, protocol.TypeCloseOwner, protocol.TypeCancel:
		return true
	}
	return false
}

// calls is what is in flight. A call keeps its stream until it is answered.
type calls struct {
	streams []*call
	free    []uint32
	backlog []*call // releases that wait for a stream
	active  int
	seq     uint64
}

func (c *calls) inFlight() []*call {
	active := slices.DeleteFunc(slices.Clone(c.streams), func(call *call) bool { return call == nil })
	slices.SortFunc(active, func(a, b *call) int { return cmp.Compare(a.request.Seq, b.request.Seq) })
	return active
}

// submit gives a call a stream and queues its frame.
func (c *Client) submit(call *call) {
	if last := len(c.free) - 1; last >= 0 {
		call.request.Stream, c.free = c.free[last], c.free[:last]
	} else if len(c.streams) < protocol.MaxStreams {
		call.request.Stream, c.streams = uint32(len(c.streams)), append(c.streams, nil)
	} else {
		c.backlog = append(c.backlog, call)
		return
	}
	c.streams[call.request.Stream] = call
	if l := call.lock; l != nil {
		l.epoch = l.owner.epoch // askAgain sees to it that no later release overtakes the grant
		l.owner.asking++
	}
	c.active++
	c.seq++
	call.request.Seq = c.seq
	c.queue(call)
}

func (c *Client) queue(call *call) {
	if c.link == nil {
		return
	}
	c.link.out, call.sent = call.request.Append(c.link.out), true
	c.link.queued++
	if call.owner != nil {
		call.owner.lease = c.lease
	}
}

// post sends a request on stream 0, if there is a link, and returns its Seq.
func (c *Client) post(request *protocol.Request) uint64 {
	c.seq++
	if request.Seq = c.seq; c.link != nil {
		c.link.out = request.Append(c.link.out)
		c.link.signal()
	}
	return c.seq
}

func (c *Client) resend() {
	for _, call := range c.inFlight() {
		c.queue(call)
	}
}

// retire frees a call's stream.
func (c *Client) retire(call *call) {
	c.streams[call.request.Stream] = nil
	c.free = append(c.free, call.request.Stream)
	if call.lock != nil {
		call.owner.asking--
	}
	c.active--
	if len(c.backlog) > 0 {
		next := c.backlog[0]
		c.backlog = c.backlog[1:]
		if c.submit(next); c.link != nil {
			c.link.signal()
		}
	}
}

func (c *Client) complete(call *call, err error) {
	c.retire(call)
	if l := call.lock; l != nil {
		l.term = c.term
	}
	call.finish(err)
}

func (c *Client) answer(reply *protocol.Reply) {
	if int(reply.Stream) >= len(c.streams) {
		return
	}
	call := c.streams[reply.Stream]
	if call == nil || call.request.Seq != reply.Seq {
		return // the answer to a request that has been cancelled since
	}
	switch call.reply = *reply; {
	case call.again != 0 && reply.Value == 0:
		c.resubmit(call)
	case reply.Err != nil:
		c.complete(call, reply.Err)
	case c.term.ended() && call.grants():
		call.heldBack = true // its context would have ended already
	default:
		c.complete(call, nil)
	}
}

func (c *Client) failAll(err error, selected func(*call) bool) {
	for _, call := range c.backlog {
		call.finish(err)
	}
	c.backlog = nil
	for _, call := range c.inFlight() {
		if selected(call) {
			c.complete(call, err)
		}
	}
}

// giveUp fails the calls in flight, and new ones until the lease is renewed.
func (c *Client) giveUp(err error) {
	c.failure = err
	for i, call := range c.backlog {
		c.backlog[i] = call.orphan()
		call.finish(err)
	}
	for _, call := range c.inFlight() {
		c.takeBack(call)
		c.abandon(call, err)
	}
}

// start submits a call and sees to it that it is written, or finishes it with
// an error. It may release the mutex meanwhile.
func (c *Client) start(call *call) {
	if o := call.owner; o != nil {
		if call.bound = o.lease != nil; call.bound && o.lease != c.lease {
			call.finish(protocol.Errorf(ErrLeaseEnded, "the owner's lease has ended, and its locks with it"))
			return
		}
	}
	switch {
	case c.closed:
		call.finish(ErrClosed)
	case c.failure != nil:
		if call.releases() {
			c.submit(call.orphan())
		}
		call.finish(c.failure)
	case c.active >= maxAsking && !call.releases():
		call.finish(c.errBusy())
	default:
		if call.owner != nil {
			c.askAgain(call.owner, call.request.Type)
		}
		c.submit(call)
		if l := c.link; l != nil && (c.active == 1 || l.queued >= l.share) && len(l.out) <= maxDirect && !l.writing {
			c.flush(l)
		} else if l != nil {
			l.signal()
		}
	}
}

// wait returns a started call's result.
func (c *Client) wait(ctx context.Context, call *call) error {
	err := c.outcome(ctx, call)
	if err != nil && errors.Is(err, context.DeadlineExceeded) {
		if _, cause := c.Absence(); errors.Is(cause, ErrUnavailable) { // as when members have no majority
			return fmt.Errorf("%w: %w", err, cause)
		}
	}
	return err
}

func (c *Client) outcome(ctx context.Context, call *call) error {
	ended := ctx.Done()
	if ended == nil {
		<-call.done
		return call.err
	}
	select {
	case <-call.done:
		return call.err
	case <-ended:
	}
	c.mutex.Lock()
	if len(call.done) == 0 {
		if c.takeBack(call); c.link == nil {
			c.abandon(call, ctx.Err())
		}
	}
	c.mutex.Unlock()
	select {
	case <-call.done:
	case <-time.After(lastWord):
		c.mutex.Lock()
		if len(call.done) == 0 {
			c.abandon(call, ctx.Err())
		}
		c.mutex.Unlock()
		<-call.done
	}
	// A cancellation that comes too late for a promotion is answered with its token.
	if call.request.Type != protocol.TypeCancel || call.err == nil && call.reply.Value != 0 {
		return call.err
	}
	if call.err == nil || errors.Is(call.err, ctx.Err()) {
		return ctx.Err()
	}
	return fmt.Errorf("%w: %w", ctx.Err(), call.err)
}

// ask runs a request that needs no owner.
func (c *Client) ask(ctx context.Context, request protocol.Request, want protocol.Type) (protocol.Reply, error) {
	if err := ctx.Err(); err != nil {
		return protocol.Reply{}, err
	}
	call := newCall(request.Type)
	defer call.recycle()
	call.request = request
	c.mutex.Lock()
	c.start(call)
	c.mutex.Unlock()
	if err := c.wait(ctx, call); err != nil {
		return protocol.Reply{}, err
	}
	if call.reply.Type != want {
		return protocol.Reply{}, protocol.Errorf(ErrInvalid, "the server answered with frame type %#02x", uint8(call.reply.Type))
	}
	return call.reply, nil
}
