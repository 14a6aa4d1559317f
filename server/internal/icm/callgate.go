package icm

import (
	"errors"
	"io"
	"iter"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/credentials"
)

// maxGates bounds a loop's handshakes in progress, each of which takes some 24 KiB.
const maxGates = 1024

// gate runs a function port's handshake. That is written for a blocking
// connection, so it is a coroutine that pauses whenever input runs out.
type gate struct {
	conn   *callConn
	pause  func(struct{}) bool
	resume func() (struct{}, bool)
	stop   func()

	grant *credentials.Grant
	err   error
}

func newGate(c *callConn) *gate {
	g := &gate{conn: c}
	g.resume, g.stop = iter.Pull(func(pause func(struct{}) bool) {
		g.pause = pause
		g.grant, g.err = c.loop.icm.system.Load().Keys.Admit(protocol.NewReader(g), g)
	})
	c.loop.gates++
	return g
}

// Read gives one byte at a time, so that what follows the handshake stays in the connection.
func (g *gate) Read(p []byte) (int, error) {
	in := &g.conn.in
	for in.Len() == 0 {
		if !g.pause(struct{}{}) {
			return 0, io.EOF
		}
	}
	p[0] = in.Bytes()[0]
	in.Discard(1)
	return 1, nil
}

func (g *gate) Write(p []byte) (int, error) {
	g.conn.out.Append(p)
	g.conn.flushLater()
	return len(p), nil
}

func (c *callConn) greet() {
	if c.gate == nil {
		if c.loop.gates == maxGates {
			c.reject(protocol.Errorf(protocol.CodeUnavailable, "too many handshakes at once"))
			return
		}
		c.gate = newGate(c)
	}
	g := c.gate
	if _, paused := g.resume(); paused {
		return
	}
	c.closeGate()
	if refusal, ok := errors.AsType[*protocol.Error](g.err); ok {
		c.reject(refusal)
	} else if g.err != nil {
		c.reject(protocol.Errorf(protocol.CodeInvalid, "malformed handshake: %v", g.err))
	} else {
		c.phase, c.grant, c.caller = serving, g.grant, g.grant.Identity()
		c.preamble = protocol.AppendLinkCall(nil, c.caller)
		c.followSystem()
	}
}

func (c *callConn) closeGate() {
	if c.gate != nil {
		c.gate.stop()
		c.gate = nil
		c.loop.gates--
	}
}
