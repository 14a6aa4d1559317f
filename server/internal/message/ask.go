package message

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weft/weft/internal/balance"
	"github.com/weft/weft/protocol"
)

// ask is a request or a call that has not had all its answers. Its sender keeps the
// time, and cancels it at its deadline.
type ask struct {
	request *chunk
	legs    map[*leg]struct{}
	tried   []*member // the registrations of a program that it has been to

	session *session // nil if central services ask
	stream  uint32
	answer  func(*protocol.MessageFrame) // if they do
}

// leg is an ask's way to one receiver.
type leg struct {
	ask        *ask
	id         uint64
	to         *session
	from       protocol.Sender // of its answer
	member     *member         // of a call
	sent, over bool
}

func (l *leg) receiver() string { return cmp.Or(l.from.Member, l.to.Who) }

// program is the registrations under one ID.
type program struct {
	registrations []*member
	picker        balance.Picker
}

func (h *hub) ask(s *session, c *chunk) error {
	f := &c.frame
	if s.asks[f.Stream] != nil || f.Stream == 0 {
		return fmt.Errorf("stream %d is in use", f.Stream)
	}
	refusal := s.mayCall(protocol.MayCall)
	if m := h.members[f.To.Name]; f.Name != "" && f.To.Kind == protocol.ToMember && m != nil && m.Kind == protocol.KindInstance {
		refusal = s.mayCall(protocol.MayAdminister)
	}
	if len(s.asks) >= protocol.MaxAsks || s.asked+len(f.Body) > maxAskedBytes {
		refusal = errTooManyAsks()
	}
	f.From = s.sender
	h.begin(&ask{request: c, session: s, stream: f.Stream}, refusal)
	return nil
}

func errTooManyAsks() *protocol.CallError {
	return protocol.NotRun(protocol.CallUnavailable, "no more than %d requests, of %d bytes in all, can be in flight on a connection", protocol.MaxAsks, maxAskedBytes)
}

// begin sends an ask on its way, or answers it with a refusal.
func (h *hub) begin(a *ask, refusal *protocol.CallError) {
	c, f := a.request, &a.request.frame
	c.users++
	f.Type, c.cost, a.legs = protocol.TypeAsked, protocol.MessageCost(1, len(f.Body)), map[*leg]struct{}{}
	if a.session != nil {
		a.session.asks[a.stream] = a
		a.session.asked += len(f.Body)
	}
	if refusal == nil {
		refusal = f.To.Check(f.Name != "")
	}
	refusal = cmp.Or(refusal, h.checkFull())
	var away bool
	switch {
	case refusal != nil:
	case f.Name == "":
		h.totals.Requests++
		refusal, away = h.request(a)
	case f.To.Kind == protocol.ToProgram:
		refusal, away = h.callProgram(a)
	default:
		refusal, away = h.callMember(a)
	}
	if refusal != nil {
		h.answer(a, &protocol.MessageFrame{Failure: refusal, Away: away}, nil)
	}
}

func (h *hub) checkFull() *protocol.CallError {
	if h.held > h.limits.Held || h.legs >= maxLegs {
		return protocol.NotRun(protocol.CallUnavailable, "the message server is full: it holds %d bytes and %d requests", h.held, h.legs)
	}
	return nil
}

func (h *hub) newLeg(a *ask, sub *subscription) *leg {
	h.lastLeg++
	h.legs++
	l := &leg{ask: a, id: h.lastLeg, to: sub.session, from: sub.session.sender}
	if sub.member != nil {
		l.from.Member = sub.member.Name
	}
	a.legs[l], l.to.legs[l.id] = struct{}{}, l
	return l
}

// request puts an ask among the receivers' messages, so that it keeps its place in the sender's order.
func (h *hub) request(a *ask) (refusal *protocol.CallError, isAway bool) {
	to := a.request.frame.To
	subs, away, refusal := h.receivers(to)
	switch {
	case refusal != nil:
		return refusal, false
	case len(subs) == 0 && len(away) > 0:
		return errAway(away[0].Name), true
	case len(subs) == 0 && to.Kind == protocol.ToTopic:
		return h.unknown("subscriber to the topic", to.Name, maps.Keys(h.topics)), false
	case len(subs) == 0:
		return protocol.NotRun(protocol.CallUnavailable, "no inbox takes messages to %v", to), false
	}
	legs := make([]*leg, len(subs))
	for i, sub := range subs {
		legs[i] = h.newLeg(a, sub)
	}
	for _, m := range away {
		h.answer(a, &protocol.MessageFrame{From: protocol.Sender{Member: m.Name}, Failure: errAway(m.Name)}, nil)
	}
	for i, sub := range subs {
		h.enqueue(sub, waiting{a.request, legs[i]})
	}
	return nil, false
}

func (m *member) takesCalls() bool {
	return m.calls < protocol.MaxCalls && m.sub.session.queued < callsBelow
}

