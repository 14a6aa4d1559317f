package icm

import (
	"encoding/binary"
	"errors"
	"net/http"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/counters"
)

// creditStep is the least credit worth a frame. A worker stalls only when the
// whole window is out, so it is always owed this much in the end.
const creditStep = protocol.HTTPWindow / 4

var (
	errWindowExceeded = errors.New("a reply exceeded its credit")
	errBadCredit      = errors.New("malformed credit")
)

// reply passes consecutive reply frames to the client in one write.
func (x *exchange) reply(data *gather, flags protocol.Flags) error {
	if x.uncredited += data.size; x.uncredited > protocol.HTTPWindow {
		return errWindowExceeded
	}
	c, origin := x.conn, x.origin
	if x.origin != nil {
		if flags.Has(protocol.FlagEnd|protocol.FlagOpenEnded) && x.place.Queue.Doubted() && !x.cutShort() {
			x.place.Queue.Succeeded(&x.ticket)
		}
		if err := x.origin.deliver(x, data, flags); err != nil {
			return err
		}
	}
	if flags.Has(protocol.FlagEnd) {
		x.timeReply(origin, data.size)
		x.leaveLink()
		x.free()
	} else if flags.Has(protocol.FlagOpenEnded) && c != nil && beginsEventStream(data) {
		x.timeStream()
	}
	if c != nil {
		c.advance()
	} else if x.origin != nil {
		x.origin.proceed(x)
	}
	return nil
}

func (c *conn) deliver(x *exchange, data *gather, flags protocol.Flags) error {
	if flags.Has(protocol.FlagFailed) {
		x.goneSent = true // the worker knows
		c.reset()
	} else if flags.Has(protocol.FlagOpenEnded) && !flags.Has(protocol.FlagEnd) {
		x.becomeStream()
	}
	if x.conn == nil {
		return nil
	}
	if data.size > 0 && !flags.Has(protocol.FlagInterim) {
		x.replyBegun = true
		x.log.sent(data)
	}
	if flags.Has(protocol.FlagEnd) {
		x.leaveOrigin()
		// Whatever is left of the body would be taken for the next request.
		if flags.Has(protocol.FlagClose) || !x.upload.body.Done() {
			c.phase, c.quitting = closing, x.lastRequest && x.upload.body.Done()
		}
		c.progressed = true
	}
	if x.early.sent > 0 {
		data.appendTo(&c.out, x.early.sent)
	} else {
		c.write(data)
	}
	return nil
}

func (c *conn) proceed(*exchange)    { c.advance() }
func (c *conn) unsent(*exchange) int { return c.out.Len() }

// refuse leaves what is to be done next to the loop, since the connection may be in the middle of a step.
func (c *conn) refuse(_ *exchange, status int, reason string) {
	c.fail(status, reason)
	c.loop.resumeLater(c.fd)
}

func (c *conn) cancel(x *exchange, status int, reason string) { c.refuse(x, status, reason) }

func (c *conn) forget(x *exchange) {
	c.loop.logRequest(&x.log)
	c.exchange = nil
}

// becomeStream takes a place among the streams, if there is one, and may give up the slot for it.
// A reply that has begun without one keeps its slot.
func (x *exchange) becomeStream() {
	m := x.loop.icm
	if x.isStream || x.conn == nil {
		return
	}
	if m.streams.Add(1) > int64(m.settings.MaxStreams) {
		m.streams.Add(-1)
		if !x.replyBegun {
			x.conn.fail(http.StatusServiceUnavailable, "too many open streams")
		}
		return
	}
	x.isStream = true
	x.loop.count(counters.Streams, 1)
	if !x.place.StreamsKeepSlot {
		x.releaseSlot()
	}
}

// sendCredit lets the worker replace the bytes that the socket has taken.
func (x *exchange) sendCredit() bool {
	if x.origin == nil || x.uncredited < creditStep {
		return true
	}
	owed := x.uncredited - x.origin.unsent(x)
	if owed < creditStep {
		return true
	}
	var payload [4]byte
	binary.LittleEndian.PutUint32(payload[:], uint32(owed))
	if !x.send(protocol.TypeHTTPCredit, 0, payload[:]) {
		return false
	}
	x.uncredited -= owed
	return true
}

func (x *exchange) addCredit(payload []byte) error {
	if len(payload) < 4 {
		return errBadCredit
	}
	if x.upload.credit += int(binary.LittleEndian.Uint32(payload)); x.upload.credit > protocol.HTTPWindow {
		return errBadCredit
	}
	return nil
}

func (x *exchange) beginHijack() {
	if x.becomeStream(); x.conn != nil && !x.isStream {
		x.conn.reset()
	}
	x.hijacking = true
	if x.conn != nil {
		x.log.hijacked()
	}
	x.timeStream()
}

// sendSocket hands a hijacked connection to the worker, with what was read
// ahead, once the earlier output has left.
func (x *exchange) sendSocket() bool {
	c := x.conn
	if !x.hijacking || c == nil || c.out.Len() > 0 {
		return true
	}
	for c.in.Len() > 0 {
		piece := c.in.Bytes()[:min(c.in.Len(), protocol.MaxHTTPPayload)]
		if !x.send(protocol.TypeHTTPBody, 0, piece) {
			return false
		}
		c.in.Discard(len(piece))
	}
	// The room comes first, so that sockets and frames arrive in the same order.
	room, ok := x.link.reserve(x, 0)
	if !ok {
		return false
	}
	switch err := unix.Sendmsg(x.link.Sockets, []byte{0}, unix.UnixRights(c.fd), nil, unix.MSG_NOSIGNAL); {
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.ETOOMANYREFS):
		x.link.block(x)
		return false
	case err != nil:
		c.fail(http.StatusBadGateway, "the worker could not take the connection")
		return false
	}
	x.link.commit(room, protocol.Header{Type: protocol.TypeHTTPHijack, Stream: x.stream}, 0)
	x.goneSent = true
	x.loop.unwatch(c.fd)
	c.close()
	return true
}
