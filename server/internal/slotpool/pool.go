// Package slotpool keeps the values that a queue's slots own in one worker, such as connections.
// Each is created once, lent to one request at a time, and removed once.
package slotpool

import (
	"context"
	"errors"
	"sync"
)

// ErrClosed is the error of a pool whose size is 0.
var ErrClosed = errors.New("its slots have been removed")

// Pool is the values of one queue. It is empty until Resize.
type Pool[T any] struct {
	Create func(context.Context) (T, error)
	Remove func(T)

	resizing sync.Mutex
	creating chan struct{} // closed when the last Create has returned

	mu      sync.Mutex
	size    int
	living  int // free or lent; above size until the surplus has come back
	free    []T
	changed chan struct{} // nil unless somebody waits
}

// Resize creates or removes values, one after another, and returns how many the pool has
// then, also if Create failed. A surplus value that is lent is removed when it comes back.
// It returns when ctx ends, even if Create does not.
func (p *Pool[T]) Resize(ctx context.Context, size int) (int, error) {
	p.resizing.Lock()
	defer p.resizing.Unlock()
	for p.setSize(size) < size {
		if err := p.grow(ctx); err != nil {
			reached := p.setSize(size)
			return p.setSize(reached), err
		}
	}
	return size, nil
}

// grow runs one Create at a time, so that those which hang do not pile up.
func (p *Pool[T]) grow(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	failure := new(error) // that of an earlier Create is not this one's
	if p.creating == nil {
		done := make(chan struct{})
		p.creating = done
		go func() {
			defer close(done)
			var value T
			if value, *failure = p.Create(ctx); *failure == nil {
				p.mu.Lock()
				p.free, p.living = append(p.free, value), p.living+1
				p.settle()
			}
		}()
	}
	select {
	case <-p.creating:
		p.creating = nil
		return *failure
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// setSize returns how near it gets without new values.
func (p *Pool[T]) setSize(size int) int {
	p.mu.Lock()
	p.size, size = size, min(size, p.living)
	p.settle()
	return size
}

// settle unlocks the pool, and removes the free values that it has too many.
func (p *Pool[T]) settle() {
	var surplus []T
	for p.living > p.size && len(p.free) > 0 {
		surplus, p.living = append(surplus, p.pop()), p.living-1
	}
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
	p.mu.Unlock()
	for _, value := range surplus {
		p.Remove(value)
	}
}

func (p *Pool[T]) pop() (value T) {
	last := len(p.free) - 1
	value, p.free[last] = p.free[last], value
	p.free = p.free[:last]
	return value
}

// Get lends a value. The ICM sends a worker no more requests than it has values, so this
// waits only behind work that came another way, or for an ICM that has since been replaced.
func (p *Pool[T]) Get(ctx context.Context) (value T, _ error) {
	p.mu.Lock()
	for len(p.free) == 0 {
		if p.size == 0 {
			p.mu.Unlock()
			return value, ErrClosed
		}
		if p.changed == nil {
			p.changed = make(chan struct{})
		}
		changed := p.changed
		p.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return value, context.Cause(ctx)
		}
		p.mu.Lock()
	}
	defer p.mu.Unlock()
	return p.pop(), nil
}

// Put takes a lent value back.
func (p *Pool[T]) Put(value T) {
	p.mu.Lock()
	p.free = append(p.free, value)
	p.settle()
}
