package servicegraph

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/weft/weft/server/internal/guard"
)

// ErrUnavailable is the error of a lookup while its service does not run.
var ErrUnavailable = errors.New("the service is not available")

// Observer is told what goes wrong. Its functions must not call the Set.
type Observer struct {
	// Trouble is a failure of a service that is not core, or of any stop.
	Trouble func(error)
	// CoreFailed is a failure of a core service after its start. The services that need it run on until Close.
	CoreFailed func(error)
}

// Set is the services of one process. It starts or stops one at a time.
type Set struct {
	order    []*node
	byKey    map[Key]*node
	observer Observer
	open     context.Context // ends with Close
	close    context.CancelFunc
	mu       sync.Mutex
}

// New names a cycle, a missing dependency or a duplicate. It starts nothing.
func New(services []Service, observer Observer) (*Set, error) {
	order, byKey, err := arrange(services)
	if err != nil {
		return nil, err
	}
	s := &Set{order: order, byKey: byKey, observer: observer}
	s.open, s.close = context.WithCancel(context.Background())
	for _, n := range order {
		n.show(Waiting, "")
	}
	return s, nil
}

// Start starts all but the held services and those that need them; a core service cannot
// be held. It fails if a core service does, or ctx ends. Call Close in any case.
func (s *Set) Start(ctx context.Context, held []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range s.order {
		n.held = !n.Core && slices.Contains(held, n.Name)
	}
	return s.settle(ctx)
}

// Obey carries out an order. A stop takes the services that need the named one
// along, and a start brings them back. Either may be repeated.
func (s *Set) Obey(order Order) error {
	if err := order.Check(s.List()); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.order[slices.IndexFunc(s.order, func(n *node) bool { return n.Name == order.Service })]
	n.held, n.failure = order.Stop, nil
	if err := s.settle(s.open); err != nil {
		return err
	} else if shown := n.view.Load(); shown.reason != "" {
		return errors.New(shown.describe(n.Name))
	}
	return nil
}

// settle stops what may not run, the last first, and then starts what may.
func (s *Set) settle(ctx context.Context) error {
	if s.open.Err() != nil {
		return errors.New("the application is stopping")
	}
	for _, n := range s.order {
		n.judge()
	}
	s.stopAll(func(n *node) bool { return !n.mayRun })
	for _, n := range s.order {
		if n.judge(); n.mayRun && n.current == nil {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if n.failure = n.start(ctx, func(r *run, err error) { s.failed(n, r, err) }); n.failure != nil {
				err := fmt.Errorf("the service %s did not start: %w", n.Name, n.failure)
				if n.mayRun = false; n.Core || ctx.Err() != nil {
					n.show(Failed, guard.Summary(n.failure))
					return err
				}
				s.observer.Trouble(err)
			}
		}
		switch {
		case n.mayRun:
		case n.failure != nil:
			n.show(Failed, guard.Summary(n.failure))
		case !n.held:
			n.show(Waiting, "it needs "+n.obstacle().Name)
		case n.view.Load().state != Stopped:
			n.show(Stopped, "")
		}
	}
	return nil
}

func (s *Set) stopAll(selected func(*node) bool) {
	for _, n := range slices.Backward(s.order) {
		if n.current == nil || !selected(n) {
			continue
		}
		var reason string
		if err := n.stop(); err != nil {
			reason = "not cleanly: " + guard.Summary(err)
			s.observer.Trouble(fmt.Errorf("the service %s did not stop cleanly: %w", n.Name, err))
		}
		n.show(Stopped, reason)
	}
}

func (s *Set) failed(n *node, r *run, cause error) {
	if n.Core {
		s.observer.CoreFailed(fmt.Errorf("the core service %s failed: %w", n.Name, cause))
		return
	}
	s.observer.Trouble(fmt.Errorf("the service %s failed: %w", n.Name, cause))
	s.mu.Lock()
	defer s.mu.Unlock()
	if n.current == r {
		n.failure = cause
		_ = s.settle(s.open) // it starts nothing, so it fails only after Close
	}
}

// Close stops all services, the last first.
func (s *Set) Close() {
	s.close()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopAll(func(*node) bool { return true })
}

// Find returns the value of a running service. In the context of a Start it finds only what that service needs.
func (s *Set) Find(ctx context.Context, key Key) (Value, error) {
	n := s.byKey[key]
	if n == nil {
		return nil, fmt.Errorf("no service provides %v", key)
	}
	if starter, starting := ctx.Value(starterKey{}).(*node); starting && !slices.Contains(starter.needs, n) {
		return nil, fmt.Errorf("the service %s uses %v, which is not among its Needs", starter.Name, key)
	}
	shown := n.view.Load()
	if shown.state != Running {
		return nil, fmt.Errorf("%w: %s", ErrUnavailable, shown.describe(n.Name))
	}
	return shown.value, nil
}

func (v *view) describe(name string) string {
	text := name + " is " + string(v.state)
	if v.state == Failed {
		text = name + " has failed"
	}
	if v.reason != "" {
		text += ": " + v.reason
	}
	return text
}

// List returns the services in the order of their start.
func (s *Set) List() []Status {
	rows := make([]Status, len(s.order))
	for i, n := range s.order {
		shown := n.view.Load()
		rows[i] = Status{Name: n.Name, State: shown.state, Reason: shown.reason, Since: shown.since, Core: n.Core, Needs: []string{}}
		for _, needed := range n.needs {
			rows[i].Needs = append(rows[i].Needs, needed.Name)
		}
	}
	return rows
}
