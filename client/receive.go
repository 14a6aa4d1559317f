package client

import (
	"bytes"
	"context"
	"errors"
	"sync"

	"github.com/panjf2000/gnet/v2/pkg/pool/byteslice"

	"github.com/weft/weft/protocol"
)

// ErrUnsubscribed is the error of a Subscription or Watch that was closed, and of a member that left.
var ErrUnsubscribed = errors.New("the subscription is closed")

// Each connection brings a new window, so a subscription that nobody reads would grow with each.
const maxUnread = 8 * protocol.MessageWindow

// Message is a message, a request, or the notice that some were missed.
type Message struct {
	Data         []byte
	To           Address
	From         protocol.Sender
	Tenant, User string // as the sender gave them with WithUser

	// Missed marks a notice in place of messages: the subscriber fell too far behind, or
	// was disconnected. Dropped is how many, or 0 if that is not known.
	Missed  bool
	Dropped int

	request *received
	trace   Trace
}

func messageOf(f *protocol.MessageFrame) Message {
	return Message{To: f.To, From: f.From, Tenant: f.Tenant, User: f.User, trace: f.Trace}
}

// delivery is a frame in a subscription's queue: packed messages in body, or else head alone.
type delivery struct {
	link         *messageLink
	head         Message
	body, buffer []byte
	cost         int
}

// Subscription is a stream of messages, in order for each sender. It outlasts a
// restart of central services. Its methods are safe for concurrent use.
type Subscription struct {
	messenger *messenger
	stream    uint32
	opening   func() *protocol.MessageFrame
	member    *Membership   // whose inbox this is
	accepted  chan struct{} // closed when the server first accepts it
	life      context.Context
	stop      context.CancelCauseFunc

	// The messenger's mutex guards these.
	wasAccepted bool
	interrupted bool // by a lost connection, and not yet told
	consumed    int  // and not yet reported
	consumedOn  *messageLink

	mutex sync.Mutex // taken after the messenger's
	queue []delivery
	ready chan struct{}
}

