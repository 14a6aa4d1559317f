package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/bootstrap"
	"github.com/weft/weft/server/internal/catalog"
)

// This file brings an instance to its description without a rollout: at its start, and after it has missed one.

const (
	// promptTimeout is for a description that a start or a command is waiting for.
	promptTimeout, describeTimeout = 2 * time.Second, time.Minute
	// The pause between failed tries doubles from firstRetry to lastRetry. News ends it.
	firstRetry, lastRetry = 250 * time.Millisecond, 30 * time.Second
	// noApplication has adopt wait for nothing, and leave alone what has failed.
	noApplication = "/"
)

// followSystem is run levels 1 and 2, and then keeps the instance caught up.
func (c *controller) followSystem(ctx context.Context) {
	f := &c.follower
	select {
	case <-c.keyed.Done():
	case <-ctx.Done():
		return
	}
	c.recallGiven()
	var complaint string
	for delay := firstRetry; ; {
		var retry <-chan time.Time
		if err := c.catchUp(ctx); err == nil {
			delay, complaint = firstRetry, ""
		} else if retry, delay = time.After(delay), min(2*delay, lastRetry); err.Error() != complaint && ctx.Err() == nil {
			complaint = err.Error()
			c.log.Warn("the instance has not caught up with its system, and keeps trying", "reason", err)
		}
		select {
		case <-f.news:
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}

func (c *controller) askDescription(ctx context.Context, timeout time.Duration) (catalog.Description, error) {
	if c.keyed.Err() == nil {
		return catalog.Description{}, errCentralAway
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	function := catalog.Describe
	if !c.begun.Load() {
		function = catalog.DescribeStart
	}
	description, err := client.CallJSON[catalog.Description](ctx, c.seat.connection().Central(), function, c.instance)
	if err != nil && ctx.Err() != nil {
		err = errors.New("they do not answer")
	}
	return description, err
}

// learn brings the latest description up to date.
func (c *controller) learn(ctx context.Context) error {
	f := &c.follower
	var before uint64
	f.locked(func() { before = f.latest.Version })
	timeout := promptTimeout
	if c.begun.Load() {
		timeout = describeTimeout
	}
	description, err := c.askDescription(ctx, timeout)
	f.locked(func() {
		if f.unanswered = err; err != nil {
			return
		}
		if f.latest.Version == before {
			f.heard = false // nothing has overtaken this answer, so a lower version means a restored database
		}
		f.hear(description)
	})
	return err
}

func (c *controller) catchUp(ctx context.Context) error {
	f := &c.follower
	undeployed := c.deployIfDue(ctx)
	if _, postponed := errors.AsType[postponedError](undeployed); undeployed != nil && !postponed {
		return undeployed
	}
	if err := c.learn(ctx); err != nil {
		return err
	}
	var wanted catalog.Description
	f.locked(func() { wanted = c.runsHere(f.latest) })
	missed := c.assess(nil)
	failure := c.obtain(ctx, true, bootstrap.Needs(wanted.Applications...)...)
	if c.noteLevel(BootstrapCommand, failure); failure != nil && !c.begun.Load() {
		c.fallBackOnCopy(ctx)
	}
	var wait func(context.Context, time.Duration) (catalog.Outcome, error)
	f.locked(func() { wait = c.adopt(c.replan(), noApplication) })
	_, _ = wait(ctx, 0) // it expects nothing
	failure = errors.Join(failure, c.awaitUnsettled(ctx, missed))
	c.assess(failure)
	select {
	case <-f.bootstrapped:
	default:
		close(f.bootstrapped)
	}
	return errors.Join(undeployed, failure)
}

// awaitUnsettled waits for the applications that are changing outside a rollout, and tries again those that have failed to.
func (c *controller) awaitUnsettled(ctx context.Context, missed []string) error {
	f := &c.follower
	var waits []func(context.Context, time.Duration) (catalog.Outcome, error)
	var timeout time.Duration
	f.locked(func() {
		timeout = c.readyTimeout()
		for _, app := range f.plan.description.Applications {
			unsettled := slices.Contains(missed, app.Name)
			c.reading(func() {
				a := c.application(app.Name)
				unsettled = unsettled || a != nil && (a.change != nil || a.refused != nil)
			})
			if unsettled && !f.inRollout(app) {
				waits = append(waits, c.adopt(f.plan, app.Name))
			}
		}
	})
	var waiting sync.WaitGroup
	failures := make([]error, len(waits))
	for i, wait := range waits {
		waiting.Go(func() { _, failures[i] = wait(ctx, timeout) })
	}
	waiting.Wait()
	return errors.Join(failures...)
}

// inRollout also covers the moment between the failure of a rollout and its call to go back.
func (f *follower) inRollout(app catalog.Application) bool {
	return app.Candidate || f.applying[app.Name]+f.applying[""] > 0 || bootstrap.Find(f.plan.description, app.Name).Candidate
}

func (c *controller) readyTimeout() time.Duration {
	settings, _ := c.config.ForInstance(c.follower.latest.Settings) // a bad setting is reported elsewhere
	return time.Duration(settings.Deploy.ReadyTimeout)
}

// assess returns the applications whose committed release the instance lacks, and makes it unready for
// as long as there are any. Beside applications that are up to date, that lasts only deploy.ready_timeout.
func (c *controller) assess(cause error) (missed []string) {
	f := &c.follower
	f.mu.Lock()
	defer f.mu.Unlock()
	wanted, limit := c.runsHere(f.latest), c.readyTimeout()
	c.locked(func() {
		var lacks []string
		othersServe := false
		for _, app := range wanted.Applications {
			switch a := c.application(app.Name); {
			case app.Stopped:
			case f.inRollout(app) && !slices.Contains(c.missed, app.Name) || a != nil && a.runs(app.Release):
				othersServe = true
			default:
				missed, lacks = append(missed, app.Name), append(lacks, fmt.Sprintf("release %d of %s", app.Release.Number, app.Name))
			}
		}
		if !c.launched && cause == nil { // run level 2 is about to see to them
			missed = nil
		}
		c.noteLag(missed, strings.Join(lacks, " and "), cause)
		c.behind = len(missed) > 0 && (!othersServe || time.Since(c.behindSince) < limit)
		c.startedAlone = ""
		c.direct()
	})
	return missed
}

// runs reports whether a release is in force, under its number or before it had one.
func (a *application) runs(release catalog.Release) bool {
	r := a.target.stable
	return !a.target.stopped && r.path != "" && r.digest == release.Binary.Digest && (r.release == release.Number || r.release == 0)
}

func (c *controller) noteLag(missed []string, lacks string, cause error) {
	switch was := len(c.missed) > 0; {
	case len(missed) > 0 && !was:
		c.behindSince, c.lagCause = time.Now(), ""
		c.log.Warn("the instance is behind its system, and not ready until it has caught up", "lacks", lacks)
	case len(missed) == 0 && was:
		c.log.Info("the instance has caught up")
	}
	if cause != nil {
		reason, _, _ := strings.Cut(cause.Error(), "\n")
		c.lagCause = ": " + reason
	}
	if c.missed, c.lag = missed, ""; len(missed) > 0 {
		c.lag = "is behind its system, as it lacks " + lacks + c.lagCause
	}
}

// catchingUp is what the operator is told of the run levels. The controller's mutex guards it.
type catchingUp struct {
	failedLevels  map[string]*Exit
	startedAlone  string // until central services have described the instance
	missed        []string
	behindSince   time.Time
	lag, lagCause string
	gaveUp        error
}
