package icm

import (
	"net/http"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/bytequeue"
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/credentials"
)

const (
	// congested is how much unsent output stops a connection's reading and its calls' credit.
	congested = 1 << 20
	// batchSize is how much output is worth a write before the event is over, while it is still in the cache.
	batchSize = 64 << 10
	// inputReadSize is the most that one read takes of a large input.
	inputReadSize = 256 << 10
	// readsPerTurn bounds the reads of one connection before others get a turn.
	readsPerTurn     = 4
	handshakeTimeout = 10 * time.Second
)

// callConn is a connection to the function port. It carries many calls at once,
// and their answers share a write.
type callConn struct {
	socket
	gate     *gate
	grant    *credentials.Grant
	caller   string // the name of its token
	preamble []byte // what precedes each of its calls on a link

	calls []*exchange // by the client's stream number
	open  int
	// The frame that is arriving has this many bytes to go, which are dropped if filling is nil.
	remaining int
	filling   *exchange
	unparsed  int // bytes that were read after the call that is being admitted
	// With tracing they are the trace of the next call instead. traced is memory for that call's preamble.
	tracing       bool
	trace, traced []byte

	told             protocol.CallServer
	heardAt, tookAt  tick // when the client last sent bytes, and last took any
	unflushed, owing bool
	full             bool // the socket did not take all of the last write
}

func (l *loop) adoptCaller(a accepted) {
	c := &callConn{socket: socket{loop: l, fd: a.fd, phase: greeting, readable: true}, heardAt: l.now}
	_, c.kernel = a.follow()
	if err := l.watchSocket(a.fd, c); err != nil {
		c.close()
	} else if a.refused {
		c.reject(protocol.Errorf(protocol.CodeUnavailable, "too many connections"))
	}
}

func (c *callConn) ready(happened events) {
	c.note(happened)
	c.flush()
	for reads := 0; c.phase != closed && c.readable && (c.out.Len() < congested || c.phase >= closing); reads++ {
		if reads == readsPerTurn {
			c.loop.resumeLater(c.fd)
			break
		}
		data, ok := c.receiveInto(c.room())
		switch {
		case !ok || c.atEOF:
			c.close()
		case c.phase < closing && len(data) > 0:
			c.take(data)
		}
	}
	if c.phase != closed {
		c.loop.deadlines[c.fd] = c.loop.now + 1
	}
}

// room is where the next read goes. The middle of a large input goes to where parse would copy it.
func (c *callConn) room() []byte {
	if c.filling == nil || c.remaining < readSize {
		return c.loop.received
	}
	return c.filling.request.Room(min(c.remaining, inputReadSize))
}

// take parses bytes where they were received, unless the start of a header or a handshake comes before them.
func (c *callConn) take(data []byte) {
	if c.phase == greeting || c.in.Len() > 0 {
		if c.in.Append(data); c.phase == greeting {
			c.greet()
		}
		if c.phase != serving {
			return
		}
		joined := c.in
		defer joined.Reset()
		data, c.in = joined.Bytes(), bytequeue.Queue{}
	}
	if c.heardAt = c.loop.now; c.loop.recorder != nil {
		c.loop.readClock()
	}
	c.in.Append(c.parse(data))
}

// parse returns the part of a header that is left over.
func (c *callConn) parse(data []byte) []byte {
	for c.phase == serving {
		if c.remaining == 0 {
			if len(data) < protocol.HeaderSize {
				return data
			}
			header, length := protocol.CutHeader(data)
			data, c.remaining = data[protocol.HeaderSize:], int(length)
			c.beginFrame(header)
		}
		n := min(c.remaining, len(data))
		if c.filling != nil {
			c.filling.request.Append(data[:n])
		} else if c.tracing {
			c.trace = append(c.trace, data[:n]...)
		}
		if data, c.remaining = data[n:], c.remaining-n; c.remaining > 0 {
			break
		}
		if x := c.filling; x != nil {
			c.filling, c.unparsed = nil, len(data)
			c.admit(x)
		}
	}
	return nil
}

func (c *callConn) beginFrame(header protocol.Header) {
	c.tracing = false
	switch x := c.lookup(header.Stream); header.Type {
	case protocol.TypeCallTrace:
		c.trace, c.tracing = c.trace[:0], c.remaining <= protocol.MaxTrace
	case protocol.TypeCall:
		if header.Stream == 0 || header.Stream > protocol.MaxCalls || x != nil || header.Flags != 0 {
			c.reject(protocol.Errorf(protocol.CodeInvalid, "a call needs a free stream from 1 to %d, and no flags", protocol.MaxCalls))
		} else {
			c.begin(header.Stream)
		}
	case protocol.TypeCallCancel:
		if x != nil {
			c.fail(x, &protocol.CallError{Reason: protocol.CallCancelled, MayHaveRun: x.sent > 0, Message: "the caller gave up"})
		}
	case protocol.TypeCallExpired:
		if x != nil && x.sent == 0 { // or else the worker has the deadline
			c.timeOut(x)
		}
	case protocol.TypeCallPing:
		c.queue(protocol.TypeCallPing, header.Stream, nil)
	}
}

func (c *callConn) lookup(stream uint32) *exchange {
	if int(stream) < len(c.calls) {
		return c.calls[stream]
	}
	return nil
}

func (c *callConn) queueHeader(kind protocol.Type, stream uint32, length int) {
	var header [protocol.HeaderSize]byte
	protocol.Header{Type: kind, Stream: stream}.Put(header[:], length)
	c.flushLater()
	c.out.Append(header[:])
}

func (c *callConn) queue(kind protocol.Type, stream uint32, payload []byte) {
	c.queueHeader(kind, stream, len(payload))
	c.out.Append(payload)
}

