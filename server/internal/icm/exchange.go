package icm

import (
	"net/http"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/bytequeue"
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/latency"
	"github.com/weft/weft/server/internal/schedule"
)

// maxAttempts bounds how many workers may die without taking one request.
const maxAttempts = 4

// origin is the client's side of an exchange: an HTTP connection, or one for calls.
type origin interface {
	// proceed does whatever the exchange's state now allows.
	proceed(x *exchange)
	// deliver takes consecutive frames of the worker's reply.
	deliver(x *exchange, data *gather, flags protocol.Flags) error
	// refuse answers in the worker's place: 503 if the request did not run, 502 or 504 if it may have.
	refuse(x *exchange, status int, reason string)
	// cancel is refuse, for a request that is not to be tried elsewhere.
	cancel(x *exchange, status int, reason string)
	// misplace refuses a request for which the plan has no place.
	misplace(x *exchange, err error)
	// unsent returns how many bytes of the reply the client's socket has not taken.
	unsent(x *exchange) int
	forget(x *exchange)
}

// exchange is one request or call, and its reply. It lasts until both the client
// and the worker are done with it; either may leave first.
type exchange struct {
	loop   *loop
	origin origin // nil once the client has left
	conn   *conn  // the origin, if that is HTTP
	link   *link  // nil until it has a slot
	call   call

	id               uint64 // within its loop
	arrived, started tick
	label            label
	stamps           stamps
	workerName       string

	place    *schedule.Place
	ticket   admission.Ticket
	queued   bool             // in the queue, or its verdict is in the loop's inbox
	slot     *admission.Offer // nil again once it counts as a stream
	isStream bool
	attempts uint8
	// slowClient says that the handler was seen to wait for the client.
	slowClient bool

	stream, serial uint32
	// request is the private copy of the first frames, kept until the worker answers.
	request bytequeue.Queue
	sent    int  // bytes of request that are in the ring
	blocked bool // waiting for room in the ring
	upload  upload

	early       earlyWrite
	replyBegun  bool
	uncredited  int // bytes of the reply that the worker has no new credit for
	hijacking   bool
	cancelSent  bool
	goneSent    bool
	abandonedAt tick

	isHead, lastRequest bool
	reusable            bool // its connection can go on after a refusal
	log                 logEntry
}

// dropUnserved ends a request whose client sent FIN while it waited. Usually
// the client is gone; one that only half-closed learns that nothing ran.
func (x *exchange) dropUnserved() {
	x.conn.fail(http.StatusServiceUnavailable, "the connection was half-closed while the request waited for a slot")
}

// pump sends the worker whatever is due, in order, until the ring is full.
func (x *exchange) pump() {
	if x.link != nil && !x.blocked {
		_ = x.sendRequest() && x.sendCredit() && x.sendBody() && x.sendSocket() && x.sendCancel()
	}
}

func (x *exchange) requestSent() bool { return x.link != nil && x.sent >= x.request.Len() }

func (x *exchange) isCall() bool { return x.call.stream != 0 }

func (x *exchange) sendRequest() bool {
	kind := protocol.TypeHTTPRequest
	if x.isCall() {
		kind = protocol.TypeLinkCall
	}
	for x.sent < x.request.Len() {
		piece, flags := x.request.Bytes()[x.sent:], protocol.Flags(0)
		if len(piece) > protocol.MaxHTTPPayload {
			piece, flags = piece[:protocol.MaxHTTPPayload], protocol.FlagMore
		}
		if !x.send(kind, flags, piece) {
			return false
		}
		x.sent += len(piece)
	}
	return true
}

func (x *exchange) sendCancel() bool {
	switch {
	case x.origin == nil && !x.goneSent:
		x.goneSent = x.send(protocol.TypeHTTPCancel, protocol.FlagGone, nil)
	case x.conn != nil && x.conn.peerClosed && x.upload.ended && !x.cancelSent:
		x.cancelSent = x.send(protocol.TypeHTTPCancel, 0, nil)
	}
	return !x.blocked
}

// send puts a frame into the ring, or reports that the exchange must wait for room.
func (x *exchange) send(kind protocol.Type, flags protocol.Flags, payload []byte) bool {
	room, ok := x.link.reserve(x, len(payload))
	if ok {
		copy(room[protocol.HeaderSize:], payload)
		x.link.commit(room, protocol.Header{Type: kind, Flags: flags, Stream: x.stream}, len(payload))
	}
	return ok
}

// leaveOrigin ends the client's part.
func (x *exchange) leaveOrigin() {
	x.origin.forget(x)
	x.origin, x.conn = nil, nil
}

// abandon is for a client that will get nothing more from the worker.
func (x *exchange) abandon() {
	x.leaveOrigin()
	switch {
	case x.queued:
		if x.place.Lane.Leave(&x.ticket) {
			x.setQueued(false)
			x.free()
		}
	case x.link == nil:
		x.free()
	case x.sent == 0:
		x.chargeNow(latency.Ring)
		x.leaveLink()
		x.free()
	case !x.goneSent:
		x.abandonedAt = x.loop.now
		x.link.abandoned++
		x.pump()
	}
}

// leaveLink ends the worker's part.
func (x *exchange) leaveLink() {
	if x.isStream {
		x.loop.icm.streams.Add(-1)
		x.loop.count(counters.Streams, -1)
	}
	x.link.release(x)
	x.releaseSlot()
	x.link, x.blocked, x.sent, x.cancelSent = nil, false, 0, false
}

func (x *exchange) releaseSlot() {
	if x.slot != nil {
		x.slot.Release()
		x.slot = nil
	}
}

// workerDied sends the request elsewhere if the worker never began it.
func (x *exchange) workerDied() {
	untaken := x.request.Len() > 0 && !x.link.Taken(x.stream, x.serial)
	x.timeDeath(untaken)
	x.leaveLink()
	switch origin := x.origin; {
	case origin == nil:
		x.free()
	case !untaken:
		origin.refuse(x, http.StatusBadGateway, "the worker died while it served this request")
	case x.attempts == maxAttempts || x.loop.icm.refusing.Load():
		origin.refuse(x, http.StatusServiceUnavailable, "no worker lived to take this request")
	default:
		x.loop.count(counters.Resent, 1)
		if x.requeue(); x.origin != nil {
			origin.proceed(x)
		}
	}
}

// free may be called at any depth: the exchange is not used again before its
// loop begins another, and callers see nil in origin and link.
func (x *exchange) free() {
	x.timeUnanswered()
	x.request.Reset()
	x.upload.body.Trailers = nil
	if x.call.charged > 0 {
		x.loop.icm.callBytes.Add(-x.call.charged)
	}
	x.loop.spareExchanges.put(x)
}
