package app

import (
	"context"
	"errors"
	"fmt"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/guard"
)

// stepLock, with the application's name as its field, keeps runs of the steps apart.
const stepLock = "weft.step"

var steps registry[func(context.Context) error]

// OnRelease adds a one-time step, such as a schema migration. A deploy runs the steps in order, once in the
// cluster, before any worker of the release starts, and fails if one does. Data sources and locks are at hand;
// services are not. A program that was started alone runs them at each start. A crash can have a step run
// again, so it must be safe to repeat. Call OnRelease before serving.
//
//go:noinline
func OnRelease(step func(ctx context.Context) error) { // a deploy looks for this symbol in the binary
	beforeServing("a one-time step")
	steps.add(step)
}

// runSteps returns at once if the lock is lost. The process must then end, since a step may still run.
func (l *life) runSteps(ctx context.Context) error {
	all := steps.all()
	if len(all) == 0 {
		return nil
	}
	if err := l.reachDataSources(ctx); err != nil {
		return err
	}
	c, err := Client(ctx)
	if !errors.Is(err, ErrNoCentral) {
		var lock *client.Lock
		if err == nil {
			lock, err = c.Lock(ctx, client.Exclusive(stepLock, l.assignment.App))
		}
		if err != nil {
			return fmt.Errorf("the one-time step cannot have its lock: %w", err)
		}
		var cancel context.CancelFunc
		ctx, cancel = whileHeld(ctx, lock)
		defer func() {
			if ctx.Err() == nil { // otherwise a step may still run, and the lock goes with the process
				_ = lock.Unlock(ctx) // it also ends with the lease
			}
			cancel()
		}()
	}
	for i, step := range all {
		if err := guard.Call(ctx, step); err != nil {
			return fmt.Errorf("the one-time step %d of %d failed: %w", i+1, len(all), err)
		}
	}
	return nil
}

// whileHeld returns a context that ends with ctx or the lock, and that tells later locks of this one.
func whileHeld(ctx context.Context, lock *client.Lock) (context.Context, context.CancelFunc) {
	held, cancel := context.WithCancelCause(underLock{ctx, context.WithoutCancel(lock.Context())})
	stop := context.AfterFunc(lock.Context(), func() { cancel(context.Cause(lock.Context())) })
	return held, func() {
		stop()
		cancel(nil)
	}
}

// underLock is a context with the values of a lock's.
type underLock struct {
	context.Context
	lock context.Context
}

func (u underLock) Value(key any) any {
	if value := u.lock.Value(key); value != nil {
		return value
	}
	return u.Context.Value(key)
}
