package app

import (
	"context"
	"slices"
	"sync"

	"github.com/weft/weft/server/internal/control"
)

// part is something that works beside the handler, such as a queue's consumer. The same calls are made
// in a worker, in a program that was started alone, and under apptest, where a process goes through them
// once for each test, so start must begin afresh. None is made for a one-time step. Any may be nil.
type part struct {
	// start runs once the data sources are open and the services run. ctx bounds only the call.
	start func(ctx context.Context, assignment control.Assignment) error
	// hello adds to a worker's Hello.
	hello func(*control.Message)
	// enter says that the program is in service. It may never come, and must not wait.
	enter func()
	// drain ends the part's work while the requests finish; ctx ends with their grace. It follows every start that succeeded.
	drain func(ctx context.Context)
	// stop runs when the requests and all drains have finished, before the services stop.
	stop func()
}

var parts registry[part]

// addPart is for the first registration of a kind, so that a program has only the parts that it uses.
func addPart(p part) { parts.keep(p) }

// registry is a list of what the program has registered.
type registry[T any] struct {
	mu      sync.Mutex
	entries []T
}

// add is keep, but what a test adds under apptest lasts only as long as the test.
func (r *registry[T]) add(entry T) {
	before := r.keep(entry)
	untilTestEnds(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.entries = r.entries[:min(before, len(r.entries))]
	})
}

func (r *registry[T]) keep(entry T) (before int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries = append(r.entries, entry)
	return len(r.entries) - 1
}

func (r *registry[T]) all() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.entries)
}

// beforeServing panics if it is too late to register what, such as "the function shop.total".
func beforeServing(what string) {
	if serving.Load() {
		panic("weft: " + what + " is registered after the application has begun to serve")
	}
}
