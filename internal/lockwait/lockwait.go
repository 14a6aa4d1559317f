// Package lockwait lets whoever made a context learn how long it waits for locks.
package lockwait

import (
	"context"
	"sync"
	"time"
)

// Key is for a context's Value, which is then a *Watch.
type Key struct{}

// Watch measures for how long at least one wait is going on. A nil Watch measures nothing.
type Watch struct {
	mu      sync.Mutex
	waiting int
	since   time.Time
	total   time.Duration
}

// Begin starts a wait on the Watch of a context, if it has one.
func Begin(ctx context.Context) *Watch {
	w, _ := ctx.Value(Key{}).(*Watch)
	if w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.waiting++; w.waiting == 1 {
			w.since = time.Now()
		}
	}
	return w
}

// End ends the wait that Begin started.
func (w *Watch) End() {
	if w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.waiting--; w.waiting == 0 {
			w.total += time.Since(w.since)
		}
	}
}

// Total includes a wait that has not ended.
func (w *Watch) Total() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting > 0 {
		return w.total + time.Since(w.since)
	}
	return w.total
}
