package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weft/weft/server/internal/requestscope"
	"github.com/weft/weft/server/internal/schedule"
	"github.com/weft/weft/server/internal/slotpool"
)

var (
	errNoRequest  = errors.New("a slot is lent to a request or call, and the context comes from none")
	errNoFreeSlot = errors.New("no slot became free in time")
	errSlotTooOld = errors.New("the request's handler has returned")
)

// Slots are the values that the slots of one queue own.
type Slots[T any] struct {
	name string
	wait time.Duration
	pool slotpool.Pool[T]

	mu    sync.Mutex
	loans map[*requestscope.Scope]*loan[T]
}

// RegisterSlots is RegisterQueue for a queue whose slots each own something costly, such as a connection.
// create runs once for each slot, before the worker serves; if it fails, so does the start. remove, which may
// be nil, runs when the last request has finished. Both also run when the parallel count is changed.
// The context of create is only for creating: the value must not depend on it.
//
//	var ledgers = app.RegisterSlots(queue, dialLedger, (*Ledger).Close)
func RegisterSlots[T any](queue Queue, create func(context.Context) (T, error), remove func(T)) *Slots[T] {
	s := &Slots[T]{name: cmp.Or(queue.Name, ownQueue), wait: cmp.Or(queue.Wait, schedule.DefaultWait), loans: map[*requestscope.Scope]*loan[T]{}}
	if create == nil {
		panic("weft: the queue " + s.name + " has no create function; use RegisterQueue")
	}
	if s.pool.Create, s.pool.Remove = create, remove; remove == nil {
		s.pool.Remove = func(T) {}
	}
	queues.register(queue, s.pool.Resize)
	return s
}

// Get returns the value of a request's or call's slot. It is that request's alone until its handler
// returns, and each Get gives the same, also in a function that the handler calls directly.
//
// For a request that came through the queue, a value is free. Other work, such as a direct call
// from another queue's handler, may have to wait for one, for at most the queue's Wait.
func (s *Slots[T]) Get(ctx context.Context) (value T, err error) {
	l, err := s.loanFor(ctx)
	if err == nil {
		value, err = l.get(ctx)
	}
	if err != nil {
		err = fmt.Errorf("the queue %s: %w", s.name, err)
	}
	return value, err
}

// directCallerKey holds the context from which a function was called directly.
type directCallerKey struct{}

func (s *Slots[T]) loanFor(ctx context.Context) (*loan[T], error) {
	scope, err := scopeOf(ctx)
	if scope == nil {
		return nil, cmp.Or(err, errNoRequest)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.loans[scope]; l != nil {
		return l, nil
	}
	if !scope.Add(borrower[T]{s, scope}) {
		return nil, errSlotTooOld
	}
	// A function shares its caller's slot, or it could wait for that very one.
	var l *loan[T]
	for l == nil {
		var direct bool
		if ctx, direct = ctx.Value(directCallerKey{}).(context.Context); direct {
			outer, _ := scopeOf(ctx)
			l = s.loans[outer]
		} else {
			l = &loan[T]{slots: s, turn: make(chan struct{}, 1)}
		}
	}
	s.loans[scope] = l
	l.borrowers++
	return l, nil
}

// loan is a value on its way to, or with, one request.
type loan[T any] struct {
	slots *Slots[T]
	turn  chan struct{} // held by the goroutine that fetches the value

	// The mutex of slots guards these.
	borrowers int
	value     *T
}

func (l *loan[T]) get(ctx context.Context) (value T, err error) {
	s := l.slots
	if held := l.held(); held != nil {
		return *held, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, s.wait, errNoFreeSlot)
	defer cancel()
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
	if held := l.held(); held != nil {
		return *held, nil
	}
	fetched, err := s.pool.Get(ctx)
	if err != nil {
		return value, err
	}
	if !l.hold(&fetched) {
		s.pool.Put(fetched)
		return value, errSlotTooOld
	}
	return fetched, nil
}

func (l *loan[T]) held() *T {
	l.slots.mu.Lock()
	defer l.slots.mu.Unlock()
	return l.value
}

func (l *loan[T]) hold(value *T) bool {
	l.slots.mu.Lock()
	defer l.slots.mu.Unlock()
	if l.borrowers > 0 {
		l.value = value
	}
	return l.borrowers > 0
}

// borrower is one scope's share in a loan.
type borrower[T any] struct {
	slots *Slots[T]
	scope *requestscope.Scope
}

func (b borrower[T]) Release(context.Context) {
	s := b.slots
	s.mu.Lock()
	l := s.loans[b.scope]
	delete(s.loans, b.scope)
	var value *T
	if l.borrowers--; l.borrowers == 0 {
		value, l.value = l.value, nil
	}
	s.mu.Unlock()
	if value != nil {
		s.pool.Put(*value)
	}
}