// call passes the member's inbox, since calls run side by side.
func (h *hub) call(a *ask, m *member) {
	l, f := h.newLeg(a, m.sub), a.request.frame
	l.member, l.sent, f.Stream, f.ID = m, true, m.sub.stream, l.id
	if m.calls++; a.session != nil {
		h.totals.Calls++
	}
	l.to.send(&f, a.request)
}

func (h *hub) callMember(a *ask) (refusal *protocol.CallError, away bool) {
	m, refusal := h.memberNamed(a.request.frame.To.Name)
	switch {
	case refusal != nil:
		return refusal, false
	case m.sub == nil:
		return errAway(m.Name), true
	case !m.takesCalls():
		return protocol.NotRun(protocol.CallUnavailable, "%s is busy with %d calls", m.Name, m.calls), false
	}
	h.call(a, m)
	return nil, false
}

// callProgram picks the least busy registration that the call has not been to.
func (h *hub) callProgram(a *ask) (refusal *protocol.CallError, away bool) {
	f := &a.request.frame
	p := h.programs[f.To.Name]
	if p == nil {
		return h.unknown("registered program", f.To.Name, maps.Keys(h.programs)), false
	}
	// If none lists the function, one is asked: it may have been added since, and else the program names near matches.
	listed := slices.ContainsFunc(p.registrations, func(m *member) bool { return m.serves[f.Name] })
	var room [16]*member
	ready := room[:0]
	for _, m := range p.registrations {
		switch {
		case m.State != protocol.StateRunning || listed && !m.serves[f.Name] || slices.Contains(a.tried, m):
		case m.sub == nil:
			away = true
		case m.takesCalls():
			ready = append(ready, m)
		}
	}
	best := balance.Pick(&p.picker, ready, func(m *member) balance.Load { return balance.Load{Active: m.calls} })
	if best < 0 {
		return protocol.NotRun(protocol.CallUnavailable, "every registration of the program %s is busy, stopping or not connected", f.To.Name), away
	}
	a.tried = append(a.tried, ready[best])
	h.call(a, ready[best])
	return nil, false
}

func (h *hub) respond(s *session, c *chunk) {
	if l := s.legs[c.frame.ID]; l != nil {
		h.endLeg(l, &protocol.MessageFrame{Failure: c.frame.Failure, Body: c.frame.Body}, c)
	}
}

func (h *hub) failLeg(l *leg, failure *protocol.CallError) {
	h.endLeg(l, &protocol.MessageFrame{Failure: failure}, nil)
}

func (h *hub) endLeg(l *leg, f *protocol.MessageFrame, shared *chunk) {
	h.dropLeg(l)
	a := l.ask
	if f.From = l.from; f.Failure != nil {
		f.Failure.Elsewhere = nil // a receiver does not tell callers where to connect
		if a.movesOn(f.Failure) {
			if refusal, _ := h.callProgram(a); refusal == nil {
				return
			}
		}
	}
	h.answer(a, f, shared)
}

// movesOn reports whether a call to a program goes to another registration after a failure.
func (a *ask) movesOn(failure *protocol.CallError) bool {
	if failure.MayHaveRun || len(a.tried) == 0 || len(a.tried) >= maxTries {
		return false
	}
	// One that does not list the function was asked only because none does.
	return !errors.Is(failure, protocol.CallUnknown) || a.tried[len(a.tried)-1].serves[a.request.frame.Name]
}

func (h *hub) dropLeg(l *leg) {
	l.over = true
	h.legs--
	delete(l.ask.legs, l)
	if delete(l.to.legs, l.id); l.member != nil {
		l.member.calls--
	}
}

// answer passes one answer on, and ends the ask with the last.
func (h *hub) answer(a *ask, f *protocol.MessageFrame, shared *chunk) {
	if f.Count = len(a.legs); a.session == nil {
		a.answer(f)
	} else {
		a.session.answer(a.stream, f, shared)
	}
	if len(a.legs) == 0 {
		h.cancel(a)
	}
}

func (s *session) answer(stream uint32, f *protocol.MessageFrame, shared *chunk) {
	if f.Type, f.Stream = protocol.TypeAnswer, stream; s.queued > callsBelow && f.Failure == nil {
		f.Body, f.Failure = nil, protocol.MaybeRun(protocol.CallLost, "the reply was dropped, since the caller has %d bytes still to read", s.queued)
	}
	s.send(f, shared)
}

// cancel ends an ask without another answer.
func (h *hub) cancel(a *ask) {
	if a.request == nil {
		return
	}
	for l := range a.legs {
		if h.dropLeg(l); l.sent {
			l.to.send(&protocol.MessageFrame{Type: protocol.TypeWithdraw, ID: l.id}, nil)
		}
	}
	if a.session != nil {
		delete(a.session.asks, a.stream)
		a.session.asked -= len(a.request.frame.Body)
	}
	h.release(a.request)
	a.request = nil
}
