package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/server/internal/bootstrap"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/executable"
	"github.com/weft/weft/server/internal/offline"
)

// This file is what becomes of the binary that the command was given, and of the drop folder, at the start.

// readGiven returns nil if no binary was given.
func (c *controller) readGiven() (*bootstrap.Given, executable.Stamp, error) {
	app := c.config.App
	if app.Binary == "" {
		return nil, executable.Stamp{}, nil
	}
	file, err := executable.Inspect(app.Binary)
	if err != nil {
		return nil, executable.Stamp{}, err
	}
	defer file.Close()
	if err = executable.RunsHere(file.Binary); err == nil && c.begun.Load() && file.BeingWritten() {
		err = errNotWritten
	}
	if err != nil {
		return nil, executable.Stamp{}, fmt.Errorf("%s %w", app.Binary, err)
	}
	release := catalog.Release{Binary: file.Binary, Args: app.Args, Env: app.Env}
	return &bootstrap.Given{Name: app.Name, Release: release, Over: bootstrap.Unknown}, file.Stamp, nil
}

// weighGiven does to the local copy what run level 1 would do to the database. It needs the follower's mutex.
func (c *controller) weighGiven() {
	f := &c.follower
	if !f.deployDue || f.given == nil {
		return
	}
	given, earlier := *f.given, f.copy.Given
	given.Ended = false
	switch deployed := bootstrap.Find(f.latest, given.Name); {
	case deployed.Name != "" && given.SameBinary(earlier):
		// New arguments apply at once, unless that would undo a deploy.
		given.Ended = given.Same(earlier) || deployed.Release.Binary != given.Release.Binary
	case given.Same(earlier) && earlier.Ended: // it has been undeployed
		given.Ended = true
	case given.Release.Binary.HasStep:
		given.Ended = true
		c.log.Warn("the given binary has a one-time step, so it does not run before central services are back")
	case earlier != nil && earlier.Name != given.Name:
		f.latest.Applications = slices.DeleteFunc(slices.Clone(f.latest.Applications), func(app catalog.Application) bool { return app.Name == earlier.Name })
	}
	f.given = &given
}

func (c *controller) hasDropped() bool {
	files, _ := offline.Files(offline.DropDir(c.config)) // the default folder need not exist
	return len(files) > 0 || c.config.Deploy.DropDir != ""
}

// deployDropped is run level 1 of "weft central".
func (c *controller) deployDropped(ctx context.Context) {
	if !c.hasDropped() {
		return
	}
	defer context.AfterFunc(ctx, func() { c.locked(func() {}) })()
	c.await(func() bool { return c.central.served || ctx.Err() != nil })
	for ctx.Err() == nil && c.deployOffline(ctx, nil, executable.Stamp{}, offline.Order{DropDir: offline.DropDir(c.config)}).Interrupted {
		waits.Sleep(ctx, rejoinPause)
	}
}

// deployOffline runs the process of run level 1.
func (c *controller) deployOffline(ctx context.Context, given *bootstrap.Given, stamp executable.Stamp, order offline.Order) offline.Outcome {
	if order.Instance = c.instance; given != nil {
		order.Given = new(offline.GiftOf(c.config))
		order.Given.Digest, order.Given.Stamp = given.Release.Binary.Digest, stamp
	}
	outcome, err := runLevel[offline.Outcome](ctx, c, OfflineDeploymentCommand, order, true)
	switch {
	case err != nil:
		outcome = offline.Outcome{Interrupted: true, Refusal: err.Error()}
	case outcome.Refusal != "" || len(outcome.Failures) > 0:
		err = errors.New(strings.TrimSpace(outcome.Refusal + "\n" + strings.Join(outcome.Failures, "\n")))
	}
	c.noteLevel(OfflineDeploymentCommand, err)
	return outcome
}

// postponedError is that of a run level 1 that has found another change, or a lock, in its way. The instance must serve meanwhile.
type postponedError struct{ error }

// deployIfDue is run level 1 of "weft up". It fails only if central services were away, or with a postponedError.
func (c *controller) deployIfDue(ctx context.Context) error {
	f := &c.follower
	var due bool
	if f.locked(func() { due = f.deployDue }); !due {
		return nil
	}
	f.giving.Lock()
	defer f.giving.Unlock()
	var given *bootstrap.Given
	var stamp executable.Stamp
	f.locked(func() { given, stamp = f.given, f.givenStamp })
	var outcome offline.Outcome
	order := offline.Order{Impatient: true}
	if c.hasDropped() {
		order.DropDir = offline.DropDir(c.config)
	}
	if given != nil || order.DropDir != "" {
		// The client of run level 1 would wait for minutes for a database that is away.
		description, err := c.askDescription(ctx, promptTimeout)
		if err == nil {
			outcome = c.deployOffline(ctx, given, stamp, order)
			if outcome.Interrupted {
				err = errors.New(cmp.Or(outcome.Refusal, errCentralAway.Error()))
			} else if outcome.Refusal != "" {
				description, err = c.askDescription(ctx, promptTimeout)
			}
		}
		if err != nil {
			f.locked(func() { f.unanswered = err })
			return err
		}
		if outcome.Postponed != "" {
			return postponedError{errors.New(outcome.Postponed)}
		}
		if outcome.Refusal != "" && bootstrap.Find(description, given.Name).Name == "" {
			return c.lackRelease(errors.New(outcome.Refusal))
		}
	}
	f.locked(func() {
		if f.deployDue = false; given != nil {
			c.settleGiven(*given, outcome.Refusal != "")
		}
	})
	return nil
}

// lackRelease ends "weft up" when its binary was refused and nothing can take its place, unless it is serving already.
func (c *controller) lackRelease(refusal error) error {
	f := &c.follower
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.given.Ended && f.plan.paths[f.given.Release.Binary.Digest] != nil {
		f.deployDue = false
		return nil
	}
	c.giveUp(refusal)
	return refusal
}

// settleGiven leaves the field to the deployed release. It needs the follower's mutex.
func (c *controller) settleGiven(given bootstrap.Given, refused bool) {
	f := &c.follower
	given.Ended = true
	f.untidy.send()
	if f.given = &given; refused {
		// A start without central services must not take it for new, but the next "weft restart" tries it again.
		f.givenStamp = executable.Stamp{}
	}
}

// recallGiven is for an instance whose token is newer than its local copy. If the system turns
// out to be the same one, its given binary is no newer than before, and must not undo a deploy.
func (c *controller) recallGiven() {
	f := &c.follower
	f.mu.Lock()
	defer f.mu.Unlock()
	if c.central != nil || f.given == nil || f.whyNoCopy == nil {
		return
	}
	if stored, err := bootstrap.Load(c.config.Dir); err == nil && stored.Instance == c.instance && stored.Keys.Overlap(c.access.callKeys()) {
		f.given = new(f.given.Succeeding(stored.Given))
	}
}

// explainGiven tells the operator of "weft instance BINARY" which of two binaries runs.
func (c *controller) explainGiven() {
	f := &c.follower
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case c.central != nil || f.given == nil:
	case f.given.Ended:
		c.log.Info("the given binary does not run, as its application has been deployed since it was first given", "app", f.given.Name)
	case f.given.Over > 0:
		c.log.Info("the given binary runs in place of the deployed one, until the next deploy or rollback", "app", f.given.Name, "release", f.given.Over)
	}
}
