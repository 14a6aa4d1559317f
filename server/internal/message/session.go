package message

import (
	"github.com/panjf2000/gnet/v2/pkg/pool/byteslice"

	"github.com/weft/weft/protocol"
)

// chunk is a frame on its way to any number of receivers, who share its body.
type chunk struct {
	frame  protocol.MessageFrame
	buffer []byte // from the pool, if the body lies there
	cost   int
	size   int
	users  int
}

// hold returns a chunk that the caller must release.
func (h *hub) hold(frame protocol.MessageFrame, buffer []byte) *chunk {
	c := &chunk{frame: frame, buffer: buffer, users: 1, size: chunkOverhead + frame.Trace.Size() + max(cap(buffer), len(frame.Body))}
	h.held += c.size
	return c
}

func (h *hub) release(c *chunk) {
	if c.users--; c.users == 0 {
		h.held -= c.size
		byteslice.Put(c.buffer)
	}
}

// output is what waits for a socket: heads and small frames in bytes, with large bodies between them.
type output struct {
	bytes  []byte
	bodies []body
	size   int
}

type body struct {
	after int // so many of output.bytes
	chunk *chunk
}

// pieces appends the output to into, in order.
func (o *output) pieces(into [][]byte) [][]byte {
	start := 0
	for _, b := range o.bodies {
		into, start = append(into, o.bytes[start:b.after], b.chunk.frame.Body), b.after
	}
	if start < len(o.bytes) {
		into = append(into, o.bytes[start:])
	}
	return into
}

// session is the hub's side of one connection.
type session struct {
	Peer
	wake   func() // there is output; it must not block
	hangUp func()
	closed bool
	sender protocol.Sender

	out     output
	queued  int             // out, and what is being written
	blocked []*subscription // by queued

	streams map[uint32]*subscription
	asks    map[uint32]*ask // that it has made
	asked   int             // the bytes of their data
	legs    map[uint64]*leg // that it is to answer

	owed    int // the cost of sends that it has had no credit for
	pacedBy map[*subscription]struct{}
}

// open replaces the lease's earlier session, whose unread frames must not follow this one's.
func (h *hub) open(peer Peer, wake, hangUp func()) *session {
	if earlier := h.sessions[peer.Lease]; earlier != nil {
		h.close(earlier)
	}
	s := &session{Peer: peer, wake: wake, hangUp: hangUp, sender: protocol.Sender{Token: peer.Token},
		streams: map[uint32]*subscription{}, asks: map[uint32]*ask{}, legs: map[uint64]*leg{}, pacedBy: map[*subscription]struct{}{}}
	h.sessions[peer.Lease] = s
	return s
}

// close ends a connection. Its members stay until their lease ends.
func (h *hub) close(s *session) {
	if s.closed {
		return
	}
	s.closed = true
	s.hangUp()
	delete(h.sessions, s.Lease)
	delete(h.paced, s)
	for _, a := range s.asks {
		h.cancel(a)
	}
	for _, sub := range s.streams {
		h.unsubscribe(sub)
	}
	for _, l := range s.legs {
		h.failLeg(l, protocol.MaybeRun(protocol.CallLost, "the connection to %s was lost", l.receiver()))
	}
	s.blocked = nil
	h.written(s, &s.out)
}

// send queues a frame. shared, if not nil, holds its body.
func (s *session) send(f *protocol.MessageFrame, shared *chunk) {
	if s.closed {
		return
	}
	if s.queued > closeAbove {
		s.hangUp()
		return
	}
	o, before := &s.out, len(s.out.bytes)
	if o.size == 0 {
		s.wake()
	}
	if !s.Traces {
		f.Trace = protocol.Trace{} // each receiver gets its own copy of a frame
	}
	o.bytes = f.AppendHead(o.bytes)
	size := len(o.bytes) - before + len(f.Body)
	if shared == nil || len(f.Body) < copyBelow {
		o.bytes = append(o.bytes, f.Body...)
	} else {
		shared.users++
		o.bodies = append(o.bodies, body{len(o.bytes), shared})
	}
	o.size += size
	s.queued += size
}

func (s *session) tell(kind protocol.Type, stream uint32, count int) {
	s.send(&protocol.MessageFrame{Type: kind, Stream: stream, Count: count}, nil)
}

// written empties output that the caller took from the session, and makes more.
func (h *hub) written(s *session, o *output) {
	const largestKept = 256 << 10
	for _, b := range o.bodies {
		h.release(b.chunk)
	}
	clear(o.bodies)
	s.queued -= o.size
	if *o = (output{bytes: o.bytes[:0], bodies: o.bodies[:0]}); cap(o.bytes) > largestKept {
		o.bytes = nil
	}
	if len(s.blocked) == 0 {
		return
	}
	for len(s.blocked) > 0 && s.queued < pumpBelow {
		sub := s.blocked[0]
		s.blocked, sub.blocked = s.blocked[1:], false
		h.pump(sub)
	}
	h.creditPaced()
}
