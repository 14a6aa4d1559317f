package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/weft/weft/internal/absence"
	"github.com/weft/weft/protocol"
)

// Address is where a message goes.
type Address = protocol.Address

// ToTopic addresses those who have subscribed to a topic. There may be none.
func ToTopic(name string) Address { return Address{Kind: protocol.ToTopic, Name: name} }

// ToMember addresses the inbox of one member.
func ToMember(name string) Address { return Address{Kind: protocol.ToMember, Name: name} }

// ToGroup addresses the inboxes of a logon group's instances and of their workers.
func ToGroup(name string) Address { return Address{Kind: protocol.ToGroup, Name: name} }

// ToAll addresses every inbox, the sender's own too.
func ToAll() Address { return Address{Kind: protocol.ToAll} }

// MaxMessage bounds the data of a message, a request or a reply, and the input
// and output of a call that goes through central services.
const MaxMessage = protocol.MaxMessage

const (
	// batchBytes keeps a frame, with its head, within a buffer of 256 KiB.
	batchBytes = 254 << 10
	batchCount = 4096
)

// batch is the TypeSend at the end of a link's out, which posts with the same envelope join.
type batch struct {
	envelope
	start, head, count int // a count of 0 means that there is none
}

type envelope struct {
	to           Address
	tenant, user string
	trace        Trace
}

func (l *messageLink) frame(kind protocol.Type, e *envelope) protocol.MessageFrame {
	f := protocol.MessageFrame{Type: kind, To: e.to, Tenant: e.tenant, User: e.user}
	if l.traces {
		f.Trace = e.trace
	}
	return f
}

func (l *messageLink) seal() {
	if b := &l.batch; b.count > 0 {
		protocol.SealSend(l.out[b.start:], b.head, b.count)
		b.count = 0
	}
}

// pack adds a message to the open batch, or begins one on the stream.
func (l *messageLink) pack(e *envelope, stream uint32, data []byte) {
	b := &l.batch
	if b.count == 0 {
		f := l.frame(protocol.TypeSend, e)
		f.Stream, b.envelope, b.start = stream, *e, len(l.out)
		l.out = f.AppendHead(l.out)
		b.head = len(l.out) - b.start
		l.uncredited += protocol.MessageCost(0, 0)
		l.signal()
	}
	before := len(l.out)
	l.out = protocol.PackMessage(l.out, data)
	b.count++
	l.uncredited += protocol.MessageCost(1, len(l.out)-before) - protocol.MessageCost(0, 0)
}

// checkMessage refuses a message, or a call if function is set, before anything is sent.
func checkMessage(ctx context.Context, to Address, function string, data []byte) (protocol.CallHead[string], *CallError) {
	if len(data) > MaxMessage {
		return protocol.CallHead[string]{}, protocol.NotRun(ErrCallTooLarge, "%d bytes for %v exceed the limit of %d", len(data), to, MaxMessage)
	}
	head, refusal := headFor(ctx, function, nil)
	return head, cmp.Or(refusal, to.Check(function != ""))
}

// Publish posts a message to a topic.
func (c *Client) Publish(ctx context.Context, topic string, data []byte) error {
	return c.Post(ctx, ToTopic(topic), data)
}

// Post queues a copy of a message, which leaves at once, and does not wait for the
// server. It waits only while the client is disconnected or too far ahead. Flush
// tells what became of it. Every error of a message is a *CallError.
func (c *Client) Post(ctx context.Context, to Address, data []byte) error {
	caller, m := CallerOf(ctx), c.messages()
	e := envelope{to, caller.Tenant, caller.User, TraceOf(ctx)}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	l := m.link
	if l == nil || l.batch.count == 0 || l.batch.count == batchCount || len(l.out)-l.batch.start+len(data) > batchBytes ||
		l.batch.envelope != e || ctx.Err() != nil {
		_, refusal := checkMessage(ctx, to, "", data)
		if refusal == nil {
			l, refusal = m.await(ctx, (*messageLink).takesSends)
		}
		if refusal != nil {
			return refusal
		}
		l.seal()
		m.posted.batches++
	}
	l.pack(&e, 0, data)
	l.posts++
	return nil
}

