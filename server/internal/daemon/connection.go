package daemon

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/weft/weft/internal/rawsocket"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/daemon/dispatch"
	"github.com/weft/weft/server/internal/daemon/ledger"
)

// Peer is who is behind a connection.
type Peer struct {
	protocol.DaemonOpening
	Who    protocol.Identity
	Caller Caller
	// Exited reports whether its controller has seen its process end.
	Exited func() bool
}

// connection serves a client or a worker.
type connection struct {
	Peer
	service *Service
	socket  net.Conn
	output  *output
	sealed  []byte // belongs to Run

	// followsFrame says that a frame came with the one before, and needs no new look at the clock. It belongs to the reader.
	followsFrame bool

	// The service's mutex guards these.
	held   []byte
	syncs  int  // to be answered
	listed bool // among the outlets with output held back
	closed bool
}

// ServeConnection serves a connection that has sent its opening, until it ends. stream carries the bytes of socket, as they are or in TLS.
func (s *Service) ServeConnection(socket, stream net.Conn, peer Peer) error {
	_, secured := stream.(*tls.Conn)
	if stream == socket {
		stream = rawsocket.Wrap(socket, nil)
	}
	c := &connection{Peer: peer, service: s, socket: socket, output: newOutput(socket, stream, !secured)}
	if err := c.enter(); err != nil {
		return err
	}
	defer c.leave()
	var writing sync.WaitGroup
	defer writing.Wait()
	defer func() { _ = socket.SetWriteDeadline(time.Now().Add(time.Second)) }() // it fails only if it is closed
	defer c.output.pipe.Close()
	c.signal(protocol.TypeOpenDaemons)
	writing.Go(c.output.run)
	reader := protocol.NewReader(stream)
	reader.AllowDaemonFrames()
	for {
		frame, err := reader.Read()
		if _, tooLarge := errors.AsType[*protocol.FrameTooLargeError](err); err != nil && !tooLarge {
			return err
		} else if err == nil {
			err = c.handle(frame)
		}
		if err != nil {
			return protocol.Errorf(protocol.CodeInvalid, "%v", err)
		}
		if c.followsFrame = reader.HasFrame(); !c.followsFrame { // those that came together share a batch
			s.signal()
		}
	}
}

// enter replaces the lease's earlier connection, whose unread frames must not follow this one's.
func (c *connection) enter() error {
	s := c.service
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err := s.awaitLedger(); err != nil {
		return protocol.Errorf(protocol.CodeUnavailable, "%v", errStandingStill(err))
	}
	if !s.options.Locks.Lives(c.Lease) {
		return protocol.Errorf(protocol.CodeLeaseEnded, "the lease has ended")
	}
	s.peers[c.DaemonOpening].hangUp()
	s.peers[c.DaemonOpening] = c
	return nil
}

func (c *connection) leave() {
	c.service.mutex.Lock()
	defer c.service.mutex.Unlock()
	c.detach()
	c.service.signal()
}

func (c *connection) detach() {
	if !c.closed {
		c.closed = true
		delete(c.service.peers, c.DaemonOpening)
		c.service.dispatcher.Disconnect(c.Lease, c)
	}
}

// hangUp needs the service's mutex.
func (c *connection) hangUp() {
	if c != nil {
		c.detach()
		c.socket.Close()
	}
}

func (c *connection) signal(kind protocol.Type) {
	c.output.send(protocol.AppendDaemonSignal(nil, kind), false)
}

func (c *connection) handle(frame protocol.Frame) error {
	switch kind := frame.Type; {
	case kind == protocol.TypeDaemonPing:
		c.signal(kind)
		return nil
	case kind == protocol.TypeDaemonRequest && !c.Hosts:
		return c.request(frame.Payload)
	case kind == protocol.TypeDaemonResult && c.Hosts:
		var result protocol.DaemonResult
		if err := result.Decode(frame.Payload); err != nil {
			return err
		}
		return c.decide(func(x *dispatch.Dispatcher) error { return x.Result(c, &result) })
	case kind == protocol.TypeDaemonHost && c.Hosts:
		var self protocol.DaemonHost
		if err := self.Decode(frame.Payload); err != nil {
			return err
		}
		self.App = cmp.Or(c.Caller.App, self.App)
		return c.decide(func(x *dispatch.Dispatcher) error { return x.Describe(c.Lease, c, c.Who, self) })
	case kind == protocol.TypeDaemonSync:
		return c.decide(func(*dispatch.Dispatcher) error {
			c.syncs++
			c.hold(c.held)
			return nil
		})
	case !kind.Known():
		return nil
	default:
		return fmt.Errorf("this connection cannot carry a frame of type %#02x", uint8(kind))
	}
}

func (c *connection) decide(use func(*dispatch.Dispatcher) error) error {
	s := c.service
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.awaitRoom(); c.closed {
		return nil
	}
	if !c.followsFrame {
		s.dispatcher.Now = now()
	}
	return use(s.dispatcher)
}

func (c *connection) request(payload []byte) error {
	r := dispatch.Request{Caller: &c.Caller, Memory: dispatch.ByLease}
	if err := r.Decode(payload); err != nil {
		return err
	}
	r.Asker = dispatch.Asker{To: c, Slot: r.Slot, Seq: r.Seq}
	r.Ticket = ledger.Ticket{Sender: ledger.SenderID(c.Lease), Slot: r.Slot, Seq: r.Seq}
	prepare(&r)
	return c.decide(func(*dispatch.Dispatcher) error {
		if refusal := c.service.request(&r); refusal != nil {
			reply := protocol.DaemonReply{Slot: r.Slot, Seq: r.Seq, DaemonOutcome: protocol.DaemonOutcome{Err: refusal}}
			c.output.send(reply.Append(nil), false)
		}
		return nil
	})
}

// prepare does the work on a request that needs no mutex.
func prepare(r *dispatch.Request) {
	if r.Key != "" {
		content := r.DaemonRequest
		content.Slot, content.Seq = 0, 0
		name, digest := sha256.Sum256([]byte(r.Caller.Token+" "+r.Key)), sha256.Sum256(content.Append(nil))
		r.Memory, r.Ticket = dispatch.ByKey, ledger.Ticket{Sender: ledger.SenderID(name[:]), Seq: binary.LittleEndian.Uint64(digest[:]) | 1}
	}
	r.Inspect()
}

// Reply holds a reply back.
func (c *connection) Reply(reply protocol.DaemonReply) {
	if !c.closed {
		c.service.gathering.Answer()
		c.hold(reply.Append(c.held))
	}
}

// Event holds an event back.
func (c *connection) Event(event *protocol.DaemonEvent) { c.hold(event.Append(c.held)) }

// hold takes the output that is held back, after a frame has been appended to it.
func (c *connection) hold(held []byte) {
	s := c.service
	if !c.listed {
		c.listed, s.heldBack = true, append(s.heldBack, c)
	}
	s.heldBytes, c.held = s.heldBytes+len(held)-len(c.held), held
}

func (c *connection) seal() {
	for ; c.syncs > 0; c.syncs-- { // after the events of this batch
		c.held = protocol.AppendDaemonSignal(c.held, protocol.TypeDaemonSync)
	}
	c.sealed, c.held, c.listed = c.held, c.sealed, false
}

func (c *connection) release(atOnce bool) {
	c.output.send(c.sealed, atOnce)
	c.sealed = reusable(c.sealed)
}
