package app

import (
	"context"
	"slices"
	"sync"

	"github.com/weft/weft/server/internal/control"
)

// life is one run of the application, from its start to its stop.
type life struct {
	assignment control.Assignment
	started    []part
}

func (l *life) Start(ctx context.Context, hello *control.Message) error {
	for _, p := range parts.all() {
		if p.start != nil {
			if err := p.start(ctx, l.assignment); err != nil {
				l.Drain(ctx)
				l.Stop()
				return err
			}
		}
		if l.started = append(l.started, p); p.hello != nil {
			p.hello(hello)
		}
	}
	return nil
}

func (l *life) Enter() {
	for _, p := range l.started {
		if p.enter != nil {
			p.enter()
		}
	}
}

func (l *life) Drain(ctx context.Context) {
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
}
