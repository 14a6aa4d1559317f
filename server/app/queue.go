package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/schedule"
)

// Priority orders the requests of one queue. The highest runs first, and the lowest is shed first.
type Priority = admission.Priority

// The priorities.
const (
	Low    = admission.Low
	Normal = admission.Normal
	High   = admission.High
)

// Priorities gives each of some routes, functions or callers its priority.
type Priorities map[string]Priority

// Queue bounds how much of some work runs at once, and how much may wait. The
// configuration, app.queues.NAME, overrides each field without a restart.
type Queue struct {
	// Name is empty for the application's own queue, which has all work that no other has.
	Name string
	// Parallel is how many requests each worker runs at once. Only the application's own queue has a default.
	Parallel int
	// Length is how many requests may wait, and Wait for how long. Zero is the default: 16,384 and 30 s.
	Length int
	Wait   time.Duration

	// Routes are like "/reports" or "admin.example.com/export". The longest that matches counts.
	Routes    Priorities
	Functions Priorities
	// Callers are names of tokens, or "app:NAME". Their calls have this priority in place of the function's.
	Callers Priorities

	// Timeout ends a request that has run for this long. After TripAfter of those in a row, the
	// queue refuses all but a probe now and then, until one succeeds. Zero is never, for both.
	Timeout   time.Duration
	TripAfter int
}

// RegisterQueue declares a queue. Call it before ListenAndServe or Serve; it panics afterwards,
// and if a field is bad or the name, a route or a function is taken.
//
//	app.RegisterQueue(app.Queue{Name: "reports", Parallel: 4, Routes: app.Priorities{"/reports": app.Normal}})
func RegisterQueue(queue Queue) { queues.register(queue, nil) }

// resizer is the slot values of a queue.
type resizer func(ctx context.Context, size int) (int, error)

// queueSet is the program's queues.
type queueSet struct {
	mu       sync.Mutex // held through a resize
	app      string
	declared []schedule.Declaration
	resizers []resizer // nil for a queue without slot values
	// running ends when the slots are to be removed.
	running context.Context
	end     context.CancelFunc
}

var queues queueSet

// ownQueue stands for the application's name where that is not known.
const ownQueue = "default"

func (s *queueSet) register(queue Queue, resize resizer) {
	beforeServing("the queue " + cmp.Or(queue.Name, ownQueue))
	s.mu.Lock()
	defer s.mu.Unlock()
	d := queue.declaration()
	if queue.Name != "" || resize != nil {
		d.Parallel = &queue.Parallel
	}
	if err := schedule.CheckAll(ownQueue, append(s.declared, d)); err != nil {
		panic("weft: " + err.Error())
	}
	before := len(s.declared)
	if before == 0 {
		addPart(part{start: s.start, hello: s.hello, stop: s.stop})
	}
	s.declared, s.resizers = append(s.declared, d), append(s.resizers, resize)
	untilTestEnds(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		kept := min(before, len(s.declared))
		s.declared, s.resizers = s.declared[:kept], s.resizers[:kept]
	})
}

func (q Queue) declaration() schedule.Declaration {
	return schedule.Declaration{
		Name: q.Name, Parallel: unlessZero(q.Parallel), Length: unlessZero(q.Length), Wait: unlessZero(q.Wait),
		Timeout: unlessZero(q.Timeout), TripAfter: unlessZero(q.TripAfter),
		Routes: q.Routes.rules(), Functions: q.Functions.rules(), Callers: q.Callers.rules(),
	}
}

func unlessZero[T ~int | ~int64](value T) *T {
	if value == 0 {
		return nil
	}
	return &value
}

func (p Priorities) rules() (rules []schedule.Rule) {
	for _, name := range slices.Sorted(maps.Keys(p)) {
		rules = append(rules, schedule.Rule{Name: name, Priority: p[name]})
	}
	return rules
}

func (s *queueSet) start(ctx context.Context, assignment control.Assignment) error {
	s.mu.Lock()
	s.app = cmp.Or(assignment.App, ownQueue)
	s.running, s.end = context.WithCancel(context.Background())
	s.mu.Unlock()
	for _, d := range s.declarations() {
		for _, rule := range d.Functions {
			if !functions.Has(rule.Name) {
				return fmt.Errorf("the queue %s: %s", cmp.Or(d.Name, s.app), nearmatch.Unknown("function", rule.Name, functions.Names()))
			}
		}
	}
	sizes, err := followQueueSizes(ctx, s)
	if err == nil {
		err = s.resize(ctx, sizes)
	}
	if err != nil {
		s.stop()
	}
	return err
}

// resize gives each queue as many slot values as sizes says, or else as the code does.
func (s *queueSet) resize(ctx context.Context, sizes control.QueueSizes) (failure error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, resize := range s.resizers {
		if err := cmp.Or(ctx.Err(), s.running.Err()); err != nil {
			return cmp.Or(failure, err)
		} else if resize == nil {
			continue
		}
		d := &s.declared[i]
		name := cmp.Or(d.Name, s.app)
		var err error
		if d.Created, err = resize(ctx, cmp.Or(sizes[name], *d.Parallel)); err != nil {
			failure = errors.Join(failure, fmt.Errorf("creating slot %d of the queue %s: %w", d.Created+1, name, err))
		}
	}
	return failure
}

func (s *queueSet) declarations() []schedule.Declaration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.declared)
}

func (s *queueSet) hello(hello *control.Message) { hello.Queues = s.declarations() }

func (s *queueSet) stop() {
	s.end()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, resize := range slices.Backward(s.resizers) {
		if resize != nil {
			_, _ = resize(s.running, 0) // only creating can fail
		}
	}
}
