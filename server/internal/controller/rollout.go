package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/catalog"
)

// This file is the instance's part in a rollout. Central services may repeat each call.

// maxCallError keeps an error within what a call can carry.
const maxCallError = 3500

const skippedStarting = "is starting"

// stepRun is the latest one-time step of an application.
type stepRun struct {
	release string
	cancel  context.CancelCauseFunc
	over    chan struct{}
	err     error
}

func (c *controller) serveRollouts(functions *client.Functions) {
	functions.Register(catalog.Prepare, client.JSON(func(ctx context.Context, binary catalog.Binary) (none struct{}, _ error) {
		return none, abridge(c.obtain(ctx, true, binary))
	}))
	functions.Register(catalog.RunStep, client.JSON(func(ctx context.Context, step catalog.Step) (none struct{}, _ error) {
		return none, abridge(c.runStepOnce(ctx, step))
	}))
	functions.Register(catalog.Apply, client.JSON(func(ctx context.Context, change catalog.Change) (catalog.Outcome, error) {
		f := &c.follower
		if f.endStep(change.App); !c.begun.Load() { // it starts with what is committed
			return catalog.Outcome{Skipped: skippedStarting}, nil
		}
		f.locked(func() { f.hear(change.Description) })
		outcome, err := c.applyLatest(ctx, change.App, change.Timeout, true)
		c.report() // so that a listing after the rollout shows its effect
		return outcome, abridge(err)
	}))
}

// runStepOnce lets a step outlive its caller, and gives a repeated call the first one's result unless that has failed.
func (c *controller) runStepOnce(ctx context.Context, step catalog.Step) error {
	f, name, release := &c.follower, step.Application.Name, step.Application.Release
	if err := c.obtain(ctx, true, release.Binary); err != nil {
		return err
	}
	run := &stepRun{release: fmt.Sprint(release.Number, release.Binary.Digest, release.Created.UnixNano()), over: make(chan struct{})}
	f.locked(func() {
		if earlier := f.steps[name]; earlier != nil && earlier.release == run.release && earlier.err == nil {
			run = earlier
			return
		}
		life, cancel := context.WithCancelCause(c.seat.life)
		run.cancel, f.steps[name] = cancel, run
		go func(run *stepRun, path string) {
			defer cancel(nil)
			err := c.runStep(life, step, path)
			f.locked(func() { run.err = err })
			close(run.over)
		}(run, f.shelf.Path(release.Binary.Digest, name))
	})
	select {
	case <-run.over:
		return run.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// endStep is for an Apply, which comes during a step only if the rollout has been called off.
func (f *follower) endStep(app string) {
	var run *stepRun
	f.locked(func() {
		run = f.steps[app]
		delete(f.steps, app)
	})
	if run != nil {
		run.cancel(errors.New("its deploy was called off"))
		<-run.over
	}
}

// abridge keeps an error's first line and the end of the rest, which is stderr.
func abridge(err error) error {
	if err == nil || len(err.Error()) <= maxCallError {
		return err
	}
	reason, rest, _ := strings.Cut(err.Error(), "\n")
	reason = reason[:min(len(reason), maxCallError/4)]
	return errors.New(strings.ToValidUTF8(reason+"\n  ..."+rest[max(len(rest)+len(reason)-maxCallError, 0):], ""))
}
