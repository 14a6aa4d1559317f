package icm

import (
	"errors"
	"net/http"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/latency"
)

const noWorkerText = "the instance has no running worker"

var errBadFailure = errors.New("a call's failure is not its last frame")

// call is the part of an exchange that only a function call has.
type call struct {
	stream   uint32 // the caller's number for it
	deadline time.Time
	caller   string // the name of its token
	charged  int64  // against the limit of buffered input
	output   int
	start    int // of the caller's payload in the request
}

func (c *call) overdue() bool { return !c.deadline.IsZero() && time.Until(c.deadline) <= 0 }

// begin makes an exchange for the frame that is arriving, or refuses it before its bytes are here.
func (c *callConn) begin(stream uint32) {
	l, m := c.loop, c.loop.icm
	x := l.newExchange(c)
	preamble := c.nextPreamble()
	x.call = call{stream: stream, caller: c.caller, start: len(preamble)}
	for int(stream) >= len(c.calls) {
		c.calls = append(c.calls, nil)
	}
	c.calls[stream], c.filling = x, x
	c.open++
	l.count(counters.Calls, 1)
	if l.recorder != nil {
		x.stamps.begin(l.stamp)
	}
	if c.remaining > protocol.MaxCallHead+protocol.MaxCallPayload {
		c.fail(x, tooLarge())
		return
	}
	// Small inputs are bounded by the queue and the slots, as requests are.
	if c.remaining > maxInlineBody {
		x.call.charged = int64(c.remaining)
		if m.callBytes.Add(x.call.charged) > int64(m.functions.MaxBufferedBytes) {
			c.refuse(x, http.StatusServiceUnavailable, "the inputs of other calls fill functions.max_buffered_bytes")
			return
		}
	}
	length := len(preamble) + c.remaining
	protocol.SetLinkCallLength(preamble, length)
	x.request.Grow(length)
	x.request.Append(preamble)
}

// nextPreamble uses up the trace that came before a call. The worker checks it.
func (c *callConn) nextPreamble() []byte {
	if len(c.trace) == 0 {
		return c.preamble
	}
	c.traced, c.trace = protocol.AddLinkCallTrace(append(c.traced[:0], c.preamble...), c.trace), c.trace[:0]
	return c.traced
}

func tooLarge() *protocol.CallError {
	return protocol.NotRun(protocol.CallTooLarge, "the input exceeds the limit of %d bytes", protocol.MaxCallPayload)
}

// admit looks for a slot once the whole call is here.
func (c *callConn) admit(x *exchange) {
	m := c.loop.icm
	c.timeInput(x)
	var head protocol.CallHead[[]byte]
	input, err := head.Decode(x.request.Bytes()[x.call.start:])
	switch {
	case err != nil:
		c.loop.count(counters.Malformed, 1)
		c.fail(x, protocol.NotRun(protocol.CallBadInput, "%v", err))
	case len(input) > protocol.MaxCallPayload:
		c.fail(x, tooLarge())
	case m.refusing.Load():
		c.refuse(x, http.StatusServiceUnavailable, stoppingText)
	case m.system.Load().Drained:
		c.turnAway(x, "the instance is drained")
	case c.loop.vacant():
		c.turnAway(x, noWorkerText)
	default:
		if x.place, err = c.loop.placeCall(head.Function, x.turn()); err != nil {
			c.misplace(x, err)
			return
		}
		if head.Timeout > 0 {
			x.call.deadline = time.Now().Add(head.Timeout)
		}
		if x.seekSlot(); x.origin != nil {
			c.proceed(x)
		}
	}
}

// turnAway first has the client hear of the state, or it would take the refusal for overload.
func (c *callConn) turnAway(x *exchange, reason string) {
	if c.followSystem(); x.origin != nil {
		c.refuse(x, http.StatusServiceUnavailable, reason)
	}
}

// proceed takes the time that the call has waited off its timeout before the worker sees it.
func (c *callConn) proceed(x *exchange) {
	if x.link != nil && x.sent == 0 && !x.call.deadline.IsZero() {
		left := time.Until(x.call.deadline)
		if left <= 0 {
			c.timeOut(x)
			return
		}
		protocol.SetCallTimeout(x.request.Bytes()[x.call.start:], left)
	}
	x.pump()
}

func (c *callConn) timeOut(x *exchange) {
	c.loop.count(counters.TimedOut, 1)
	c.fail(x, protocol.NotRun(protocol.CallTimedOut, "the deadline passed while the call waited for a slot"))
}

func (c *callConn) expireQueued(x *exchange) {
	if x.queued && x.call.overdue() {
		c.timeOut(x)
	}
}

func (c *callConn) refuse(x *exchange, status int, reason string) {
	switch c.loop.countFailure(status); status {
	case http.StatusBadGateway:
		c.fail(x, protocol.MaybeRun(protocol.CallLost, "%s", reason))
	case http.StatusGatewayTimeout:
		c.fail(x, protocol.MaybeRun(protocol.CallTimedOut, "%s", reason))
	default:
		c.fail(x, protocol.NotRun(protocol.CallUnavailable, "%s", reason))
	}
}

func (c *callConn) cancel(x *exchange, status int, reason string) {
	c.fail(x, &protocol.CallError{Reason: protocol.CallCancelled, MayHaveRun: status != http.StatusServiceUnavailable, Message: reason})
}

func (c *callConn) misplace(x *exchange, err error) {
	c.fail(x, c.loop.refer(string(x.function()), err))
}

func (c *callConn) fail(x *exchange, failure *protocol.CallError) {
	c.loop.composed = failure.Append(c.loop.composed[:0])
	c.queue(protocol.TypeCallFailure, x.call.stream, c.loop.composed)
	x.stamps.outcome = latency.CallFailed
	x.abandon()
}

func (c *callConn) deliver(x *exchange, data *gather, flags protocol.Flags) error {
	kind := protocol.TypeCallOutput
	switch x.call.output += data.size; {
	case flags.Has(protocol.FlagFailed) && !flags.Has(protocol.FlagEnd):
		return errBadFailure
	case x.call.output > protocol.MaxCallPayload:
		return errWindowExceeded
	case flags.Has(protocol.FlagFailed):
		kind, x.stamps.outcome = protocol.TypeCallFailure, latency.CallFailed
	case flags.Has(protocol.FlagEnd):
		kind, x.stamps.outcome = protocol.TypeCallResult, latency.CallSucceeded
	}
	c.queueHeader(kind, x.call.stream, data.size)
	c.queueGathered(data)
	if flags.Has(protocol.FlagEnd) {
		x.leaveOrigin()
	}
	return nil
}

// unsent counts all of a call's output while the connection is congested, since its share is not known.
func (c *callConn) unsent(x *exchange) int {
	if c.out.Len() < congested {
		return 0
	}
	c.owing = true
	return x.uncredited
}

func (c *callConn) forget(x *exchange) {
	if c.calls[x.call.stream] = nil; c.filling == x {
		c.filling = nil
	}
	c.open--
}
