package central

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/rawsocket"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/enqueue"
	"github.com/weft/weft/server/internal/kernelwatch"
)

const (
	handshakeTimeout = 10 * time.Second
	writeTimeout     = 30 * time.Second // a client that reads nothing for this long is dropped
	flushAbove       = 64 << 10         // replies held back while more requests are at hand
	maxUndelivered   = 16 << 20         // answers to waiters, and events, that a client has not read
	maxListings      = 256
)

// connection serves one client. One goroutine reads requests, runs all that
// have arrived, commits once and writes their replies. A second writes what
// other goroutines deliver, so that none of them waits for this client.
type connection struct {
	server *Server
	socket net.Conn // closing it ends the connection
	stream net.Conn // socket, or TLS over it
	done   chan struct{}

	admitted atomic.Pointer[admission]
	lease    *enqueue.Lease
	told     *protocol.Cluster // nil unless the client follows the members

	batch    enqueue.Batch
	request  protocol.Request
	replies  []byte
	deadline time.Time
	aside    []aside
	gatherer *gatherer

	listing  sync.Mutex // one page at a time is made and written
	listings atomic.Int32

	mutex     sync.Mutex
	delivered []byte
	wake      chan struct{}
}

func newConnection(s *Server, socket net.Conn) *connection {
	stream := s.secure(kernelwatch.Observe(rawsocket.Wrap(socket, (&poller{latest: &s.lastPoller}).poll)))
	c := &connection{server: s, socket: socket, stream: stream, done: make(chan struct{}), wake: make(chan struct{}, 1)}
	c.batch.Recycler, c.batch.Pause = new(enqueue.Recycler), s.newPacer(restOfSurveys).pause
	return c
}

func (c *connection) serve(surplus bool) {
	defer close(c.done)
	defer c.awaitAllAside()
	defer c.socket.Close()
	reader := protocol.NewReader(c.stream)
	err := c.greet(reader, surplus)
	if err == nil {
		c.server.running.Go(c.writeDelivered)
		err = c.readRequests(reader)
	}
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		// The client took its address for a loopback one, as behind a forwarded port.
		c.stream, err = c.socket, protocol.Errorf(protocol.CodeInvalid, "this port needs TLS; give the address as tls://HOST:PORT")
	}
	if fatal, ok := errors.AsType[*protocol.Error](err); ok {
		c.server.refusals.note(c.server.log, c.socket.RemoteAddr().String(), fatal, time.Now())
		TurnAway(rawsocket.Unwrap(c.socket), c.stream, fatal)
	}
}

// TurnAway tells a client why its connection ends, if it can be told. stream is the socket, or TLS over it.
func TurnAway(socket, stream net.Conn, why *protocol.Error) {
	_ = socket.SetDeadline(time.Now().Add(time.Second))
	_, _ = stream.Write((&protocol.Reply{Type: protocol.TypeFatal, Err: why}).Append(nil))
	// Closing with input unread resets the connection, which could overtake the reason.
	if half, ok := socket.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_, _ = io.CopyN(io.Discard, socket, protocol.MaxPayload)
	}
}

func (c *connection) greet(reader *protocol.Reader, surplus bool) error {
	if err := c.socket.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}
	if surplus {
		return protocol.Exceeded("connections", "no more than %d connections are allowed", c.server.options.MaxConnections)
	}
	if err := c.authenticate(reader); err != nil {
		return err
	}
	return c.socket.SetDeadline(time.Time{})
}

func (c *connection) readRequests(reader *protocol.Reader) error {
	for c.gatherer = c.newGatherer(reader); ; {
		var malformed error
		if c.batch.Now = time.Now(); c.gatherer != nil {
			malformed = c.gather()
		} else {
			malformed = c.runRequests(reader)
		}
		c.server.stir()
		if err := c.flush(); err != nil {
			return err
		}
		if malformed != nil {
			if wanted, ok := errors.AsType[messagesWanted](malformed); ok {
				return c.serveMessages(wanted)
			}
			if wanted, ok := errors.AsType[*daemonsWanted](malformed); ok {
				return c.serveDaemons(wanted.DaemonOpening)
			}
			if wanted, ok := errors.AsType[*sessionsWanted](malformed); ok {
				return c.serveSessions(wanted.SessionOpening)
			}
			return protocol.Errorf(protocol.CodeInvalid, "malformed frame: %v", malformed)
		}
		if c.server.turnstile.pass(c.batch.Now); reader.HasFrame() {
			continue
		}
		if err := reader.Fill(); err != nil {
			return err
		}
		if table := c.server.table; table.Large() {
			var room [128][]byte
			table.Warm(reader.KeysAhead(room[:]))
		}
	}
}

