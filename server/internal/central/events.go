package central

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/store"
)

const (
	// FunctionEvents takes a store.EventFilter and returns a list of store.Event.
	FunctionEvents = "weft.events"
	// QueueTopic is where controllers publish the events of queues.
	QueueTopic = "weft.queues"

	// eventDelay gathers a burst of events into one transaction, and spaces out attempts while the database is away.
	eventDelay = time.Second
	// maxUnstoredEvents is how many events wait for the database. The oldest are dropped.
	maxUnstoredEvents = 1000
)

// eventLog turns what the message server and the controllers announce into a history.
type eventLog struct {
	added   chan struct{}
	storing sync.Mutex

	mutex     sync.Mutex
	unstored  []store.Event
	standings map[string]standing // by member
}

// standing is the part of a member whose changes are events.
type standing struct {
	state   string
	drained bool
}

func newEventLog() *eventLog {
	return &eventLog{added: make(chan struct{}, 1), standings: map[string]standing{}}
}

// add needs the mutex.
func (l *eventLog) add(events ...store.Event) {
	l.unstored = append(l.unstored, events...)
	l.unstored = l.unstored[max(0, len(l.unstored)-maxUnstoredEvents):]
	select {
	case l.added <- struct{}{}:
	default:
	}
}

// noteMember runs under the message server's mutex.
func (l *eventLog) noteMember(kind protocol.MemberEventKind, m *protocol.Member) {
	instance := m.Instance
	switch m.Kind {
	case protocol.KindInstance:
		instance = m.Name
	case protocol.KindWorker, protocol.KindProgram:
	default:
		return
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	add := func(event string) {
		l.add(store.Event{Time: time.Now(), Kind: string(m.Kind), Event: event, Subject: m.Name, Instance: instance})
	}
	before := l.standings[m.Name]
	l.standings[m.Name] = standing{m.State, m.Drained}
	switch kind {
	case protocol.EventStart:
		add("joined")
	case protocol.EventStop:
		delete(l.standings, m.Name)
		add("left")
	case protocol.EventFailure:
		delete(l.standings, m.Name)
		add("failed")
	case protocol.EventChange:
		if m.State != before.state {
			add(m.State)
		}
		if m.Drained && !before.drained {
			add("drained")
		} else if before.drained && !m.Drained {
			add("resumed")
		}
	}
}

// overhear sees each batch of messages to a topic. Anyone may publish to QueueTopic, but only an instance makes history.
func (s *Server) overhear(f *protocol.MessageFrame) int {
	if f.To.Name == QueueTopic && s.authority.Keyring()[f.From.Token].Scopes.Allow(protocol.MayJoin) {
		s.events.noteQueues(f.Body)
	}
	return s.daemons.Overhear(f)
}

func (l *eventLog) noteQueues(packed []byte) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for data, rest, ok := protocol.UnpackMessage(packed); ok; data, rest, ok = protocol.UnpackMessage(rest) {
		var e struct{ Instance, Queue, Event string }
		if json.Unmarshal(data, &e) == nil && e.Queue != "" {
			l.add(store.Event{Time: time.Now(), Kind: "queue", Event: e.Event, Subject: e.Queue, Instance: e.Instance})
		}
	}
}

func (s *Server) serveEvents() error {
	s.Serve(FunctionEvents, protocol.MayRead, reading(s.listEvents))
	members := s.messages.Members()
	host, _ := os.Hostname() // the event does without
	s.events.mutex.Lock()
	defer s.events.mutex.Unlock()
	for _, m := range members {
		s.events.standings[m.Name] = standing{m.State, m.Drained}
	}
	s.events.add(store.Event{Time: time.Now(), Kind: "central", Event: "started", Subject: host})
	return nil
}

func (s *Server) listEvents(ctx context.Context, filter store.EventFilter) ([]store.Event, error) {
	_ = s.storeEvents(ctx) // a database that is full can still be read
	filter.Limit = min(max(filter.Limit, 1), store.MaxAuditPage)
	return s.database.Events(ctx, filter)
}

// keepEvents stores events until the server stops.
func (s *Server) keepEvents() {
	for s.life.Err() == nil {
		select {
		case <-s.events.added:
		case <-s.life.Done():
		}
		if waits.Sleep(s.life, eventDelay) {
			_ = s.storeEvents(s.life) // it is tried again
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), eventDelay)
	defer cancel()
	_ = s.storeEvents(ctx) // the controllers' logs have them too
}

func (s *Server) storeEvents(ctx context.Context) error {
	l := s.events
	l.storing.Lock()
	defer l.storing.Unlock()
	l.mutex.Lock()
	events := l.unstored
	l.unstored = nil
	l.mutex.Unlock()
	if len(events) == 0 {
		return nil
	}
	err := s.database.AddEvents(ctx, events)
	if err != nil {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		events, l.unstored = slices.Concat(events, l.unstored), nil
		l.add(events...)
	}
	return err
}
