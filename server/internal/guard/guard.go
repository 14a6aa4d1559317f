// Package guard calls an application's code, which may panic or hang.
package guard

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/weft/weft/internal/waits"
)

// Outcome is the end of a call. Err may be read once Done is closed.
type Outcome struct {
	Done <-chan struct{}
	Err  error
}

// Go runs a function in a goroutine of its own. A panic becomes an error whose later lines are the stack.
func Go(function func() error) *Outcome {
	done := make(chan struct{})
	outcome := &Outcome{Done: done, Err: errors.New("it ended its goroutine")}
	go func() {
		defer close(done)
		defer func() {
			if value := recover(); value != nil {
				outcome.Err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
			}
		}()
		outcome.Err = function()
	}()
	return outcome
}

// Ended reports whether the function has ended.
func (o *Outcome) Ended() bool {
	return waits.Over(o.Done)
}

// Wait returns the function's error, or the cause of ctx if that ends first.
func (o *Outcome) Wait(ctx context.Context) error {
	select {
	case <-o.Done:
	case <-ctx.Done():
		if !o.Ended() {
			return context.Cause(ctx)
		}
	}
	if ctx.Err() != nil && errors.Is(o.Err, ctx.Err()) {
		return context.Cause(ctx)
	}
	return o.Err
}

// Call runs a function, and leaves it behind if ctx ends first.
func Call(ctx context.Context, function func(context.Context) error) error {
	return Go(func() error { return function(ctx) }).Wait(ctx)
}

// Summary returns an error's first line, within a length that suits a listing.
func Summary(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return fmt.Sprintf("%.500s", line)
}
