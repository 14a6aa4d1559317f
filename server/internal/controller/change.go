package controller

import (
	"errors"
	"slices"
	"time"
)

var errSuperseded = errors.New("a later change of the application has taken this one's place")

// change takes an application that has workers to another target. Its fresh workers start beside
// the old ones, and are held back until all have said Hello. Then they are offered. Once the ICM
// has taken all, the target is in force and the old ones drain. Until then, any failure undoes it.
type change struct {
	target  target
	units   []*unit // for all places of the target
	fresh   []*unit // those that are new
	began   time.Time
	waiters int
	over    bool
	err     error
}

// unitsFor keeps the units that will do for a target, and makes the others.
func (c *controller) unitsFor(a *application, t target) (units []*unit) {
	for _, place := range t.places() {
		i := slices.IndexFunc(a.units, func(u *unit) bool { return u.name == place.name && u.recipe.serves(place.recipe) })
		if i >= 0 && !t.stopped && !a.target.stopped {
			units = append(units, a.units[i])
		} else {
			units = append(units, &unit{name: place.name, role: RoleWorker, app: a, recipe: place.recipe, canary: place.canary, due: true})
		}
	}
	return units
}

// changeTo begins a change, or returns the one that is on its way to the same target.
func (c *controller) changeTo(a *application, t target) *change {
	if a.change != nil && a.change.target.equal(t) {
		return a.change
	}
	c.abandon(a, errSuperseded)
	ch := &change{target: t, units: c.unitsFor(a, t), began: time.Now()}
	for _, u := range ch.units {
		if !slices.Contains(a.units, u) {
			u.onTrial, u.held, ch.fresh = true, true, append(ch.fresh, u)
		}
	}
	a.change = ch
	if err := c.checkQueues(a, t); err != nil {
		c.refuse(a, err)
	} else if len(ch.fresh) == 0 {
		c.advance(a)
	} else if err := checkOpenFiles(c.wantedWorkers()+max(len(ch.units)-len(a.units), 0), c.front.HTTP.Loops); err != nil {
		c.refuse(a, err)
	}
	return ch
}

// advance takes the next step of an application's change, if that is due.
func (c *controller) advance(a *application) {
	ch := a.change
	all := func(holds func(*unit) bool) bool {
		return !slices.ContainsFunc(ch.fresh, func(u *unit) bool { return !holds(u) })
	}
	failed := slices.IndexFunc(ch.fresh, func(u *unit) bool { return u.lastFailure != nil })
	switch {
	case !c.live():
		c.abandon(a, errStopping)
	case failed >= 0:
		u := ch.fresh[failed]
		c.refuse(a, u.startFailure(u.lastFailure, a.serves()))
	case all((*unit).serves):
		a.change, ch.over = nil, true
		if c.commit(a, ch.target, ch.units); len(ch.fresh) > 0 {
			c.log.Info("new workers serve", "app", a.name, "release", ch.fresh[0].recipe.release, "workers", len(ch.fresh), "after", time.Since(ch.began).Round(time.Millisecond))
		}
	case all(func(u *unit) bool { return u.held && u.current != nil && u.current.ready() }):
		for _, u := range ch.fresh {
			u.held = false
			c.admit(u.current)
		}
	}
}

func (a *application) serves() bool { return slices.ContainsFunc(a.units, (*unit).serves) }

// commit puts a target in force, and drains the workers that have no place in it.
func (c *controller) commit(a *application, t target, units []*unit) {
	old := slices.DeleteFunc(slices.Clone(a.units), func(u *unit) bool { return slices.Contains(units, u) })
	if t.stopped && len(old) > 0 && !a.target.stopped && c.live() {
		c.log.Info("stopped the application", "app", a.name)
	}
	a.target, a.units, a.refused = t, units, nil
	for i, place := range t.places() {
		u := units[i]
		if u.recipe.release != place.recipe.release {
			c.renumber(u, place.recipe.release)
		}
		u.recipe, u.onTrial, u.failures = place.recipe, false, 0
	}
	a.recycler.forgive()
	c.direct()
	c.retire(old...)
	c.watchMemory()
}

// renumber tells workers the number that their binary has been given.
func (c *controller) renumber(u *unit, release int) {
	for _, p := range c.living(RoleWorker) {
		if p.unit == u {
			c.access.renumber(p.tokenName, release)
		}
	}
}

// retire gives units up for good.
func (c *controller) retire(units ...*unit) {
	for _, u := range units {
		u.retired = true
	}
	for _, p := range c.living(RoleWorker) {
		switch {
		case !p.unit.retired || !p.wanted():
		case p.greeted:
			c.drain(p) // it may have requests
		default:
			p.dismissed = true
			c.kill(p, "was no longer needed")
		}
	}
}

// abandon undoes the change that is under way, if there is one.
func (c *controller) abandon(a *application, why error) {
	if ch := a.change; ch != nil {
		a.change, ch.over, ch.err = nil, true, why
		c.retire(ch.fresh...)
	}
}

// refuse abandons a change that has failed.
func (c *controller) refuse(a *application, why error) {
	a.refused = &a.change.target
	c.log.Error("the change is undone", "app", a.name, "reason", why)
	c.abandon(a, why)
}

// expectChange undoes the change when the last who waits for it gives up.
func (c *controller) expectChange(a *application, ch *change) expectation {
	ch.waiters++
	return expectation{
		met: func() (bool, error) { return ch.over, ch.err },
		giveUp: func(cause error) error {
			late := laggard(slices.DeleteFunc(slices.Clone(ch.fresh), (*unit).serves))
			if ch.waiters--; ch.waiters == 0 && isLate(cause) && late != nil && late.current != nil {
				late.current.dismissed = true
				c.killWithStacks(late.current, cause.Error())
			}
			err := c.explainDelay(late, cause, a.serves())
			if ch.waiters == 0 {
				c.refuse(a, err)
			}
			return err
		},
	}
}
