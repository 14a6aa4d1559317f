package message

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/protocol"
)

// subscription is a stream to a client: of a topic, of a member's inbox, or of member events.
type subscription struct {
	session *session
	stream  uint32
	closed  bool

	topic   string
	member  *member
	watches bool
	loads   bool

	unconsumed int // the cost of what the client has been sent
	backlog    []waiting
	behind     int // the cost of backlog
	missed     int // before backlog
	blocked    bool
	pacesUntil time.Time
}

type waiting struct {
	chunk *chunk
	leg   *leg // if it is a request
}

func (h *hub) openStream(s *session, f *protocol.MessageFrame) {
	sub := &subscription{session: s, stream: f.Stream}
	var err error
	switch {
	case len(s.streams) >= protocol.MaxSubscriptions || h.subscriptions >= maxSubscriptions:
		err = protocol.Exceeded("subscriptions", "no more than %d subscriptions are allowed for a client, and %d in all", protocol.MaxSubscriptions, maxSubscriptions)
	case f.Type == protocol.TypeSubscribe:
		err = h.subscribe(sub, f.Name)
	case f.Type == protocol.TypeJoin:
		err = h.join(sub, f.Member, f.Inbox)
	default:
		err = h.watch(sub, f.Loads)
	}
	if err != nil {
		s.refuse(f.Stream, err)
		return
	}
	s.streams[f.Stream] = sub
	h.subscriptions++
}

func (s *session) refuse(stream uint32, err error) {
	refusal, ok := errors.AsType[*protocol.Error](err)
	if !ok {
		refusal = protocol.Errorf(protocol.CodeInvalid, "%v", err)
	}
	s.send(&protocol.MessageFrame{Type: protocol.TypeRefused, Stream: stream, Refusal: refusal}, nil)
}

func (sub *subscription) accept() { sub.session.tell(protocol.TypeAccepted, sub.stream, 0) }

func (h *hub) subscribe(sub *subscription, topic string) error {
	if err := errors.Join(sub.session.require(protocol.MayCall), protocol.CheckName("topic", topic)); err != nil {
		return err
	}
	sub.topic = topic
	h.topics[topic] = append(h.topics[topic], sub)
	sub.accept()
	return nil
}

// closeStream is the client's wish, so a member stops.
func (h *hub) closeStream(sub *subscription) {
	m := sub.member
	if h.unsubscribe(sub); m != nil {
		h.remove(m, protocol.EventStop)
	}
}

func without[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}

func (h *hub) unsubscribe(sub *subscription) {
	s := sub.session
	delete(s.streams, sub.stream)
	h.subscriptions--
	switch sub.closed = true; {
	case sub.member != nil:
		if sub.member.sub = nil; !s.closed && s.sender.Member == sub.member.Name {
			s.sender.Member = h.connectedMember(s)
		}
	case sub.watches:
		h.watchers = without(h.watchers, sub)
	default:
		if h.topics[sub.topic] = without(h.topics[sub.topic], sub); len(h.topics[sub.topic]) == 0 {
			delete(h.topics, sub.topic)
		}
	}
	h.trim(sub, 0)
	h.creditPaced()
}

// connectedMember returns the name of a session's earliest member, or "".
func (h *hub) connectedMember(s *session) string {
	for _, m := range h.byLease[s.Lease] {
		if m.sub != nil {
			return m.Name
		}
	}
	return ""
}

// receivers returns who gets a message to an address, and the members that would if they were connected.
func (h *hub) receivers(to protocol.Address) (subs []*subscription, away []*member, refusal *protocol.CallError) {
	add := func(m *member) {
		if m.sub != nil {
			subs = append(subs, m.sub)
		} else {
			away = append(away, m)
		}
	}
	switch to.Kind {
	case protocol.ToTopic:
		return h.topics[to.Name], nil, nil
	case protocol.ToMember:
		m, refusal := h.memberNamed(to.Name)
		if refusal != nil {
			return nil, nil, refusal
		}
		if !m.inbox {
			return nil, nil, protocol.NotRun(protocol.CallUnavailable, "the member %s has no inbox", to.Name)
		}
		add(m)
		return subs, away, nil
	case protocol.ToGroup:
		to.Name = h.groupSpelling(to.Name)
		if refusal := h.checkGroup(to.Name); refusal != nil {
			return nil, nil, refusal
		}
	}
	for _, m := range h.members {
		if m.inbox && (to.Kind == protocol.ToAll || h.inGroup(to.Name, m.instance())) {
			add(m)
		}
	}
	return subs, away, nil
}

func (h *hub) memberNamed(name string) (*member, *protocol.CallError) {
	if m := h.members[name]; m != nil {
		return m, nil
	}
	if instance, _, _ := strings.Cut(name, "/"); h.instances[instance] != nil && h.instances[instance].workers[name] != nil {
		return nil, protocol.NotRun(protocol.CallUnavailable, "the worker %s takes no messages; its application has no inbox", name)
	}
	return nil, h.unknown("member", name, maps.Keys(h.members))
}

func errAway(name string) *protocol.CallError {
	return protocol.NotRun(protocol.CallUnavailable, "%s is not connected to central services", name)
}

func (p *Peer) mayCall(anyOf ...protocol.TokenScope) *protocol.CallError {
	if err := p.require(anyOf...); err != nil {
		return protocol.NotRun(protocol.CallForbidden, "%v", err)
	}
	return nil
}

func (h *hub) send(s *session, c *chunk) {
	f := &c.frame
	f.Type, f.From, c.cost = protocol.TypeMessages, s.sender, protocol.MessageCost(f.Count, len(f.Body))
	s.owed += c.cost
	defer h.credit(s)
	refusal := s.mayCall(protocol.MayCall)
	if refusal == nil {
		refusal = f.To.Check(false)
	}
	var subs []*subscription
	if refusal == nil {
		subs, _, refusal = h.receivers(f.To)
	}
	away := refusal == nil && len(subs) == 0 && f.To.Kind == protocol.ToMember
	if away {
		refusal = errAway(f.To.Name)
	}
	if refusal != nil {
		s.send(&protocol.MessageFrame{Type: protocol.TypeAnswer, Stream: f.Stream, Failure: refusal, Away: away}, nil)
		return
	}
	if h.totals.Sent += uint64(f.Count); f.Count > 0 {
		for _, sub := range subs {
			if h.enqueue(sub, waiting{chunk: c}); h.paces(sub) {
				s.pacedBy[sub] = struct{}{}
			}
		}
	}
	receivers := len(subs)
	if f.To.Kind == protocol.ToTopic && h.overhear != nil {
		receivers += h.overhear(f)
	}
	if f.Stream != 0 {
		s.tell(protocol.TypeAccepted, f.Stream, receivers)
	}
}
