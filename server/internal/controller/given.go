package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/server/internal/bootstrap"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/executable"
	"github.com/weft/weft/server/internal/offline"
)

// This file deploys the binary that the command was given: in run level 1, at "weft restart" and under --watch.

// watchPeriod is how often --watch looks at the file, and how long that must have stayed the same.
const watchPeriod = 50 * time.Millisecond

var errNotWritten = errors.New("is still being written")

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
	if c.central == nil || f.given == nil {
		return
	}
	given, earlier := *f.given, f.copy.Given
	switch {
	case given.Same(earlier):
		given.Ended = true
	case given.SameBinary(earlier):
		given.Ended = bootstrap.Find(f.latest, given.Name).Release.Binary != given.Release.Binary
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
	for ctx.Err() == nil && c.deployOffline(ctx, nil, executable.Stamp{}, true).Interrupted {
		pause(ctx, rejoinPause)
	}
}

// deployOffline runs the process of run level 1.
func (c *controller) deployOffline(ctx context.Context, given *bootstrap.Given, stamp executable.Stamp, dropped bool) offline.Outcome {
	order := offline.Order{Instance: c.instance}
	if given != nil {
		order.Given = new(offline.GiftOf(c.config))
		order.Given.Digest, order.Given.Stamp = given.Release.Binary.Digest, stamp
	}
	if dropped {
		order.DropDir = offline.DropDir(c.config)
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

// deployIfDue is run level 1 of "weft up". It fails only if central services were away.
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
	if dropped := c.hasDropped(); given != nil || dropped {
		// The client of run level 1 would wait for minutes for a database that is away.
		description, err := c.askDescription(ctx)
		if err == nil {
			outcome = c.deployOffline(ctx, given, stamp, dropped)
			if outcome.Interrupted {
				err = errors.New(cmp.Or(outcome.Refusal, errCentralAway.Error()))
			} else if outcome.Refusal != "" {
				description, err = c.askDescription(ctx)
			}
		}
		if err != nil {
			f.locked(func() { f.unanswered = err })
			return err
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
	if f.plan.has(f.given.Name) && f.plan.paths[f.given.Release.Binary.Digest] != "" {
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
	if f.given = &given; refused {
		// A start without central services must not take it for new, but the next "weft restart" tries it again.
		f.givenStamp = executable.Stamp{}
	}
}

// giveAgain deploys the given path if its file has changed, and reports whether that has replaced the workers.
func (c *controller) giveAgain(ctx context.Context) (replaced bool, err error) {
	f, path := &c.follower, c.config.App.Binary
	if c.icm == nil || path == "" {
		return false, nil
	}
	f.giving.Lock()
	defer f.giving.Unlock()
	var earlier *bootstrap.Given
	var known executable.Stamp
	f.locked(func() { earlier, known = f.given, f.givenStamp })
	if now := executable.StampOf(path); now == known || now == (executable.Stamp{}) { // the release does not need its file
		return false, nil
	}
	given, stamp, err := c.readGiven()
	if err != nil {
		return false, err
	}
	if given.SameBinary(earlier) && known != (executable.Stamp{}) {
		given = earlier
	} else if c.central == nil {
		replaced, err = true, c.standIn(ctx, given)
	} else if _, away := c.askDescription(ctx); away == nil {
		outcome := c.deployOffline(ctx, given, stamp, false)
		if replaced, given.Ended = outcome.Deployed, true; outcome.Refusal != "" {
			err = errors.New(outcome.Refusal)
		}
	} else if given.Release.Binary.HasStep {
		err = fmt.Errorf("%s has changed and has a one-time step, which needs central services: %w", path, away)
	} else if replaced, err = true, c.standIn(ctx, given); err == nil {
		f.locked(func() { f.deployDue = true })
		defer f.news.send()
	}
	if err != nil {
		return false, err
	}
	f.locked(func() {
		if f.givenStamp = stamp; given.Ended {
			f.given = given
		}
	})
	f.untidy.send()
	return replaced, nil
}

// standIn makes a binary the local application, or leaves all as it was.
func (c *controller) standIn(ctx context.Context, given *bootstrap.Given) error {
	f := &c.follower
	if err := c.obtain(ctx, false, given.Release.Binary); err != nil {
		return err
	}
	var earlier *bootstrap.Given
	var timeout time.Duration
	f.locked(func() {
		if earlier, f.given, timeout = f.given, given, c.readyTimeout(); f.heard {
			f.given = new(given.After(f.latest))
		}
	})
	_, err := c.applyLatest(ctx, given.Name, timeout, false)
	if err != nil {
		f.locked(func() { f.given = earlier })
		_, _ = c.applyLatest(ctx, given.Name, timeout, false) // its workers never stopped
	}
	return err
}

// restartAnew is restart, after the deploy of a given binary that has changed.
func (c *controller) restartAnew(target string) (restarted []string, err error) {
	name := c.config.App.Name
	if target != "" && target != name || c.takesOrders() != nil {
		return c.restart(target)
	}
	replaced, err := c.giveAgain(c.seat.life)
	if err != nil {
		return nil, err
	} else if !replaced {
		return c.restart(target)
	}
	var units []*unit
	c.reading(func() {
		units, err = c.unitsNamed(target)
		units = slices.DeleteFunc(slices.Clone(units), func(u *unit) bool {
			fresh := u.app != nil && u.app.name == name && u.serves()
			if fresh {
				restarted = append(restarted, u.name)
			}
			return fresh
		})
	})
	others, failure := c.restartUnits(units)
	return append(restarted, others...), cmp.Or(err, failure)
}

// watchGiven is --watch. It tries each state of the file once.
func (c *controller) watchGiven(ctx context.Context) {
	f, path := &c.follower, c.config.App.Binary
	var tried executable.Stamp
	f.locked(func() { tried = cmp.Or(f.givenStamp, executable.StampOf(path)) })
	c.log.Info("watching", "file", path)
	for last := tried; ctx.Err() == nil; pause(ctx, watchPeriod) {
		now := executable.StampOf(path)
		if now == last && now != tried && now.Size > 0 {
			replaced, err := c.giveAgain(ctx)
			if errors.Is(err, errNotWritten) {
				continue
			}
			if tried = now; err != nil && ctx.Err() == nil {
				c.log.Error("the changed binary is not deployed, and the old release serves on", "reason", err)
			} else if replaced {
				c.log.Info("the changed binary serves", "app", c.config.App.Name)
			}
		}
		last = now
	}
}
