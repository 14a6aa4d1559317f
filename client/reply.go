package client

import (
	"bytes"
	"context"
	"errors"

	"github.com/weft/weft/protocol"
)

// received is a request or a call that awaits this client's reply.
type received struct {
	context.Context
	cancel    func(cause error)
	messenger *messenger
	link      *messageLink
	id        uint64
}

func (m *messenger) asked(l *messageLink, s *Subscription, f *protocol.MessageFrame) {
	r := &received{messenger: m, link: l, id: f.ID}
	ctx, cancel := context.WithCancelCause(senderContext(Caller{Token: f.From.Token, Tenant: f.Tenant, User: f.User}, f.Trace))
	if r.Context, r.cancel = ctx, cancel; f.Timeout > 0 {
		var release context.CancelFunc
		r.Context, release = context.WithTimeout(ctx, f.Timeout)
		r.cancel = func(cause error) { cancel(cause); release() }
	}
	l.serving[f.ID] = r
	switch {
	case s == nil:
		r.respond(nil, errNobodyReads())
	case f.Name != "" && s.member != nil:
		s.member.call(r, f.Name, bytes.Clone(f.Body))
	default:
		d := delivery{link: l, head: messageOf(f), cost: protocol.MessageCost(1, len(f.Body))}
		d.head.Data, d.head.request = bytes.Clone(f.Body), r
		s.add(d)
	}
}

func (l *messageLink) forget(id uint64, cause error) {
	if r := l.serving[id]; r != nil {
		delete(l.serving, id)
		r.cancel(cause)
	}
}

// respond needs the messenger's mutex. It reports whether anybody was waiting.
func (r *received) respond(data []byte, failure *CallError) bool {
	if r.link.serving[r.id] != r {
		return false
	}
	r.link.forget(r.id, errAnswered)
	r.link.send(&protocol.MessageFrame{Type: protocol.TypeRespond, ID: r.id, Failure: failure, Body: data})
	return true
}

var (
	errAnswered = errors.New("the request has had its reply")
	errNoReply  = errors.New("the message asks for no reply")
)

func (m *Message) withdrawn() bool { return m.request != nil && m.request.Err() != nil }

// WantsReply reports whether the sender waits for Reply, Fail or Decline.
func (m *Message) WantsReply() bool { return m.request != nil }

// Context has the sender's identity and trace, for CallerOf and TraceOf. That of a request also has its
// deadline, and ends when the sender gives up or has its answer.
func (m *Message) Context() context.Context {
	if m.request != nil {
		return m.request.Context
	}
	return senderContext(Caller{Token: m.From.Token, Tenant: m.Tenant, User: m.User}, m.trace)
}

// Reply answers a request. It fails if the sender no longer waits.
func (m *Message) Reply(data []byte) error {
	if failure := checkReply(data); failure != nil {
		return errors.Join(failure, m.answer(nil, failure))
	}
	return m.answer(data, nil)
}

// Fail answers a request with the text of an error. To the sender, the request may have run.
func (m *Message) Fail(err error) error {
	return m.answer(nil, protocol.MaybeRun(ErrCallFailed, "%v", err))
}

// Decline answers a request that the receiver has done nothing about. To the sender, it did not run.
func (m *Message) Decline() error {
	return m.answer(nil, protocol.NotRun(ErrCallUnavailable, "the receiver declined the request"))
}

func checkReply(data []byte) *CallError {
	if len(data) > MaxMessage {
		return protocol.MaybeRun(ErrCallTooLarge, "the reply has %d bytes; the limit is %d", len(data), MaxMessage)
	}
	return nil
}

func (m *Message) answer(data []byte, failure *CallError) error {
	r := m.request
	if r == nil {
		return errNoReply
	}
	r.messenger.mutex.Lock()
	defer r.messenger.mutex.Unlock()
	if !r.respond(data, failure) {
		return context.Cause(r)
	}
	return nil
}
