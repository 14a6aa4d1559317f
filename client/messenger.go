package client

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/panjf2000/gnet/v2/pkg/pool/byteslice"

	"github.com/weft/weft/protocol"
)

const (
	messageReadBuffer = 16 << 10
	maxUnwritten      = 8 << 20 // requests wait while more than this is queued
)

// messenger keeps the connection to the message server. It is a second one under
// the client's lease, so that no amount of messages delays a renewal.
type messenger struct {
	client *Client

	mutex     sync.Mutex
	link      *messageLink  // nil while disconnected
	changed   chan struct{} // if not nil, closed when a sender may have room
	downSince time.Time
	lastError error
	closed    bool
	posted    postRecord

	lastStream    uint32
	subscriptions map[uint32]*Subscription
	exchanges     map[uint32]*exchange
	asks          int // exchanges that are requests
}

// messageLink is one connection. The messenger's mutex guards the fields from out on.
type messageLink struct {
	traces bool // the server takes them

	socket net.Conn // closing it ends the link
	stream net.Conn // socket, or TLS over it
	wake   chan struct{}
	heard  atomic.Bool
	token  protocol.Token // that it greeted with
	denied atomic.Bool    // a scope was missing, as it may be when the secret's overlap is over

	out        []byte
	signalled  bool
	batch      batch
	uncredited int    // the cost of sends
	posts      uint64 // made on this link
	synced     uint64 // of those, known to be taken
	serving    map[uint64]*received
}

func (c *Client) messages() *messenger {
	if m := c.messenger.Load(); m != nil {
		return m
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	m := &messenger{client: c, downSince: time.Now(), closed: c.closed,
		subscriptions: map[uint32]*Subscription{}, exchanges: map[uint32]*exchange{}}
	if c.messenger.CompareAndSwap(nil, m) && !c.closed {
		c.running.Go(m.stayConnected)
	}
	return c.messenger.Load()
}

// flushMessages gives what was posted, and replies, time to arrive before the lease ends.
func (c *Client) flushMessages() {
	m := c.messenger.Load()
	if m == nil {
		return
	}
	m.mutex.Lock()
	connected := m.link != nil
	m.mutex.Unlock()
	if connected {
		ctx, cancel := context.WithTimeout(c.life, closeTimeout)
		defer cancel()
		_ = m.sync(ctx) // whoever cares has called Flush
	}
}

func (m *messenger) stayConnected() {
	defer m.end()
	c := m.client
	var retry backoff
	var way *tether
	for again := true; again; again = retry.wait(c.life, way.reconnected) {
		way = c.follow(c.life)
		if err := c.tokenRefusal(); err != nil { // the lease's connection finds out when that changes
			way.release()
			m.lose(err)
			m.endStreams(err)
			continue
		}
		l, err := m.connect(way)
		if retry.note(err); err == nil {
			err, retry = m.serve(way, l), backoff{}
		}
		way.release()
		m.lose(err)
		if retry.refusedForGood() {
			m.endStreams(retry.refusal)
		}
	}
}

func (m *messenger) connect(way *tether) (*messageLink, error) {
	c := m.client
	c.mutex.Lock()
	lease := *c.lease
	c.mutex.Unlock()
	if !lease.opened {
		return nil, ErrLeaseEnded
	}
	var l *messageLink
	err := way.connect(func(greeted *link) error {
		l = &messageLink{socket: greeted.socket, stream: greeted.stream, token: greeted.token, wake: make(chan struct{}, 1), serving: map[uint64]*received{}}
		return l.open(greeted.reader, lease.id)
	})
	return l, err
}

// open ends with TypeOpened, after which the server sends nothing unasked.
func (l *messageLink) open(reader *protocol.Reader, lease protocol.LeaseID) error {
	if _, err := l.stream.Write((&protocol.MessageFrame{Type: protocol.TypeOpenMessages, Lease: lease, Traces: true}).Append(nil)); err != nil {
		return err
	}
	frame, err := reader.ReadKnown()
	if err != nil {
		return err
	} else if frame.Type != protocol.TypeOpened {
		return fatalIn(frame)
	}
	var opened protocol.MessageFrame
	err = opened.Decode(frame)
	l.traces = opened.Traces
	return err
}

func fatalIn(frame protocol.Frame) error {
	var fatal protocol.Reply
	if frame.Type != protocol.TypeFatal || fatal.Decode(frame) != nil {
		return fmt.Errorf("the message server sent an unexpected frame of type %#02x", uint8(frame.Type))
	}
	return fatal.Err
}

// serve opens every stream again and reads until the link fails.
func (m *messenger) serve(ctx context.Context, l *messageLink) error {
	m.mutex.Lock()
	m.link, m.lastError = l, nil
	for _, stream := range slices.Sorted(maps.Keys(m.subscriptions)) {
		l.send(m.subscriptions[stream].opening())
	}
	l.send(&protocol.MessageFrame{Type: protocol.TypeAnnounced})
	m.notify()
	m.mutex.Unlock()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { l.socket.Close() })
	m.client.running.Go(func() { m.write(ctx, l) })
	m.client.running.Go(func() { m.probe(ctx, l) })
	reader := bufio.NewReaderSize(l.stream, messageReadBuffer)
	for {
		header, length, err := protocol.ReadMessageHeader(reader)
		if err != nil {
			return err
		}
		frame := protocol.Frame{Header: header, Payload: byteslice.Get(length)}
		if _, err := io.ReadFull(reader, frame.Payload); err != nil {
			return err
		}
		l.heard.Store(true)
		if err := m.dispatch(l, frame); err != nil {
			return err
		}
	}
}