// runRequests runs the requests that have been read, until their replies are worth a write.
func (c *connection) runRequests(reader *protocol.Reader) error {
	for len(c.replies) < flushAbove {
		frame, ok, err := reader.Next()
		if !ok {
			return err
		}
		if err := c.request.DecodeInPlace(frame); err != nil {
			if frame.Type.Known() {
				return c.otherService(frame, err)
			}
			c.replies = protocol.AppendUnsupported(c.replies, frame)
			continue
		}
		answered := len(c.replies)
		if c.handle(&c.request); c.gatherer != nil {
			if c.gatherer.Arrive(); len(c.replies) > answered {
				c.gatherer.Answer()
			}
		}
		c.server.table.Recycle(c.batch.Recycler)
	}
	return nil
}

// flush commits the batch and sends its replies.
func (c *connection) flush() error {
	b := &c.batch
	others := b.Notices[:0]
	for _, notice := range b.Notices {
		if notice.To == c {
			c.replies = notice.Reply.Append(c.replies)
		} else {
			others = append(others, notice)
		}
	}
	clear(b.Notices[len(others):])
	if b.Notices = others; len(c.replies) == 0 && len(others) == 0 {
		return nil
	}
	if c.gatherer != nil {
		b.Now = time.Now()
	}
	if err := c.server.commit(b); err != nil || len(c.replies) == 0 {
		return err
	}
	if c.gatherer != nil {
		c.gatherer.committed(time.Since(b.Now))
	}
	if c.deadline.Sub(b.Now) < writeTimeout/2 { // moving a deadline costs more than comparing it
		c.deadline = b.Now.Add(writeTimeout)
		if err := c.socket.SetWriteDeadline(c.deadline); err != nil {
			return err
		}
	}
	_, err := c.stream.Write(c.replies)
	if c.replies = c.replies[:0]; cap(c.replies) > 4*flushAbove {
		c.replies = nil
	}
	return err
}

// Deliver queues a reply from another goroutine.
func (c *connection) Deliver(reply protocol.Reply) {
	c.mutex.Lock()
	full := len(c.delivered) > maxUndelivered
	if !full {
		c.delivered = reply.Append(c.delivered)
	}
	c.mutex.Unlock()
	if full {
		c.socket.Close()
	}
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *connection) writeDelivered() {
	defer c.socket.Close()
	for {
		select {
		case <-c.wake:
		case <-c.done:
			return
		}
		c.mutex.Lock()
		frames := c.delivered
		c.delivered = nil
		c.mutex.Unlock()
		if len(frames) > 0 {
			c.write(frames)
		}
	}
}

// write is for goroutines other than the one that reads. A failure ends the connection.
func (c *connection) write(frames []byte) {
	err := c.socket.SetWriteDeadline(time.Now().Add(writeTimeout))
	if err == nil {
		_, err = c.stream.Write(frames)
	}
	if err != nil {
		c.socket.Close()
	}
}

// list answers on a goroutine of its own, since a listing gives way to lock requests, this connection's too.
func (c *connection) list(r *protocol.Request, list func(protocol.Filter) (protocol.Page, error)) error {
	if c.listings.Load() >= maxListings {
		return protocol.Exceeded("listings", "no more than %d listings can be in flight on a connection", maxListings)
	}
	c.listings.Add(1)
	call, filter := enqueue.Call{Stream: r.Stream, Seq: r.Seq}, *r.Filter
	c.server.running.Go(func() {
		defer c.listings.Add(-1)
		c.listing.Lock()
		defer c.listing.Unlock()
		select {
		case <-c.done:
			return
		default:
		}
		page, err := list(filter)
		reply := enqueue.NewReply(call, 0, err)
		if err == nil {
			reply.Type, reply.Page = protocol.TypePage, &page
		}
		c.write(reply.Append(nil))
	})
	return enqueue.ErrWaiting
}