// sync returns when the server has dealt with every frame before it.
func (m *messenger) sync(ctx context.Context) *CallError {
	var link *messageLink
	var posts uint64
	e := m.exchange(ctx, &exchange{}, (*messageLink).takesFrames, func(l *messageLink, stream uint32) {
		link, posts = l, l.posts
		l.send(&protocol.MessageFrame{Type: protocol.TypeSync, Stream: stream})
	})
	if failure := e.failure(); failure != nil {
		return failure
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	link.synced = max(link.synced, posts)
	return nil
}

// Send sends a message and returns, once the server has taken it, for how many receivers.
func (c *Client) Send(ctx context.Context, to Address, data []byte) (receivers int, err error) {
	head, refusal := checkMessage(ctx, to, "", data)
	if refusal != nil {
		return 0, refusal
	}
	e := c.messages().deliver(ctx, exchange{}, (*messageLink).takesSends, func(l *messageLink, stream uint32) {
		l.seal()
		l.pack(&envelope{to, head.Tenant, head.User, head.Trace}, stream, data)
		l.seal()
	})
	if failure := e.failure(); failure != nil {
		return 0, failure
	}
	return e.receivers, nil
}

// Answer is one receiver's answer to a request.
type Answer struct {
	From protocol.Sender
	Data []byte
	Err  *CallError
}

// Request sends a message that asks for a reply, and returns the first. If every
// receiver fails, so does Request. Give ctx a deadline: a receiver may never reply.
func (c *Client) Request(ctx context.Context, to Address, data []byte) (reply []byte, err error) {
	return c.callThrough(ctx, to, "", data)
}

// RequestAll sends a message that asks for a reply, and returns each receiver's
// answer. With an error, it returns those that had come.
func (c *Client) RequestAll(ctx context.Context, to Address, data []byte) ([]Answer, error) {
	answers := c.request(ctx, to, "", data, exchange{isAsk: true, all: true}).answers
	// A failure of the request itself comes from nobody.
	if last := answers[len(answers)-1]; last.Err != nil && last.From == (protocol.Sender{}) {
		return answers[:len(answers)-1], last.Err
	}
	return answers, nil
}

func (c *Client) callThrough(ctx context.Context, to Address, function string, data []byte) ([]byte, error) {
	e := c.request(ctx, to, function, data, exchange{isAsk: true})
	if last := e.answers[len(e.answers)-1]; last.Err == nil {
		return last.Data, nil
	}
	return nil, e.failure()
}

func (c *Client) request(ctx context.Context, to Address, function string, data []byte, kind exchange) *exchange {
	head, refusal := checkMessage(ctx, to, function, data)
	if refusal != nil {
		return &exchange{answers: []Answer{{Err: refusal}}}
	}
	m := c.messages()
	hasRoom := func(l *messageLink) bool { return l.takesFrames() && m.asks < protocol.MaxAsks }
	return m.deliver(ctx, kind, hasRoom, func(l *messageLink, stream uint32) {
		f := l.frame(protocol.TypeAsk, &envelope{to, head.Tenant, head.User, head.Trace})
		f.Stream, f.Name, f.Body = stream, function, data
		if deadline, ok := ctx.Deadline(); ok {
			f.Timeout = max(time.Until(deadline), 1)
		}
		l.send(&f)
	})
}

// through is a Callable that central services stand between.
type through struct {
	client *Client
	to     Address
}

func (t through) Call(ctx context.Context, function string, input []byte) ([]byte, error) {
	if function == "" {
		return nil, protocol.NotRun(ErrCallBadInput, "%v", protocol.CheckName("function", function))
	}
	return t.client.callThrough(ctx, t.to, function, input)
}

// Central returns the functions of central services themselves.
func (c *Client) Central() Callable { return through{c, Address{Kind: protocol.ToCentral}} }

// Member returns the functions that a member gave in JoinOptions. Those of an instance need the admin scope.
func (c *Client) Member(name string) Callable { return through{c, ToMember(name)} }

// Program returns the functions that are registered under a program ID. A call goes to
// the least busy registration, and moves to another only if it did not run.
func (c *Client) Program(id string) Callable {
	return through{c, Address{Kind: protocol.ToProgram, Name: id}}
}

// exchange is a frame that waits for answers.
type exchange struct {
	isAsk, all bool
	stream     uint32
	done       chan struct{}
	answers    []Answer
	receivers  int
	away       bool
}

// failure returns the first, or the first that may have run, since then the whole has.
func (e *exchange) failure() (first *CallError) {
	for _, answer := range e.answers {
		if answer.Err != nil && answer.Err.MayHaveRun {
			return answer.Err
		}
		first = cmp.Or(first, answer.Err)
	}
	return first
}

// deliver repeats an exchange while the server says that it reached nobody because the receiver is reconnecting.
func (m *messenger) deliver(ctx context.Context, kind exchange, hasRoom func(*messageLink) bool, send func(*messageLink, uint32)) *exchange {
	var e *exchange
	if failure := absence.Outwait(ctx, func() bool {
		e = m.exchange(ctx, new(kind), hasRoom, send)
		return e.away
	}); failure != nil {
		e.answers = []Answer{{Err: failure}}
	}
	return e
}

func (m *messenger) exchange(ctx context.Context, e *exchange, hasRoom func(*messageLink) bool, send func(*messageLink, uint32)) *exchange {
	m.mutex.Lock()
	l, refusal := m.await(ctx, hasRoom)
	if refusal != nil {
		m.mutex.Unlock()
		e.answers = []Answer{{Err: refusal}}
		return e
	}
	e.stream, e.done = m.newStream(), make(chan struct{})
	if m.exchanges[e.stream] = e; e.isAsk {
		m.asks++
	}
	send(l, e.stream)
	m.mutex.Unlock()
	select {
	case <-e.done:
	case <-ctx.Done():
		m.mutex.Lock()
		defer m.mutex.Unlock()
		if m.exchanges[e.stream] == e {
			e.answers = append(e.answers, Answer{Err: protocol.Interrupted(ctx, true)})
			m.abandon(e)
		}
	}
	return e
}

func (m *messenger) answered(f *protocol.MessageFrame) {
	e := m.exchanges[f.Stream]
	switch {
	case f.Stream == 0:
		if f.Failure != nil {
			m.posted.refused++
			m.posted.fail(f.Failure)
		}
	case e == nil:
	case f.Type == protocol.TypeAccepted:
		e.receivers = f.Count
		m.finish(e)
	case f.Type == protocol.TypeAnswer:
		e.answers, e.away = append(e.answers, Answer{From: f.From, Data: bytes.Clone(f.Body), Err: f.Failure}), f.Away
		if f.Count == 0 {
			m.finish(e)
		} else if f.Failure == nil && !e.all {
			m.abandon(e)
		}
	}
}

func (m *messenger) abandon(e *exchange) {
	if e.isAsk {
		m.link.send(&protocol.MessageFrame{Type: protocol.TypeCancelAsk, Stream: e.stream})
	}
	m.finish(e)
}

func (m *messenger) finish(e *exchange) {
	delete(m.exchanges, e.stream)
	close(e.done)
	if e.isAsk {
		if m.asks--; m.asks == protocol.MaxAsks-1 {
			m.notify()
		}
	}
}

// asRefusal gives the failure to reach the message server the form that locks use.
func asRefusal(ctx context.Context, failure *CallError) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(failure, ErrCallForbidden):
		return protocol.Errorf(ErrForbidden, "%s", failure.Message)
	}
	return protocol.Errorf(ErrUnavailable, "%s", failure.Message)
}
