package app

import (
	"context"
	"sync/atomic"
)

// shared is something that is opened at first use and then kept. Callers share
// one attempt, which their contexts cannot cut short; after a failure the next caller tries again.
type shared[T any] struct{ atomic.Pointer[attempt[T]] }

type attempt[T any] struct {
	done  chan struct{}
	value T
	err   error
}

func (s *shared[T]) get(ctx context.Context, open func(context.Context) (T, error)) (value T, err error) {
	a := s.Load()
	for ; a == nil; a = s.Load() {
		if a = (&attempt[T]{done: make(chan struct{})}); s.CompareAndSwap(nil, a) {
			go s.run(a, open)
			break
		}
	}
	select {
	case <-a.done:
		return a.value, a.err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

func (s *shared[T]) run(a *attempt[T], open func(context.Context) (T, error)) {
	defer close(a.done)
	if a.value, a.err = open(context.Background()); a.err != nil {
		s.Store(nil)
	}
}

// forgetIf has the next get open anew if what was opened has ended.
func (s *shared[T]) forgetIf(ended func(T) bool) {
	if a := s.Load(); a != nil {
		select {
		case <-a.done:
			if a.err == nil && ended(a.value) {
				s.CompareAndSwap(a, nil)
			}
		default:
		}
	}
}

// drop forgets what is open or being opened, and closes it.
func (s *shared[T]) drop(closeIt func(T)) {
	if a := s.Swap(nil); a != nil {
		if <-a.done; a.err == nil {
			closeIt(a.value)
		}
	}
}
