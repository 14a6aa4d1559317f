package icm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/schedule"
)

// What a controller can ask its ICM. None of it needs a slot.
const (
	QuestionQueues   = "queues"   // nothing, to a list of schedule.Status
	QuestionRequests = "requests" // a RequestFilter, to a list of Request, the oldest first
	QuestionCancel   = "cancel"   // the ID of a Request, to whether it was still there
)

const (
	// MaxListed bounds a listing of requests.
	MaxListed = 1000
	// maxUntold bounds the events that wait for the controller. Further ones are dropped.
	maxUntold = 1024
)

// QueueEvent is the Settings of a control.QueueEvent.
type QueueEvent struct {
	Queue string          `json:"queue"`
	Event admission.Event `json:"event"`
}

// RequestFilter chooses requests. The zero value is those that a worker has.
type RequestFilter struct {
	App     string `json:"app,omitzero"`
	Queue   string `json:"queue,omitzero"`
	Waiting bool   `json:"waiting,omitzero"` // also those that wait for a slot
}

// Request is a request or call in progress.
type Request struct {
	ID    string `json:"id"`
	App   string `json:"app"`
	Queue string `json:"queue"`
	// State is waiting, running, streaming, hijacked, or abandoned if the handler runs on without a client.
	State    string             `json:"state"`
	Priority admission.Priority `json:"priority"`
	// What is a method, host and path without the query, or "call" and a function.
	What string `json:"what"`
	// Client is an address, or the name of a caller's token.
	Client string        `json:"client"`
	Age    time.Duration `json:"age_ns"`
	Peer   int           `json:"peer,omitzero"` // its worker
}

func (m *icm) newScheduler() {
	began := time.Now()
	m.events = make(chan QueueEvent, maxUntold)
	m.scheduler = schedule.New(schedule.Options{
		Length: m.settings.QueueLength, Wait: time.Duration(m.settings.QueueTimeout),
		Now: func() time.Duration { return time.Since(began) },
		Report: func(queue string, event admission.Event) {
			select {
			case m.events <- QueueEvent{queue, event}:
			default:
			}
		},
	})
}

func (m *icm) tellEvents() {
	for event := range m.events {
		encoded, _ := json.Marshal(event) // plain data
		m.tell(control.Message{Kind: control.QueueEvent, Settings: encoded})
	}
}

func (l *loop) tickQueues() {
	l.counters[counters.QueueLoad].Store(l.icm.scheduler.Tick())
	l.bulletin.post(l.icm.scheduler)
}

func (m *icm) answerer(question string) control.Answerer {
	switch question {
	case QuestionQueues:
		return control.JSON(func(struct{}) ([]schedule.Status, error) { return m.scheduler.List(), nil })
	case QuestionRequests:
		return control.JSON(func(filter RequestFilter) ([]Request, error) {
			requests := collect(m, func(l *loop) []Request { return l.listRequests(filter) })
			slices.SortStableFunc(requests, func(a, b Request) int { return cmp.Compare(b.Age, a.Age) })
			return requests[:min(len(requests), MaxListed)], nil
		})
	case QuestionBusy:
		return control.JSON(m.busy)
	case QuestionPeers:
		return control.JSON(m.peers)
	case QuestionCancel:
		return control.JSON(func(id string) (bool, error) {
			found := collect(m, func(l *loop) []error { return l.cancelRequest(id) })
			return len(found) > 0, cmp.Or(found...)
		})
	}
	return nil
}

// collect joins what every loop has to list.
func collect[T any](m *icm, list func(*loop) []T) (all []T) {
	var mu sync.Mutex
	m.inEveryLoop(func(l *loop) {
		own := list(l)
		mu.Lock()
		defer mu.Unlock()
		all = append(all, own...)
	})
	return all
}

// inProgress lists the exchanges that wait or run.
func (l *loop) inProgress() []*exchange {
	all := l.queued()
	for _, k := range l.links {
		all = append(all, k.streams...)
	}
	return slices.DeleteFunc(all, func(x *exchange) bool { return x == nil })
}

func (l *loop) listRequests(filter RequestFilter) (requests []Request) {
	chosen := slices.DeleteFunc(l.inProgress(), func(x *exchange) bool {
		return x.queued && !filter.Waiting || cmp.Or(filter.App, x.place.App) != x.place.App || cmp.Or(filter.Queue, x.place.Queue.Name) != x.place.Queue.Name
	})
	slices.SortFunc(chosen, func(a, b *exchange) int { return cmp.Compare(a.id, b.id) })
	for _, x := range chosen[:min(len(chosen), MaxListed)] {
		x.keepLabel()
		r := Request{
			ID: strconv.FormatUint(l.publicID(x), 10), App: x.place.App, Queue: x.place.Queue.Name, State: x.state(), Priority: x.place.Priority(x.call.caller),
			What: x.label.what(), Client: x.call.caller, Age: time.Duration(l.now-x.arrived) * TickPeriod,
		}
		if x.conn != nil {
			r.Client = string(x.conn.remote)
		}
		if x.link != nil {
			r.Peer = x.link.worker
		}
		requests = append(requests, r)
	}
	return requests
}

func (l *loop) publicID(x *exchange) uint64 { return x.id*uint64(len(l.icm.loops)) + uint64(l.index) }

func (x *exchange) state() string {
	switch {
	case x.queued:
		return "waiting"
	case x.hijacking:
		return "hijacked"
	case x.origin == nil:
		return "abandoned"
	case x.isStream:
		return "streaming"
	}
	return "running"
}

// cancelRequest returns one outcome if the loop has the request, and none if not.
func (l *loop) cancelRequest(id string) []error {
	const text = "an operator cancelled it"
	number, _ := strconv.ParseUint(id, 10, 64) // none has 0
	all := l.inProgress()
	i := slices.IndexFunc(all, func(x *exchange) bool { return l.publicID(x) == number })
	if i < 0 {
		return nil
	}
	switch x := all[i]; {
	case x.origin == nil:
		return []error{fmt.Errorf("the request is %s, so only its handler or a restart of its worker can end it", x.state())}
	case x.sent == 0:
		x.origin.cancel(x, http.StatusServiceUnavailable, text)
	default:
		x.origin.cancel(x, http.StatusBadGateway, text)
	}
	return []error{nil}
}
