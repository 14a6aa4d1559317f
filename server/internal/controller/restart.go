package controller

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/nearmatch"
)

var errStopping = errors.New("the instance is stopping")

// restart replaces processes one at a time, each after its successor serves.
// target is a process, an application, or empty for all.
func (c *controller) restart(target string) (restarted []string, err error) {
	var units []*unit
	if c.reading(func() { units, err = c.unitsNamed(target) }); err != nil {
		return nil, err
	}
	return c.restartUnits(units)
}

func (c *controller) restartUnits(units []*unit) (restarted []string, err error) {
	if err := c.takesOrders(); err != nil {
		return nil, err
	}
	var broken []*application
	for _, u := range units {
		if slices.Contains(broken, u.app) {
			continue
		}
		failure := c.restartUnit(u)
		if err = errors.Join(err, failure); failure == nil {
			restarted = append(restarted, u.name)
		} else if broken = append(broken, u.app); u.app == nil || errors.Is(failure, errStopping) {
			break
		}
	}
	return restarted, err
}

// seamlessUnits are those of the instance that can be replaced unnoticed, which a program cannot.
func (c *controller) seamlessUnits() []*unit {
	return slices.DeleteFunc(c.instanceUnits(), func(u *unit) bool { return !u.overlaps() || u.app != nil && u.app.target.stopped })
}

func (c *controller) unitsNamed(target string) ([]*unit, error) {
	var names []string
	for _, a := range c.applications {
		if names = append(names, a.name); a.name == target && target != string(RoleICM) && target != string(RoleCentral) {
			return a.units, nil
		}
	}
	for _, u := range c.units() {
		if names = append(names, u.name); u.name == target || u.role == RoleProgram && "programs."+u.name == target {
			return []*unit{u}, nil
		}
	}
	switch {
	case target == "" && c.central != nil:
		return append([]*unit{c.central}, c.seamlessUnits()...), nil
	case target == "":
		return c.seamlessUnits(), nil
	case target == string(RoleController):
		return nil, errors.New("the controller cannot restart itself; use weft stop and weft up")
	}
	cure := "weft ps lists them"
	if near := nearmatch.Find(target, names); len(near) > 0 {
		cure = nearmatch.Suggest(near)
	}
	return nil, fmt.Errorf("no process is named %q; %s", target, cure)
}

// whyUnwanted explains unwanted. It is nil for a worker that a change has replaced or removed.
func (c *controller) whyUnwanted(u *unit) error {
	switch {
	case c.stopping:
		return errStopping
	case c.halted:
		return fmt.Errorf("the instance is stopped; start it with weft instance start %s", c.instance)
	case u.app.target.stopped:
		return fmt.Errorf("%s is stopped; start it with weft start %[1]s", u.app.name)
	}
	return nil
}

func (c *controller) restartUnit(u *unit) (err error) {
	var lastID int
	var lastFailure *Exit
	c.locked(func() {
		// A successor that is already starting may have missed what this restart is for.
		for u.next != nil && !c.unwanted(u) {
			c.changed.Wait()
		}
		if old := u.current; old != nil && !u.overlaps() && !c.unwanted(u) {
			for c.drain(old); u.current == old; {
				c.changed.Wait()
			}
		}
		if u.role == RoleICM {
			c.endLingering()
		}
		lastID, lastFailure, u.backoff = c.lastID, u.lastFailure, backoff{}
		switch {
		case u.role == RoleWorker:
			u.due = true
		case !u.overlaps() && u.current != nil: // the back-off was quicker
			lastID = u.current.id - 1
		default:
			c.spawn(u)
		}
	})
	c.await(func() bool {
		fresh := func(p *child) bool { return p != nil && p.id > lastID }
		switch {
		case u.newestServed > lastID:
		case c.unwanted(u):
			err = c.whyUnwanted(u)
		case !u.failedSince(lastFailure, lastID):
			return false
		default:
			err = u.startFailure(u.lastFailure, u.serves() && !fresh(u.current))
		}
		return true
	})
	return err
}
