package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// This file is the order of a start: offline deployment, bootstrap, and then the ICM, programs and workers.

const (
	// ownCentralWait is how long "weft up" gives its central services to start. Then it goes on without them.
	ownCentralWait = 2 * time.Second
	startPoll      = 20 * time.Millisecond
)

// The hidden subcommands of run levels 1 and 2, which are also their names in "weft ps".
const (
	OfflineDeploymentCommand = "offline-deployment"
	BootstrapCommand         = "bootstrap"
)

// StateFailed is that of a run level whose latest run failed.
const StateFailed State = "failed"

// begin returns when the instance has been launched, or has been asked to stop.
func (c *controller) begin() (err error) {
	ctx, cancel := context.WithCancel(c.seat.life)
	context.AfterFunc(c.stopAsked, cancel)
	c.locked(func() {
		if c.central != nil && c.icm != nil {
			err = c.settleAddresses(hostOf(c.centralPorts.locks.hostPort()))
		}
		if err == nil && c.central != nil {
			c.spawn(c.central)
		}
	})
	switch {
	case err != nil:
		return err
	case c.icm == nil:
		c.begun.Store(true)
		c.seat.running.Go(func() { c.deployDropped(ctx) })
		return nil
	}
	refused := c.startJoining()
	c.seat.running.Go(c.keepReporting)
	if err := c.openLocalCopy(); err != nil {
		return err
	}
	c.seat.running.Go(func() { c.followSystem(ctx) })
	if err := c.awaitPlan(ctx, refused); err != nil || c.stopAsked.Err() != nil {
		return err
	}
	c.explainGiven()
	c.locked(c.launch)
	c.seat.running.Go(func() { c.keepTidy(ctx) })
	if c.follower.watch {
		c.seat.running.Go(func() { c.watchGiven(ctx) })
	}
	return nil
}

// awaitPlan waits for run levels 1 and 2, or else makes do with what is on this host.
func (c *controller) awaitPlan(ctx context.Context, refused <-chan error) error {
	ticker := time.NewTicker(startPoll)
	defer ticker.Stop()
	for triedCopy := false; ; {
		select {
		case <-c.follower.bootstrapped:
			return nil
		case <-ctx.Done():
			return nil
		case err := <-refused:
			return err
		case <-ticker.C:
		}
		// Without a copy, "weft instance" cannot check a caller's token before it has joined.
		mustStart := c.central != nil || c.keyed.Err() != nil
		if why := c.whyNotWait(); why != "" && (mustStart || !triedCopy) {
			if triedCopy = true; c.startAlone(ctx, why, mustStart) {
				return nil
			}
		}
	}
}

// whyNotWait is empty for as long as run levels 1 and 2 are worth waiting for.
func (c *controller) whyNotWait() string {
	const away = "central services are away"
	patience, failed := quietWait, false
	if c.central != nil {
		patience = ownCentralWait
		c.reading(func() { failed = c.central.lastFailure != nil })
	}
	late := time.Since(c.started) > patience
	if c.keyed.Err() == nil {
		if late || failed {
			return away
		}
		return ""
	}
	if length, err := c.seat.connection().Absence(); err != nil && length > quietWait {
		return away
	}
	f := &c.follower
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.unanswered != nil:
		return "central services cannot say what it should run (" + f.unanswered.Error() + ")"
	case late && f.deployDue && f.given != nil && f.given.Same(f.copy.Given) && !c.hasDropped():
		return "central services are busy" // as with a database that does not answer
	}
	return ""
}

// launch is run level 3.
func (c *controller) launch() {
	if c.saved.drained {
		c.log.Warn("the instance is still drained; end that with weft resume " + c.instance)
	}
	c.launchInstance()
	switch {
	case c.hasApplication():
	case len(c.applications) > 0:
		c.log.Warn("the instance is not ready, as its applications are stopped; start one with weft start " + c.applications[0].name)
	default:
		c.log.Warn("the instance has no application, so it is not ready and is offered to nobody; deploy one with weft deploy ./myapp")
	}
	c.begun.Store(true)
}

// noteLevel keeps a row in "weft ps" for a run level until it has run without failing.
func (c *controller) noteLevel(name string, failure error) {
	c.locked(func() {
		if delete(c.failedLevels, name); failure != nil && c.stopAsked.Err() == nil {
			lines := strings.Split(failure.Error(), "\n")
			for i := range lines {
				lines[i] = strings.TrimPrefix(lines[i], "  ")
			}
			c.failedLevels[name] = &Exit{At: time.Now(), Reason: lines[0], Stderr: lines[1:]}
		}
	})
}

func (c *controller) failedLevelRows() (rows []Status) {
	for _, name := range slices.Sorted(maps.Keys(c.failedLevels)) {
		rows = append(rows, Status{Name: name, Role: RoleTask, Instance: c.instance, State: StateFailed, LastExit: c.failedLevels[name]})
	}
	return rows
}

// troubles is the problem of the controller's row.
func (c *controller) troubles() string {
	return strings.Join(slices.DeleteFunc([]string{c.startedAlone, c.problem, c.lag}, func(text string) bool { return text == "" }), "; it ")
}

// giveUp stops all in good order, and has Run return why.
func (c *controller) giveUp(why error) {
	c.locked(func() { c.gaveUp = errors.Join(c.gaveUp, fmt.Errorf("there is no release to run: %w", why)) })
	c.askStop()
}
