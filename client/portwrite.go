package client

import (
	"bytes"
	"runtime"
	"slices"
	"sync"

	"github.com/weft/weft/protocol"
)

const (
	// maxCopiedInput is the largest input that is copied when its call is queued.
	maxCopiedInput = 32 << 10
	// maxOwnWrite is the most that a lone caller writes itself: an idle socket takes it without blocking.
	maxOwnWrite = 8 << 10
	// portWriteSize is the size of the writes that a long transfer is cut into, so that it shows its progress.
	portWriteSize = 256 << 10
)

// portOutput is what a connection has yet to write: first pieces, then out.
type portOutput struct {
	pieces     []outputPiece
	out, spare []byte

	queued, written uint64 // bytes, since the handshake
	batch           int    // calls queued since the last write began
	share           int    // half the calls that were in flight when answers last came
	gathering       bool   // a goroutine is about to write
	writing, broken bool
	wrote           sync.Cond
}

type outputPiece struct {
	data   []byte
	lender *portCall // whose input data is part of, if any
}

func (o *portOutput) unwritten() uint64 { return o.queued - o.written }

func (c *portConn) queueCall(call *portCall, head *protocol.CallHead[string], input []byte) {
	before := len(c.out)
	c.out = protocol.AppendCall(c.out, call.stream, head, len(input))
	c.queued += uint64(len(c.out) - before + len(input))
	if call.end, call.lent = c.queued, len(input) > maxCopiedInput; call.lent {
		c.pieces, c.out = append(c.pieces, outputPiece{data: c.out}, outputPiece{input, call}), nil
	} else {
		c.out = append(c.out, input...)
	}
	switch c.batch++; {
	case c.writing:
	case c.calls == 1 && c.unwritten() <= maxOwnWrite:
		if c.writeOnce(); c.unwritten() > 0 {
			c.writeSoon()
		}
	case c.batch == c.share:
		// Many callers go in two halves, so that the server works on one while this process works on the other.
		go c.writeAll()
	default:
		c.writeSoon()
	}
}

// queueSignal sends an empty frame.
func (c *portConn) queueSignal(kind protocol.Type, stream uint32) {
	c.out = protocol.AppendFrame(c.out, protocol.Header{Type: kind, Stream: stream}, nil)
	c.queued += protocol.HeaderSize
	c.writeSoon()
}

// returnInput copies what is still unwritten of a call's input, since its caller is leaving.
func (c *portConn) returnInput(call *portCall) {
	if !call.lent {
		return
	}
	for i, piece := range c.pieces {
		if piece.lender == call {
			c.pieces[i] = outputPiece{data: bytes.Clone(piece.data)}
		}
	}
}

func (c *portConn) writeSoon() {
	if !c.gathering {
		c.gathering = true
		go c.gather()
	}
}

// gather lets the callers that can run add their calls, so that they share a system call.
func (c *portConn) gather() {
	c.pool.mutex.Lock()
	for seen := uint64(0); c.batch > 0 && c.queued != seen && c.unwritten() < portWriteSize; {
		seen = c.queued // unlike batch, it does not start again with each write
		c.pool.mutex.Unlock()
		runtime.Gosched()
		c.pool.mutex.Lock()
	}
	c.gathering = false
	c.pool.mutex.Unlock()
	c.writeAll()
}

func (c *portConn) writeAll() {
	c.pool.mutex.Lock()
	defer c.pool.mutex.Unlock()
	for !c.writing && !c.broken && c.unwritten() > 0 {
		c.writeOnce()
	}
}

// nextWrite takes the bytes to write next out of the queue.
func (o *portOutput) nextWrite() (data []byte) {
	data, o.spare = o.spare, nil
	if len(o.pieces) == 0 && len(o.out) > 2*portWriteSize {
		o.pieces, o.out = append(o.pieces, outputPiece{data: o.out}), nil
	}
	if len(o.pieces) == 0 {
		data, o.out = o.out, data
	}
	for len(o.pieces) > 0 && len(data) < portWriteSize {
		rest := &o.pieces[0].data
		taken := min(len(*rest), portWriteSize-len(data))
		if data, *rest = append(data, (*rest)[:taken]...), (*rest)[taken:]; len(*rest) == 0 {
			o.pieces = slices.Delete(o.pieces, 0, 1)
		}
	}
	return data
}

// writeOnce releases the mutex while it writes.
func (c *portConn) writeOnce() {
	data, full := c.nextWrite(), c.unwritten() >= maxPortBacklog
	c.batch, c.writing = 0, true
	c.pool.mutex.Unlock()
	checks := c.checks.Load()
	n, err := c.stream.Write(data)
	if err == nil && c.checks.Load() != checks {
		c.heard.Store(true) // it had to wait, so the peer has taken bytes; a ping would be stuck behind them
	}
	c.pool.mutex.Lock()
	c.written += uint64(n)
	c.spare, c.writing = data[:0], false
	if err != nil {
		// The reader goes on: a goodbye may be waiting for it.
		c.broken = true
		c.retire()
	}
	if c.broken {
		c.wrote.Broadcast()
	} else if full {
		c.pool.notify()
	}
}

// stopWriting returns when written is final. The socket is closed already.
func (c *portConn) stopWriting() {
	for c.broken = true; c.writing; {
		c.wrote.Wait()
	}
	c.pieces, c.out, c.spare = nil, nil, nil
}
