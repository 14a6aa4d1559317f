package message

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/panjf2000/gnet/v2/pkg/pool/byteslice"

	"github.com/weft/weft/protocol"
)

const (
	readBuffer   = 16 << 10
	writeTimeout = 30 * time.Second // a client that reads nothing for this long is dropped
	writeAtOnce  = 1 << 20          // under one deadline
)

// connection has one goroutine that reads and one that writes. Neither waits for another client.
type connection struct {
	server  *Server
	stream  net.Conn
	session *session
	wake    chan struct{}
	life    context.Context
	running sync.WaitGroup
	calls   map[uint32]context.CancelFunc // to central services; under the server's mutex
}

// ServeConnection answers a TypeOpenMessages and serves the connection until it ends. stream
// is socket, or TLS over it. If the error is a *protocol.Error, the caller sends it as fatal.
func (s *Server) ServeConnection(socket, stream net.Conn, peer Peer) error {
	life, end := context.WithCancel(s.life)
	defer end()
	c := &connection{server: s, stream: stream, wake: make(chan struct{}, 1), life: life, calls: map[uint32]context.CancelFunc{}}
	s.with(func(h *hub) {
		if s.options.Lives(peer.Lease) {
			// A deadline in the past stops both goroutines without waiting for them, as closing would.
			c.session = h.open(peer, func() { signal(c.wake) }, func() { end(); _ = socket.SetDeadline(time.Unix(1, 0)) })
			c.session.send(&protocol.MessageFrame{Type: protocol.TypeOpened, Name: s.options.System, Traces: peer.Traces}, nil)
		}
	})
	if c.session == nil {
		return protocol.Errorf(protocol.CodeLeaseEnded, "the lease has ended")
	}
	c.running.Go(c.write)
	err := c.read()
	s.with(func(h *hub) { h.close(c.session) })
	c.running.Wait()
	return err
}

func (c *connection) read() error {
	reader := bufio.NewReaderSize(c.stream, readBuffer)
	var f protocol.MessageFrame
	for {
		header, length, err := protocol.ReadMessageHeader(reader)
		if _, tooLarge := errors.AsType[*protocol.FrameTooLargeError](err); tooLarge {
			return malformed(err)
		} else if err != nil {
			return err
		}
		buffer := byteslice.Get(length)
		if _, err := io.ReadFull(reader, buffer); err != nil {
			return err
		}
		if !header.Type.Known() {
			byteslice.Put(buffer)
			continue
		}
		if err = f.Decode(protocol.Frame{Header: header, Payload: buffer}); err == nil {
			c.server.with(func(h *hub) { err = c.handle(h, &f, buffer) })
		}
		if err != nil {
			return malformed(err)
		}
	}
}

func malformed(err error) error {
	return protocol.Errorf(protocol.CodeInvalid, "malformed frame: %v", err)
}

func (c *connection) handle(h *hub, f *protocol.MessageFrame, buffer []byte) error {
	switch {
	case f.Type == protocol.TypeAsk && f.To.Kind == protocol.ToCentral && !c.session.closed:
		c.callCentral(f)
		byteslice.Put(buffer)
		return nil
	case f.Type == protocol.TypeCancelAsk && c.calls[f.Stream] != nil:
		c.calls[f.Stream]()
	}
	return h.handle(c.session, f, buffer)
}

func (c *connection) write() {
	var taken output
	var pieces [][]byte
	for {
		select {
		case <-c.wake:
		case <-c.life.Done():
			return
		}
		c.server.mutex.Lock()
		taken, c.session.out = c.session.out, taken
		c.server.mutex.Unlock()
		pieces = taken.pieces(pieces[:0])
		err := c.writePieces(pieces)
		clear(pieces)
		c.server.with(func(h *hub) {
			if h.written(c.session, &taken); err != nil {
				h.close(c.session)
			}
		})
	}
}

func (c *connection) writePieces(pieces [][]byte) error {
	for len(pieces) > 0 {
		count := 0
		for size := 0; count < len(pieces) && size < writeAtOnce; count++ {
			size += len(pieces[count])
		}
		// Hanging up ends life first, so this deadline cannot undo it unseen.
		if err := errors.Join(c.stream.SetWriteDeadline(time.Now().Add(writeTimeout)), c.life.Err()); err != nil {
			return err
		}
		vector := net.Buffers(pieces[:count])
		if _, err := vector.WriteTo(c.stream); err != nil {
			return err
		}
		pieces = pieces[count:]
	}
	return nil
}
