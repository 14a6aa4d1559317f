//go:build linux

package worker

import (
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/server/internal/http1"
)

const (
	// maxIdleRunners bounds the goroutines that a link keeps for later requests.
	maxIdleRunners = 256
	// maxKeptBuffer keeps one huge header from pinning memory in an idle runner.
	maxKeptBuffer = 32 << 10
)

type exchangeList struct{ first, last *exchange }

func (l *exchangeList) push(x *exchange) { l.join(exchangeList{x, x}) }

func (l *exchangeList) join(other exchangeList) {
	if l.first == nil {
		l.first = other.first
	} else {
		l.last.next = other.first
	}
	l.last = other.last
}

func (l *exchangeList) pop() *exchange {
	x := l.first
	if x != nil {
		if l.first, x.next = x.next, nil; l.first == nil {
			l.last = nil
		}
	}
	return x
}

// runQueue hands requests to goroutines. Whenever requests wait, one runner
// that is in no handler is on its way to them, so none waits for another's
// handler. While handlers return quickly, a single runner serves a whole batch
// before that one arrives, on a warm stack and without a switch.
//
// A runner on its way lets the link's writer finish first. Otherwise, behind one
// that was preempted, each would block on its reply and call yet another.
type runQueue struct {
	link *link

	mu      sync.Mutex
	waiting exchangeList
	idle    []*runner
	unused  int  // this many at the front of idle have not been called since the last trim
	called  bool // a runner is on its way
	closed  bool
}

// runner is a goroutine that serves requests, and the memory it lends to each.
type runner struct {
	wake    chan struct{}
	justNow time.Duration // when its latest reply ended, or 0 if it may have waited since
	scratch
}

type scratch struct {
	out, pending []byte
	date         http1.Date
}

func (q *runQueue) push(arrived exchangeList) {
	if arrived.first == nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting.join(arrived)
	q.callRunner()
}

func (q *runQueue) callRunner() {
	if q.called {
		return
	}
	q.called = true
	if last := len(q.idle) - 1; last >= 0 {
		q.idle[last].wake <- struct{}{}
		q.idle, q.unused = q.idle[:last], min(q.unused, last)
	} else {
		go q.run(&runner{wake: make(chan struct{}, 1)})
	}
}

func (q *runQueue) run(r *runner) {
	q.link.awaitWriter()
	for x := q.take(r, true); x != nil; x = q.take(r, false) {
		r.serveTimed(x)
		if cap(r.out) > maxKeptBuffer {
			r.out = nil
		}
	}
}

// take waits for a request and marks it as begun. It returns nil if the runner is to end.
func (q *runQueue) take(r *runner, wasCalled bool) *exchange {
	q.mu.Lock()
	defer q.mu.Unlock()
	for ; !q.closed && !q.link.worker.halted.Load(); wasCalled = true {
		q.called = q.called && !wasCalled
		if x := q.waiting.pop(); x != nil {
			if q.waiting.first != nil {
				q.callRunner()
			}
			q.link.MarkTaken(x.stream, x.head.Serial)
			return x
		}
		if len(q.idle) == maxIdleRunners {
			break
		}
		q.idle, r.justNow = append(q.idle, r), 0
		q.mu.Unlock()
		_, isNeeded := <-r.wake
		q.link.awaitWriter()
		if q.mu.Lock(); !isNeeded {
			break
		}
	}
	return nil
}

// close drops the requests that have not begun: their clients went with the ICM.
func (q *runQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	for x := q.waiting.pop(); x != nil; x = q.waiting.pop() {
		q.link.worker.retire(x)
	}
	q.dismiss(len(q.idle))
}

// trim ends the runners that a burst left behind, since every collection scans their stacks.
func (q *runQueue) trim() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dismiss(q.unused)
}

func (q *runQueue) dismiss(count int) {
	for _, r := range q.idle[:count] {
		close(r.wake)
	}
	q.idle = slices.Delete(q.idle, 0, count)
	q.unused = len(q.idle)
}
