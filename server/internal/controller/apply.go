package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft/server/internal/catalog"
)

// expectation is what a caller of adopt waits for. Both functions need the mutex.
type expectation struct {
	met    func() (done bool, err error)
	giveUp func(cause error) error // returns what the caller is told
}

// lateError is the cause when the timeout of a wait for a plan has passed.
type lateError struct{ timeout time.Duration }

func (e lateError) Error() string { return fmt.Sprintf("was not ready after %v", e.timeout) }

func isLate(cause error) bool {
	_, late := errors.AsType[lateError](cause)
	return late
}

// adopt makes the instance follow a plan. It does not wait, so that its caller can keep plans in order. Its result must be
// called, and waits for one application, or with "" for all that change and for the ICM. A timeout of 0 leaves only app.start_timeout.
func (c *controller) adopt(p plan, app string) (wait func(context.Context, time.Duration) (catalog.Outcome, error)) {
	var outcome catalog.Outcome
	var expected []expectation
	c.locked(func() {
		c.plan = p
		switch {
		case !c.launched:
			outcome.Skipped = skippedStarting
		case c.halted || c.stopping:
			outcome.Skipped = "is stopped"
		}
		// Workers that a stop has yet to reach are left alone. The next start reconciles.
		if outcome.Skipped == "" {
			expected = c.reconcile(app)
		} else if !c.anyChild(RoleWorker) {
			c.reconcile("")
		}
	})
	return func(ctx context.Context, timeout time.Duration) (catalog.Outcome, error) {
		if timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, timeout, lateError{timeout})
			defer cancel()
		}
		err := c.expect(ctx, expected)
		if err == nil {
			c.reading(func() { outcome.Warnings, outcome.DaemonClasses = c.unmatchedSettings(app), c.daemonClasses(app) })
		}
		return outcome, err
	}
}

// live reports whether the instance is meant to serve.
func (c *controller) live() bool { return c.launched && !c.halted && !c.stopping }

// reconcile sets everything on its way to the plan, and returns what there is to wait for in one application, or in all.
func (c *controller) reconcile(app string) (expected []expectation) {
	if c.icm == nil {
		return nil
	}
	for _, a := range slices.Clone(c.applications) {
		if !c.plan.has(a.name) {
			c.remove(a)
		}
	}
	for _, wanted := range c.plan.description.Applications {
		a, t := c.application(wanted.Name), c.plan.target(c.config, wanted)
		awaited := app == "" || app == wanted.Name
		switch {
		case a == nil:
			a = &application{name: wanted.Name}
			c.applications = append(c.applications, a)
			fallthrough
		case !c.live() || t.stopped || a.target.stopped:
			// No request is at stake, so the workers are supervised from their first start.
			c.abandon(a, errSuperseded)
			if c.commit(a, t, c.unitsFor(a, t)); awaited {
				expected = append(expected, c.expectServing(a))
			}
		case t.equal(a.target) && t.samePaths(a.target):
			c.abandon(a, errSuperseded)
			if a.refused = nil; app == a.name {
				expected = append(expected, c.expectServing(a))
			}
		case !awaited && a.refused != nil && t.equal(*a.refused):
			// Its rollback is on the way.
		default:
			if ch := c.changeTo(a, t); awaited {
				expected = append(expected, c.expectChange(a, ch), c.expectSlots(a))
			}
		}
	}
	c.sortApplications()
	c.warnOfOverrides()
	if front := c.reconcileFront(app == ""); app == "" {
		expected = append(expected, front)
	}
	c.direct()
	c.watchMemory()
	return expected
}

func (c *controller) remove(a *application) {
	c.abandon(a, errSuperseded)
	c.applications = slices.DeleteFunc(c.applications, func(other *application) bool { return other == a })
	delete(c.heldServices.byApp, a.name)
	c.direct()
	c.retire(a.units...)
	if c.live() {
		c.log.Info("removed", "app", a.name)
	}
}

// expectServing is met when each place has served, and fails with one that could not.
func (c *controller) expectServing(a *application) expectation {
	units, began := a.units, time.Now()
	for _, u := range units {
		if !u.served && u.current == nil && !u.due && u.lastFailure != nil {
			c.spawn(u) // its back-off would only keep the caller waiting
		}
	}
	pending := func() []*unit {
		return slices.DeleteFunc(slices.Clone(units), func(u *unit) bool { return u.served })
	}
	if a.target.stopped {
		units = nil
	}
	return expectation{
		met: func() (bool, error) {
			for _, u := range pending() {
				switch {
				case !c.live():
					return true, errStopping
				case c.unwanted(u):
					return true, errSuperseded
				case u.lastFailure != nil && (u.lastFailure.At.After(began) || u.current == nil && !u.due):
					return true, u.startFailure(u.lastFailure, false)
				}
			}
			return len(pending()) == 0, nil
		},
		giveUp: func(cause error) error { return c.explainDelay(laggard(pending()), cause, false) },
	}
}

// expect waits for all expectations, and then for the ICM to act on what they brought about.
func (c *controller) expect(ctx context.Context, expected []expectation) (failure error) {
	defer context.AfterFunc(ctx, func() { c.locked(func() {}) })()
	c.await(func() bool {
		expected = slices.DeleteFunc(expected, func(e expectation) bool {
			done, err := e.met()
			failure = errors.Join(failure, err)
			return done
		})
		return len(expected) == 0 || ctx.Err() != nil
	})
	var version int
	c.locked(func() {
		for _, e := range expected {
			done, err := e.met()
			if !done {
				err = e.giveUp(context.Cause(ctx))
			}
			failure = errors.Join(failure, err)
		}
		// Its answer shows that the ICM has also seen which workers were retired.
		c.direct()
		c.directory.Version++
		c.tellAll(RoleICM, c.directory)
		version = c.directory.Version
	})
	if failure == nil {
		c.await(func() bool { return c.directed(version) || ctx.Err() != nil })
	}
	return failure
}

// laggard picks the unit to blame for a delay, or nil. A worker that has said Hello only waits for the others.
func laggard(units []*unit) *unit {
	if len(units) == 0 {
		return nil
	}
	return units[max(0, slices.IndexFunc(units, func(u *unit) bool { return u.current == nil || u.current.hello == nil }))]
}

// explainDelay says what a unit was still waiting for when its caller gave up.
func (c *controller) explainDelay(u *unit, cause error, oldServes bool) error {
	if !isLate(cause) || u == nil {
		return fmt.Errorf("the change was called off: %w", cause)
	}
	exit := &Exit{Reason: cause.Error() + " (deploy.ready_timeout)"}
	if p := u.current; p != nil {
		exit.Stderr, _, exit.Stacks = p.stderr.summary()
		exit.Reason += ": it did not " + p.awaited()
	} else {
		exit.Reason += ": it " + cmp.Or(c.obstacle(u), "waits for its next start")
	}
	return u.startFailure(exit, oldServes)
}
