package app

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/servicegraph"
)

// life is one run of the application. It starts data sources, services and parts, in
// that order, and ends in reverse. A worker's methods are those of worker.Program.
type life struct {
	assignment control.Assignment
	services   *servicegraph.Set
	started    []part
	failed     chan error // has the first failure of a core service
	problem    func(error)
}

var current atomic.Pointer[life]

func newLife(assignment control.Assignment, declared []servicegraph.Service, problem func(error)) (l *life, err error) {
	l = &life{assignment: assignment, failed: make(chan error, 1), problem: problem}
	l.services, err = servicegraph.New(declared, servicegraph.Observer{Trouble: problem, CoreFailed: func(err error) {
		problem(err)
		select {
		case l.failed <- err:
		default:
		}
	}})
	return l, err
}

func complain(problem error) { fmt.Fprintln(os.Stderr, "weft:", problem) }

// start returns when the application is ready. If it fails, it has stopped what it started.
func (l *life) start(ctx context.Context, startServices func(context.Context) error, checks ...check) (err error) {
	current.Store(l)
	defer func() {
		if err != nil {
			ended, cancel := context.WithCancel(ctx)
			cancel() // nothing has been served
			l.drainParts(ended)
			l.Stop()
		}
	}()
	if err := l.reachDataSources(ctx); err != nil {
		return err
	}
	if err := startServices(ctx); err != nil {
		return err
	}
	for _, p := range parts.all() {
		if p.start != nil {
			if err := p.start(ctx, l.assignment); err != nil {
				return err
			}
		}
		l.started = append(l.started, p)
	}
	return l.awaitReady(ctx, append(readiness.all(), checks...))
}

func (l *life) Enter() {
	listeners.open()
	for _, p := range l.started {
		if p.enter != nil {
			p.enter()
		}
	}
}

func (l *life) Failed() <-chan error { return l.failed }

func (l *life) Drain(ctx context.Context) {
	var draining sync.WaitGroup
	draining.Go(func() { l.drainListeners(ctx) })
	l.drainParts(ctx)
	draining.Wait()
}

func (l *life) drainParts(ctx context.Context) {
	var draining sync.WaitGroup
	for _, p := range l.started {
		if p.drain != nil {
			draining.Go(func() { p.drain(ctx) })
		}
	}
	draining.Wait()
}

func (l *life) Stop() {
	for _, p := range slices.Backward(l.started) {
		if p.stop != nil {
			p.stop()
		}
	}
	l.services.Close()
	for _, source := range dataSources.all() {
		source.closeIdle()
	}
}
