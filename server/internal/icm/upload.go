package icm

import (
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/http1"
)

// upload is the part of a request's body that follows the head's frame.
type upload struct {
	body    http1.Body
	credit  int  // bytes that the worker has asked for
	starved bool // the worker has asked, and the client has sent nothing
	ended   bool // the worker has all that there will be
}

// sendBody moves body bytes from the socket to the ring as far as credit allows.
func (x *exchange) sendBody() bool {
	u, c := &x.upload, x.conn
	u.starved = false
	for x.conn != nil && !u.ended && !x.hijacking {
		if u.body.Done() {
			u.ended = x.send(protocol.TypeHTTPBodyEnd, 0, u.body.Trailers)
			return u.ended
		}
		if u.credit == 0 {
			return true
		}
		buffered := c.in.Len()
		if buffered > 0 && !x.sendBufferedBody() {
			return false
		}
		switch {
		case c.in.Len() < buffered:
		case c.fill():
			c.kernel.ReadEarly() // the next request may have come with the body
			c.progressed = true
		case c.phase == closed:
			return false
		case c.atEOF:
			u.ended = x.send(protocol.TypeHTTPBodyEnd, protocol.FlagTruncated, nil)
			return u.ended
		default:
			u.starved = true
			return true
		}
	}
	return true
}

// sendBufferedBody packs the data of as many chunks as fit into one frame.
func (x *exchange) sendBufferedBody() bool {
	u, c := &x.upload, x.conn
	limit := min(u.credit, c.in.Len(), protocol.MaxHTTPPayload)
	room, ok := x.link.reserve(x, limit)
	if !ok {
		return false
	}
	size := 0
	for {
		data, consumed, err := u.body.Next(c.in.Bytes(), limit-size)
		if err != nil {
			c.fail(err.Status, err.Reason)
			return false
		}
		if consumed == 0 {
			break
		}
		size += copy(room[protocol.HeaderSize+size:], data)
		c.in.Discard(consumed)
	}
	if size > 0 {
		u.credit -= size
		x.link.commit(room, protocol.Header{Type: protocol.TypeHTTPBody, Stream: x.stream}, size)
	}
	return true
}
