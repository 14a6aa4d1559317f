package app

import (
	"context"
	"fmt"
	"time"

	"github.com/weft/weft/server/internal/guard"
)

const (
	checkTimeout    = 10 * time.Second
	firstCheckPause = 5 * time.Millisecond
	lastCheckPause  = 500 * time.Millisecond
	// complaintPause keeps a reason that changes with every attempt from flooding the log.
	complaintPause = time.Second
)

type check struct {
	name string
	pass func(context.Context) error
}

var readiness registry[check]

// ReadyWhen keeps a new worker out of service until pass returns nil. It is tried once the services run, again
// and again, for 10 seconds each time, and its error goes to stderr, where a failed deploy shows it. It is not
// tried again after it has passed. Call ReadyWhen before serving.
func ReadyWhen(name string, pass func(ctx context.Context) error) {
	beforeServing("the readiness check " + name)
	readiness.add(check{name, pass})
}

// awaitReady returns when each check has passed once.
func (l *life) awaitReady(ctx context.Context, checks []check) error {
	for _, c := range checks {
		var told string
		var toldAt time.Time
		for pause := firstCheckPause; ; pause = min(2*pause, lastCheckPause) {
			err := c.try(ctx)
			if err == nil {
				break
			}
			err = fmt.Errorf("not ready: %s: %w", c.name, err)
			if reason := guard.Summary(err); reason != told && time.Since(toldAt) >= complaintPause && ctx.Err() == nil {
				told, toldAt = reason, time.Now()
				l.problem(err)
			}
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return err
			case failure := <-l.failed:
				return failure
			}
		}
	}
	select {
	case failure := <-l.failed:
		return failure
	default:
		return nil
	}
}

func (c check) try(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, checkTimeout, fmt.Errorf("no answer within %v", checkTimeout))
	defer cancel()
	return guard.Call(ctx, c.pass)
}
