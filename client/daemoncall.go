package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/protocol"
)

// daemonCaller makes a client's requests about daemons, on a connection of their
// own. It sends again what was in flight, for as long as the lease is the same.
type daemonCaller struct {
	client *Client
	room   chan struct{} // has an element for each slot in use

	mutex     sync.Mutex
	link      *ServiceLink // nil while disconnected
	downSince time.Time
	closed    bool
	lastSeq   uint64
	slots     []*daemonCall
	free      []uint32
}

type daemonCall struct {
	request   protocol.DaemonRequest
	sentUnder protocol.LeaseID
	outcome   chan protocol.DaemonOutcome
}

var spareDaemonCalls = sync.Pool{New: func() any { return &daemonCall{outcome: make(chan protocol.DaemonOutcome, 1)} }}

func (call *daemonCall) sent() bool { return call.sentUnder != protocol.LeaseID{} }

// Daemons returns the manager of daemons.
func (c *Client) Daemons() *Daemons { return NewDaemons(clientTransport{c}) }

type clientTransport struct{ client *Client }

func (t clientTransport) Do(ctx context.Context, request protocol.DaemonRequest) protocol.DaemonOutcome {
	c := t.client
	if c.daemonCaller.Load() == nil {
		c.mutex.Lock()
		d := &daemonCaller{client: c, room: make(chan struct{}, protocol.MaxDaemonRequests), downSince: time.Now(), closed: c.closed}
		if c.daemonCaller.CompareAndSwap(nil, d) && !c.closed {
			c.running.Go(d.stayConnected)
		}
		c.mutex.Unlock()
	}
	return c.daemonCaller.Load().do(ctx, request)
}

func (d *daemonCaller) do(ctx context.Context, request protocol.DaemonRequest) protocol.DaemonOutcome {
	if !d.awaitRoom(ctx) {
		return protocol.DaemonInterruption(ctx, false)
	}
	call := spareDaemonCalls.Get().(*daemonCall)
	defer func() {
		*call = daemonCall{outcome: call.outcome}
		spareDaemonCalls.Put(call)
		<-d.room
	}()
	call.request = request
	if d.begin(call); ctx.Done() == nil {
		return <-call.outcome
	}
	select {
	case outcome := <-call.outcome:
		return outcome
	case <-ctx.Done():
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.finish(call, protocol.DaemonInterruption(ctx, call.sent()))
	return <-call.outcome
}

func (d *daemonCaller) awaitRoom(ctx context.Context) bool {
	select {
	case d.room <- struct{}{}: // far cheaper than a select of two
		return true
	default:
	}
	select {
	case d.room <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (d *daemonCaller) begin(call *daemonCall) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if last := len(d.free) - 1; last >= 0 {
		call.request.Slot, d.free = d.free[last], d.free[:last]
	} else {
		call.request.Slot, d.slots = uint32(len(d.slots)), append(d.slots, nil)
	}
	d.lastSeq++
	call.request.Seq, d.slots[call.request.Slot] = d.lastSeq, call
	if d.closed {
		d.fail(call, ErrDaemonUnavailable, ErrClosed)
	} else if d.link != nil {
		d.send(call)
	}
}

func (d *daemonCaller) send(call *daemonCall) {
	call.sentUnder = d.link.lease
	d.link.Send(&call.request)
}

// finish does nothing if the call has its outcome.
func (d *daemonCaller) finish(call *daemonCall, outcome protocol.DaemonOutcome) {
	if slot := call.request.Slot; d.slots[slot] == call {
		d.slots[slot], d.free = nil, append(d.free, slot)
		call.outcome <- outcome
	}
}

func (d *daemonCaller) fail(call *daemonCall, reason protocol.DaemonReason, cause error) {
	failure := protocol.DaemonErrorf(reason, "%v", cause)
	failure.MayHaveRun, failure.Cause = call.sent(), cause
	d.finish(call, protocol.DaemonOutcome{Err: failure})
}

// inFlight returns the calls in the order in which they began.
func (d *daemonCaller) inFlight() []*daemonCall {
	calls := slices.DeleteFunc(slices.Clone(d.slots), func(call *daemonCall) bool { return call == nil })
	slices.SortFunc(calls, func(a, b *daemonCall) int { return cmp.Compare(a.request.Seq, b.request.Seq) })
	return calls
}

func (d *daemonCaller) stayConnected() {
	d.client.keepServiceLink(d.client.life, daemonService(false), d.serve, d.lose)
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.closed = true
	for _, call := range d.inFlight() {
		d.fail(call, ErrDaemonUnavailable, ErrClosed)
	}
}

func (d *daemonCaller) serve(l *ServiceLink) error {
	d.resend(l)
	for {
		var reply protocol.DaemonReply
		frame, err := l.Read()
		if err == nil && frame.Type == protocol.TypeDaemonReply {
			err = reply.Decode(frame.Payload)
		}
		if err != nil {
			return err
		}
		d.mutex.Lock()
		if int(reply.Slot) < len(d.slots) && d.slots[reply.Slot] != nil && d.slots[reply.Slot].request.Seq == reply.Seq {
			d.finish(d.slots[reply.Slot], reply.DaemonOutcome)
		}
		d.mutex.Unlock()
	}
}

func (d *daemonCaller) resend(l *ServiceLink) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.link = l
	for _, call := range d.inFlight() {
		if call.sent() && call.sentUnder != l.lease && call.request.Key == "" {
			d.fail(call, ErrDaemonUnavailable, protocol.Errorf(ErrLeaseEnded, "the client's lease ended before the answer came"))
		} else {
			d.send(call)
		}
	}
}

// lose gives up on the calls once waiting longer is of no use.
func (d *daemonCaller) lose(cause error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.link != nil {
		d.link, d.downSince = nil, time.Now()
	}
	reason, down := ErrDaemonUnavailable, time.Since(d.downSince)
	switch {
	case errors.Is(cause, ErrUnauthorized), errors.Is(cause, ErrForbidden):
		if reason = ErrDaemonForbidden; !d.client.fixedToken && down < tokenGrace {
			return
		}
	case refused(cause):
	case down >= d.client.patience:
		cause = errUnreachable(cause)
	default:
		return
	}
	for _, call := range d.inFlight() {
		d.fail(call, reason, cause)
	}
}