// queueGathered sends a full batch at once, and then does not copy the part that the socket takes.
func (c *callConn) queueGathered(data *gather) {
	if waiting := c.out.Len(); waiting+data.size >= batchSize && waiting < congested && !c.full && !data.full() {
		sent, _ := data.prepend(c.out.Bytes()).send(c.fd, 0) // the flush that follows meets any error again
		sent = max(sent, 0)
		c.full, c.tookAt = sent < data.size, c.loop.now
		c.out.Discard(min(sent, waiting))
		c.took(sent)
		data.appendTo(&c.out, max(sent, waiting))
	} else {
		data.appendTo(&c.out, 0)
	}
}

// flushLater has the output sent when the loop has handled its present event.
func (c *callConn) flushLater() {
	if c.out.Len() == 0 {
		c.tookAt = c.loop.now
		c.out.Grow(batchSize)
	}
	if !c.unflushed {
		c.unflushed, c.loop.unflushed = true, append(c.loop.unflushed, c)
	}
}

func (l *loop) flushCallers() {
	for i := 0; i < len(l.unflushed); i++ { // a flush may add to the list
		c := l.unflushed[i]
		l.unflushed[i], c.unflushed = nil, false
		paused := c.out.Len() >= congested
		if c.flush(); paused && c.readable && c.out.Len() < congested {
			l.resumeLater(c.fd)
		}
	}
	l.unflushed = l.unflushed[:0]
}

func (c *callConn) flush() {
	if c.phase == closed || c.out.Len() == 0 {
		return
	}
	sent, errno := c.loop.gathered.reset().add(c.out.Bytes()).send(c.fd, 0)
	if c.full = sent < c.out.Len(); errno != 0 {
		if errno != unix.EAGAIN {
			c.close()
		}
		return
	}
	c.out.Discard(sent)
	c.took(sent)
	c.tookAt = c.loop.now
	if c.owing && c.out.Len() < congested {
		c.owing = false
		c.eachCall((*exchange).pump)
	}
	if c.phase == closing && c.out.Len() == 0 {
		if c.phase = lingering; unix.Shutdown(c.fd, unix.SHUT_WR) != nil {
			c.close()
		}
	}
}

func (c *callConn) eachCall(act func(*exchange)) {
	for i := 0; c.open > 0 && i < len(c.calls); i++ {
		if x := c.calls[i]; x != nil {
			act(x)
		}
	}
}

// expire looks at the connection at every tick while it has work, and else when it will have been idle too long.
func (c *callConn) expire() {
	l := c.loop
	silent, idle := l.now-c.heardAt, ticks(l.icm.settings.IdleTimeout)
	c.eachCall(c.expireQueued)
	switch {
	case c.out.Len() > 0 && l.now-c.tookAt >= l.limits.timeouts[waitSend],
		c.phase == lingering && l.now-c.tookAt >= l.limits.timeouts[waitLinger],
		c.phase == greeting && silent >= ticks(handshakeTimeout):
		c.close()
		return
	case c.phase != serving || c.out.Len() >= congested: // nothing is being read
	case c.remaining > 0 && silent >= l.limits.timeouts[waitBody], silent >= idle:
		l.count(counters.TimedOut, 1)
		c.eachCall(func(x *exchange) {
			c.fail(x, &protocol.CallError{Reason: protocol.CallLost, MayHaveRun: x.sent > 0, Message: "the caller was silent for too long"})
		})
		c.sayGoodbyeIfIdle()
	case c.open == 0 && c.out.Len() == 0 && c.remaining == 0:
		l.deadlines[c.fd] = c.heardAt + idle
		return
	}
	l.deadlines[c.fd] = l.now + 1
}

// followSystem tells the client what has changed, or ends a connection whose token is no longer good.
func (c *callConn) followSystem() {
	m := c.loop.icm
	system := m.system.Load()
	now := protocol.CallServer{System: system.System, Instance: system.Instance, State: c.loop.callState(), IdleTimeout: time.Duration(m.settings.IdleTimeout)}
	switch {
	case c.phase != serving:
	case !system.Keys.Allows(c.grant):
		c.reject(protocol.Errorf(protocol.CodeUnauthorized, "the token is no longer valid"))
	case now != c.told:
		c.told = now
		c.queue(protocol.TypeCallServer, 0, now.Append(nil))
	}
	if c.loop.vacant() {
		c.refuseQueued(noWorkerText)
	}
}

func (c *callConn) refuseQueued(reason string) {
	c.eachCall(func(x *exchange) {
		if x.queued {
			c.refuse(x, http.StatusServiceUnavailable, reason)
		}
	})
}

// sayGoodbyeIfIdle closes so that the client knows that calls on their way did not run.
func (c *callConn) sayGoodbyeIfIdle() {
	if c.phase == greeting {
		c.reject(protocol.Errorf(protocol.CodeUnavailable, stoppingText))
	} else if c.phase == serving && c.open == 0 {
		c.queue(protocol.TypeCallGoodbye, 0, nil)
		c.wrapUp()
	}
}

func (c *callConn) reject(reason *protocol.Error) {
	c.flushLater()
	c.out.Append((&protocol.Reply{Type: protocol.TypeFatal, Err: reason}).Append(nil))
	c.wrapUp()
}

// wrapUp leaves only the output to be sent.
func (c *callConn) wrapUp() {
	c.closeGate()
	c.eachCall((*exchange).abandon)
	c.in.Reset()
	c.phase, c.loop.deadlines[c.fd] = closing, c.loop.now+1
}

func (c *callConn) close() {
	if c.phase != closed {
		c.wrapUp()
		c.release()
	}
}