// Subscribe returns once the server sends the topic's messages to the subscription.
// ctx bounds only the call.
func (c *Client) Subscribe(ctx context.Context, topic string) (*Subscription, error) {
	if err := protocol.CheckName("topic", topic); err != nil {
		return nil, protocol.Errorf(ErrInvalid, "%v", err)
	}
	s := c.messages().newSubscription(func() protocol.MessageFrame {
		return protocol.MessageFrame{Type: protocol.TypeSubscribe, Name: topic}
	})
	if err := s.open(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

func (m *messenger) newSubscription(opening func() protocol.MessageFrame) *Subscription {
	s := &Subscription{messenger: m, accepted: make(chan struct{}), ready: make(chan struct{}, 1)}
	s.life, s.stop = context.WithCancelCause(context.Background())
	s.opening = func() *protocol.MessageFrame {
		f := opening()
		f.Stream = s.stream
		return &f
	}
	return s
}

func (s *Subscription) open(ctx context.Context) error {
	m := s.messenger
	m.mutex.Lock()
	l, failure := m.await(ctx, (*messageLink).takesFrames)
	if failure == nil {
		s.stream = m.newStream()
		m.subscriptions[s.stream] = s
		l.send(s.opening())
	}
	m.mutex.Unlock()
	if failure != nil {
		return asRefusal(ctx, failure)
	}
	patient, cancel := context.WithTimeout(ctx, m.client.patience)
	defer cancel()
	select {
	case <-s.accepted:
		return nil
	case <-s.life.Done():
		return context.Cause(s.life)
	case <-patient.Done():
		s.Close()
		return asRefusal(ctx, &CallError{Message: errUnreachable(nil).Error()})
	}
}

// resume is called at the stream's first frame on a new connection. Only then is
// nothing more missed, so a cache that the notice clears stays right.
func (s *Subscription) resume() {
	s.interrupted = false
	s.mutex.Lock()
	unread := 0
	for _, d := range s.queue {
		unread += d.cost
	}
	if unread > maxUnread {
		s.queue = nil
	}
	s.mutex.Unlock()
	s.add(delivery{head: Message{Missed: true}})
}

// hear handles a frame about the stream, under the messenger's mutex.
func (s *Subscription) hear(f *protocol.MessageFrame) {
	switch f.Type {
	case protocol.TypeAccepted:
		if !s.wasAccepted {
			s.wasAccepted = true
			close(s.accepted)
		}
	case protocol.TypeRefused:
		s.end(f.Refusal)
	case protocol.TypeMissed:
		s.add(delivery{head: Message{Missed: true, Dropped: f.Count}})
	case protocol.TypePush:
		if s.member != nil {
			s.member.push(f.Name, bytes.Clone(f.Body))
		}
	}
}

func (s *Subscription) add(d delivery) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if last := len(s.queue) - 1; d.head.Missed && last >= 0 && s.queue[last].head.Missed {
		if notice := &s.queue[last].head; notice.Dropped == 0 || d.head.Dropped == 0 {
			notice.Dropped = 0
		} else {
			notice.Dropped += d.head.Dropped
		}
		return
	}
	s.queue = append(s.queue, d)
	s.wakeReader()
}

func (s *Subscription) wakeReader() {
	select {
	case s.ready <- struct{}{}:
	default:
	}
}

// awaitFirst returns with the mutex held, unless it fails.
func (s *Subscription) awaitFirst(ctx context.Context) error {
	for {
		if s.mutex.Lock(); len(s.queue) > 0 && ctx.Err() == nil {
			return nil
		}
		s.mutex.Unlock()
		select {
		case <-s.ready:
		case <-s.life.Done():
			return context.Cause(s.life)
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			s.wakeReader() // the signal may have been another reader's
			return ctx.Err()
		}
	}
}

// takeFirst releases the mutex.
func (s *Subscription) takeFirst() delivery {
	defer s.mutex.Unlock()
	d := s.queue[0]
	if s.queue[0] = (delivery{}); len(s.queue) == 1 {
		s.queue = s.queue[:0]
	} else {
		s.queue = s.queue[1:]
		s.wakeReader()
	}
	return d
}

// Next waits for the next message, whose Data is the caller's to keep.
func (s *Subscription) Next(ctx context.Context) (message Message, err error) {
	for {
		if err := s.awaitFirst(ctx); err != nil {
			return Message{}, err
		}
		first := &s.queue[0]
		if message = first.head; first.buffer != nil {
			var data []byte
			data, first.body, _ = protocol.UnpackMessage(first.body)
			if message.Data = append(make([]byte, 0, len(data)), data...); len(first.body) > 0 {
				s.wakeReader()
				s.mutex.Unlock()
				return message, nil
			}
		}
		if s.finish(new(s.takeFirst())); !message.withdrawn() {
			return message, nil
		}
	}
}

// Each calls handle with one message after another, until ctx or the subscription ends
// or handle returns an error. It is faster than Next because it copies nothing:
// the message and its Data are valid only until handle returns.
func (s *Subscription) Each(ctx context.Context, handle func(*Message) error) (err error) {
	var message Message
	for err == nil {
		if err := s.awaitFirst(ctx); err != nil {
			return err
		}
		d := s.takeFirst()
		if message = d.head; d.buffer == nil && !message.withdrawn() {
			err = handle(&message)
		}
		for len(d.body) > 0 && err == nil {
			if err = ctx.Err(); s.life.Err() != nil {
				return context.Cause(s.life)
			} else if err == nil {
				message.Data, d.body, _ = protocol.UnpackMessage(d.body)
				err = handle(&message)
			}
		}
		if len(d.body) == 0 {
			s.finish(&d)
		} else {
			s.putBack(d)
		}
	}
	return err
}

func (s *Subscription) putBack(d delivery) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.life.Err() == nil {
		s.queue = append([]delivery{d}, s.queue...)
		s.wakeReader()
	}
}

// finish gives a delivery's room back.
func (s *Subscription) finish(d *delivery) {
	byteslice.Put(d.buffer)
	m := s.messenger
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if d.link != m.link || d.link == nil {
		return
	}
	if s.consumedOn != d.link {
		s.consumedOn, s.consumed = d.link, 0
	}
	if s.consumed += d.cost; s.consumed >= protocol.MessageWindow/4 {
		d.link.send(&protocol.MessageFrame{Type: protocol.TypeConsumed, Stream: s.stream, Count: s.consumed})
		s.consumed = 0
	}
}

// Close ends the subscription. Messages that were not read are dropped, and such requests did not run.
func (s *Subscription) Close() {
	m := s.messenger
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.subscriptions[s.stream] != s {
		return
	}
	if s.end(ErrUnsubscribed); m.link != nil {
		m.link.send(&protocol.MessageFrame{Type: protocol.TypeCloseStream, Stream: s.stream})
	}
}

// end needs the messenger's mutex.
func (s *Subscription) end(cause error) {
	delete(s.messenger.subscriptions, s.stream)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.stop(cause)
	for _, d := range s.queue {
		if r := d.head.request; r != nil {
			r.respond(nil, errNobodyReads())
		}
	}
	s.queue = nil
}

func errNobodyReads() *CallError {
	return protocol.NotRun(ErrCallUnavailable, "the receiver has stopped listening")
}
