package daemon

import (
	"bytes"
	"sync"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/internal/daemon/dispatch"
)

const (
	// maxOverheard bounds the messages that wait to be put into mailboxes. More are counted as missed.
	maxOverheard = 64 << 20
	// overheardCost is about what each takes beside its data.
	overheardCost = 160
)

// topicQueue takes messages from the message server, which must not wait for the dispatcher.
type topicQueue struct {
	mutex       sync.Mutex
	subscribers map[string]int
	frames      []protocol.MessageFrame
	cost        int
	lost        map[string]uint64

	unpacked []dispatch.Publication // belongs to Run
}

func (q *topicQueue) subscribed(topic string, daemons int) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if q.subscribers[topic] = daemons; daemons == 0 {
		delete(q.subscribers, topic)
	}
}

// Overhear takes a batch of messages to a topic, and returns how many daemons have subscribed.
func (s *Service) Overhear(f *protocol.MessageFrame) (daemons int) {
	q := &s.topics
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if daemons = q.subscribers[f.To.Name]; daemons == 0 || f.Count == 0 {
		return daemons
	}
	if cost := q.cost + len(f.Body) + f.Count*overheardCost; cost > maxOverheard {
		q.lost[f.To.Name] += uint64(f.Count)
	} else {
		q.cost = cost
		q.frames = append(q.frames, protocol.MessageFrame{To: f.To, From: f.From, Tenant: f.Tenant, User: f.User, Trace: f.Trace, Body: bytes.Clone(f.Body)})
	}
	s.signal()
	return daemons
}

// unpack takes what has been overheard, once the last lot is in the mailboxes.
func (q *topicQueue) unpack() {
	if len(q.unpacked) > 0 {
		return
	}
	q.mutex.Lock()
	frames := q.frames
	for topic, lost := range q.lost {
		q.unpacked = append(q.unpacked, dispatch.Publication{Topic: topic, Lost: lost})
	}
	clear(q.lost)
	q.frames, q.cost = nil, 0
	q.mutex.Unlock()
	for _, f := range frames {
		for data, rest, ok := protocol.UnpackMessage(f.Body); ok; data, rest, ok = protocol.UnpackMessage(rest) {
			p := dispatch.Publication{Topic: f.To.Name, From: protocol.DaemonCaller{Token: f.From.Token, Tenant: f.Tenant, User: f.User}, Trace: f.Trace, Data: pcp.Enclose(data)}
			if len(p.Data) > protocol.MaxDaemonMessage {
				p.Data, p.Lost = nil, 1
			}
			q.unpacked = append(q.unpacked, p)
		}
	}
}

// publish reports false if it should be called again.
func (q *topicQueue) publish(x *dispatch.Dispatcher) (done bool) {
	if len(q.unpacked) == 0 {
		return true
	}
	for len(q.unpacked) > 0 && x.Publish(&q.unpacked[0]) {
		q.unpacked[0], q.unpacked = dispatch.Publication{}, q.unpacked[1:]
	}
	if len(q.unpacked) > 0 {
		return false
	}
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.unpacked = nil
	return len(q.frames)+len(q.lost) == 0
}
