package icm

import (
	"golang.org/x/sys/unix"
)

// stepsPerTurn bounds the reads and requests of one connection before others get a turn.
const stepsPerTurn = 32

// conn is an HTTP client's connection. It serves one request at a time, and reads
// only what it has a use for, so a pipeline waits in the kernel.
type conn struct {
	socket
	exchange *exchange
	searched int // bytes of in known not to hold the end of a head

	remote, local, proxyTLVs []byte
	proxy                    *Ends // nil unless a PROXY header has replaced remote and local

	used     bool // a request has been read
	quitting bool // the client has said all it will, so closing cannot cause a reset

	headBegan      tick // when the first of several pieces of a head came
	idleTimeout    tick // that of the last request's application, if it is tighter than the loop's
	wait           wait
	progressed     bool // the running timeout is to start again
	unacknowledged int
}

func (c *conn) ready(happened events) {
	c.note(happened)
	if c.out.Len() > 0 {
		c.flush()
	}
	c.advance()
}

// advance does whatever the connection's state allows, then starts the timeout
// for what it has to wait for.
func (c *conn) advance() {
	for steps := 0; c.phase != closed && c.step(); steps++ {
		if steps >= stepsPerTurn && c.phase != closed && c.exchange == nil {
			c.loop.resumeLater(c.fd)
			break
		}
	}
	if c.phase != closed {
		c.retime()
	}
}

// step reports whether another step may get further.
func (c *conn) step() bool {
	switch {
	case c.exchange != nil:
		if c.hangUpHint && c.checkHangUp() {
			return true
		}
		c.exchange.pump()
		return c.exchange == nil
	case c.out.Len() > 0:
		// A client that sends all before it reads would otherwise never read our refusal.
		return c.phase == closing && c.discardInput()
	case c.phase == closing:
		c.finish()
		return true
	case c.phase == lingering:
		more := c.discardInput()
		if c.atEOF {
			c.close()
		}
		return more
	case c.in.Len() > 0 && c.parse():
		return true
	case c.fill():
		return true
	case c.atEOF:
		c.close()
	}
	return false
}

// checkHangUp reports whether a hang-up has ended the exchange.
func (c *conn) checkHangUp() bool {
	events := hangUps(c.fd)
	c.peerClosed = events != 0
	c.hangUpHint = c.peerClosed
	// A Unix socket's peer may close with its body still unread, and then the handler gets it.
	if x := c.exchange; events&unix.POLLERR != 0 || events&unix.POLLHUP != 0 && x.upload.ended && x.requestSent() {
		c.close()
	} else if c.peerClosed && x.queued {
		x.dropUnserved()
	}
	return c.exchange == nil
}

// fill reads once and reports whether that gave any bytes.
func (c *conn) fill() bool {
	data := c.read()
	c.in.Append(data)
	return len(data) > 0
}

func (c *conn) discardInput() bool {
	c.in.Reset()
	return len(c.read()) > 0
}

func (c *conn) read() []byte {
	if !c.readable {
		return nil
	}
	data, ok := c.receive()
	if !ok {
		c.close()
	}
	return data
}

// write sends what the socket takes and keeps the rest.
func (c *conn) write(g *gather) {
	sent := 0
	if c.out.Len() == 0 && g.size > 0 {
		if sent = c.send(g); sent == g.size || c.phase == closed {
			return
		}
	}
	g.appendTo(&c.out, sent)
}

func (c *conn) flush() {
	if sent := c.send(c.loop.gathered.reset().add(c.out.Bytes())); sent > 0 {
		c.out.Discard(sent)
		c.took(sent)
	}
}

func (c *conn) send(g *gather) int {
	var flags uintptr
	if c.phase == closing {
		flags = unix.MSG_MORE // the FIN that follows shares the last packet
	}
	n, errno := g.send(c.fd, flags)
	if errno == 0 {
		c.progressed = true
		return n
	}
	if errno != unix.EAGAIN {
		c.close()
	}
	return 0
}

// finish ends a connection whose output is all with the kernel. Closing a
// socket that has or gets input resets it and destroys that output, so unless
// the client is known to be silent, it is left to close first.
func (c *conn) finish() {
	if c.atEOF || c.quitting && c.in.Len() == 0 && !c.readable {
		c.close()
		return
	}
	c.phase = lingering
	if unix.Shutdown(c.fd, unix.SHUT_WR) != nil {
		c.close()
	}
}

func (c *conn) closeIfIdle() {
	if c.wait != waitIdle && c.wait != waitHeader {
		return
	}
	c.readable = true
	if c.advance(); c.exchange == nil && c.out.Len() == 0 && c.phase < closing && (c.in.Len() == 0 || c.loop.icm.refusing.Load()) {
		c.close()
	}
}

// reset closes so that the client cannot take a cut reply for a whole one.
func (c *conn) reset() {
	_ = unix.SetsockoptLinger(c.fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	c.close()
}

// close may be called at any depth: the conn is not used again before the next accept.
func (c *conn) close() {
	if c.phase == closed {
		return
	}
	if c.phase = closed; c.exchange != nil {
		c.exchange.abandon()
	}
	c.proxyTLVs = nil
	c.release()
	c.loop.spareConns.put(c)
}
