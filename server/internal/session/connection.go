package session

import (
	"net"
	"sync"

	"github.com/weft/weft/internal/framepipe"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/session/keeper"
)

// maxUnread is how much output a worker may leave unread before it is dropped.
const maxUnread = 256 << 20

type connection struct {
	keeper.Peer
	service *Service
	socket  net.Conn
	pipe    *framepipe.Pipe
}

// ServeConnection serves a connection whose opening has been checked, until it ends. stream is socket, or TLS over it.
func (s *Service) ServeConnection(socket, stream net.Conn, opening protocol.SessionOpening) error {
	c := &connection{service: s, socket: socket, pipe: framepipe.New()}
	c.Peer = keeper.Peer{App: opening.App, Lease: opening.Lease, Send: func(reply *protocol.SessionReply) { c.send(reply) }}
	c.enter()
	var writing sync.WaitGroup
	defer writing.Wait()
	defer c.leave()
	c.signal(protocol.TypeOpenSessions)
	writing.Go(func() {
		if c.pipe.Run(stream) != nil {
			socket.Close()
		}
	})
	reader := protocol.NewReader(stream)
	reader.AllowDaemonFrames()
	for {
		frame, err := reader.Read()
		if err == nil {
			err = c.handle(frame)
		}
		if err != nil {
			return err
		}
		if !reader.HasFrame() { // those that came together share a transaction
			s.signal()
		}
	}
}

// enter replaces the lease's earlier connection, whose unread frames then count for nothing.
func (c *connection) enter() {
	s := c.service
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.peers[c.Lease].hangUp()
	s.peers[c.Lease] = c
	s.know(c.App)
}

func (c *connection) leave() {
	c.pipe.Close()
	c.service.mutex.Lock()
	defer c.service.mutex.Unlock()
	if c.service.peers[c.Lease] == c {
		c.hangUp()
	}
}

// hangUp needs the service's mutex.
func (c *connection) hangUp() {
	if c != nil {
		s := c.service
		delete(s.peers, c.Lease)
		s.later(func() { s.keeper.Disconnect(&c.Peer) })
		c.socket.Close()
	}
}

func (c *connection) signal(kind protocol.Type) {
	c.send(framepipe.Raw(protocol.AppendFrame(nil, protocol.Header{Type: kind}, nil)))
}

func (c *connection) send(frame framepipe.Frame) {
	if c.pipe.Send(frame) > maxUnread {
		c.socket.Close()
	}
}

func (c *connection) handle(frame protocol.Frame) error {
	switch {
	case frame.Type == protocol.TypeSessionPing:
		c.signal(frame.Type)
		return nil
	case !frame.Type.Known():
		return nil
	case frame.Type != protocol.TypeSessionRequest:
		return protocol.Errorf(protocol.CodeInvalid, "a connection for sessions cannot carry a frame of type %#02x", uint8(frame.Type))
	}
	e := event{peer: &c.Peer}
	if err := e.request.Decode(frame.Payload); err != nil {
		return protocol.Errorf(protocol.CodeInvalid, "malformed request about a session: %v", err)
	}
	s := c.service
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for s.weight > maxQueued && !s.closed {
		s.signal()
		s.room.Wait()
	}
	if s.closed {
		return errStopped
	}
	s.queue, s.weight = append(s.queue, e), s.weight+requestWeight+len(frame.Payload)
	if e.request.Seq != 0 {
		s.gathering.Arrive()
	}
	return nil
}