// dispatch takes over the frame's payload, which is from the pool.
func (m *messenger) dispatch(l *messageLink, frame protocol.Frame) error {
	if frame.Type == protocol.TypeFatal {
		return fatalIn(frame)
	} else if !frame.Type.Known() {
		byteslice.Put(frame.Payload)
		return nil
	}
	var f protocol.MessageFrame
	if err := f.Decode(frame); err != nil {
		return err
	}
	if f.Failure != nil && errors.Is(f.Failure, ErrCallForbidden) {
		l.denied.Store(true)
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	s := m.subscriptions[f.Stream]
	if s != nil && s.interrupted {
		s.resume()
	}
	switch {
	case f.Type == protocol.TypeMessages && s != nil:
		s.add(delivery{link: l, head: messageOf(&f), body: f.Body, buffer: frame.Payload, cost: protocol.MessageCost(f.Count, len(f.Body))})
		return nil
	case f.Type == protocol.TypeAsked:
		m.asked(l, s, &f)
	case f.Type == protocol.TypeWithdraw:
		l.forget(f.ID, context.Canceled)
	case f.Type == protocol.TypeCredit:
		l.uncredited -= f.Count
		m.notify()
	case s != nil:
		s.hear(&f)
	default:
		m.answered(&f)
	}
	byteslice.Put(frame.Payload)
	return nil
}

// send queues a frame.
func (l *messageLink) send(f *protocol.MessageFrame) {
	l.seal()
	l.out = f.Append(l.out)
	l.signal()
}

func (l *messageLink) signal() {
	if !l.signalled {
		l.signalled = true
		l.wake <- struct{}{}
	}
}

func (m *messenger) write(ctx context.Context, l *messageLink) {
	defer l.socket.Close()
	var frames []byte
	for {
		select {
		case <-l.wake:
		case <-ctx.Done():
			return
		}
		runtime.Gosched() // the other senders that can run share this write
		m.mutex.Lock()
		l.seal()
		frames, l.out, l.signalled = l.out, frames[:0], false
		if len(frames) > maxUnwritten {
			m.notify()
		}
		m.mutex.Unlock()
		m.client.noteAsked()
		if _, err := l.stream.Write(frames); err != nil {
			return
		}
		if cap(frames) > 2*protocol.MessageWindow {
			frames = nil
		}
	}
}

// probe ends a link that has fallen silent or was denied with a replaced secret, since another may get through.
func (m *messenger) probe(ctx context.Context, l *messageLink) {
	ticker := time.NewTicker(m.client.silence())
	defer ticker.Stop()
	for silent := 0; silent < 3; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if l.denied.Swap(false) && m.client.replaced(l.token) {
			break
		}
		if silent++; l.heard.Swap(false) {
			silent = 0
		} else {
			m.mutex.Lock()
			l.send(&protocol.MessageFrame{Type: protocol.TypeSync})
			m.mutex.Unlock()
		}
	}
	l.socket.Close()
}

// lose fails what was in flight. Nothing of it is sent again, since it may have arrived.
func (m *messenger) lose(cause error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.lastError = cause
	defer m.notify()
	l := m.link
	if l == nil {
		return
	}
	m.link, m.downSince = nil, time.Now()
	lost := protocol.MaybeRun(ErrCallLost, "the connection to central services was lost (%v)", cause)
	if l.posts > l.synced {
		m.posted.fail(lost)
	}
	for _, e := range m.exchanges {
		e.answers = append(e.answers, Answer{Err: lost})
		m.finish(e)
	}
	for _, s := range m.subscriptions {
		s.interrupted = s.wasAccepted
	}
	for id := range l.serving {
		l.forget(id, lost)
	}
}

func (m *messenger) end() {
	m.mutex.Lock()
	m.closed = true
	m.notify()
	m.mutex.Unlock()
	m.endStreams(ErrClosed)
}

// endStreams ends every subscription, watch and membership.
func (m *messenger) endStreams(cause error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, s := range m.subscriptions {
		s.end(cause)
	}
}

func (m *messenger) notify() {
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// await returns the link once it has room. It releases the mutex meanwhile.
func (m *messenger) await(ctx context.Context, hasRoom func(*messageLink) bool) (*messageLink, *CallError) {
	for m.link == nil || !hasRoom(m.link) {
		var impatient <-chan time.Time
		if m.link == nil {
			left := m.client.patience - time.Since(m.downSince)
			switch {
			case m.closed:
				return nil, protocol.NotRun(ErrCallUnavailable, "%v", ErrClosed)
			case errors.Is(m.lastError, ErrUnauthorized), errors.Is(m.lastError, ErrForbidden):
				return nil, protocol.NotRun(ErrCallForbidden, "%v", m.lastError)
			case left <= 0:
				return nil, protocol.NotRun(ErrCallUnavailable, "%v", errUnreachable(m.lastError))
			}
			impatient = time.After(left)
		}
		if m.changed == nil {
			m.changed = make(chan struct{})
		}
		changed := m.changed
		m.mutex.Unlock()
		select {
		case <-changed:
		case <-impatient:
		case <-ctx.Done():
		}
		m.mutex.Lock()
		if ctx.Err() != nil {
			return nil, protocol.Interrupted(ctx, false)
		}
	}
	return m.link, nil
}

func (l *messageLink) takesFrames() bool { return len(l.out) <= maxUnwritten }
func (l *messageLink) takesSends() bool  { return l.uncredited < protocol.MessageWindow }

func (m *messenger) newStream() uint32 {
	for {
		if m.lastStream++; m.lastStream != 0 && m.subscriptions[m.lastStream] == nil && m.exchanges[m.lastStream] == nil {
			return m.lastStream
		}
	}
}
