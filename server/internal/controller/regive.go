package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/server/internal/bootstrap"
	"github.com/weft/weft/server/internal/executable"
	"github.com/weft/weft/server/internal/offline"
)

// This file deploys a given binary whose file has changed: at "weft restart", and under --watch.

// watchPeriod is how often --watch looks at the file, and how long that must have stayed the same.
const watchPeriod = 50 * time.Millisecond

var errNotWritten = errors.New("is still being written")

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
	switch {
	case err != nil:
		return false, err
	case given.SameBinary(earlier) && known != (executable.Stamp{}):
	case c.central == nil:
		replaced, err = true, c.standIn(ctx, given)
	default:
		replaced, err = c.deployAgain(ctx, given, stamp, earlier)
	}
	if err == nil {
		f.locked(func() { f.givenStamp = stamp })
	}
	return replaced && err == nil, err
}

// deployAgain is run level 1 for an instance that is serving.
func (c *controller) deployAgain(ctx context.Context, given *bootstrap.Given, stamp executable.Stamp, earlier *bootstrap.Given) (replaced bool, err error) {
	f := &c.follower
	_, away := c.askDescription(ctx, promptTimeout)
	switch {
	case away == nil:
		outcome := c.deployOffline(ctx, given, stamp, offline.Order{})
		if f.locked(func() { c.settleGiven(*given, outcome.Refusal != "") }); outcome.Refusal != "" {
			return false, errors.New(outcome.Refusal)
		}
		return outcome.Deployed, nil
	case given.SameBinary(earlier):
		return false, nil
	case given.Release.Binary.HasStep:
		return false, fmt.Errorf("%s has changed and has a one-time step, which needs central services: %w", c.config.App.Binary, away)
	}
	if err = c.standIn(ctx, given); err == nil {
		f.locked(func() { f.deployDue = true })
		f.news.send()
	}
	return true, err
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
	for last := tried; ctx.Err() == nil; waits.Sleep(ctx, watchPeriod) {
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
