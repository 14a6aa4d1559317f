package controller

import (
	"cmp"
	"fmt"
	"reflect"

	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/icm"
)

// This file gives the ICM the stored settings, by replacing it.

// front is what an ICM starts with.
type front struct {
	icm.Settings
	from *installation
}

func frontOf(settings config.Config, from *installation) *front {
	return &front{icm.Settings{HTTP: settings.HTTP, Functions: settings.Functions, Newer: from.settings.Newer}, from}
}

// frontFrom keeps the local addresses, as the ports are opened before anything stored is known.
func (c *controller) frontFrom(from *installation) (*front, error) {
	settings, err := from.settings.ForInstance(c.plan.description.Settings)
	if err != nil {
		return nil, err
	}
	c.timeouts = settings.App
	settings.HTTP.Listeners, settings.Functions.Address = from.settings.HTTP.Listeners, from.settings.Functions.Address
	if front := frontOf(settings, from); from != c.front.from || !reflect.DeepEqual(front, c.front) {
		return front, cmp.Or(checkAccessLog(front.HTTP.AccessLog), checkOpenFiles(c.wantedWorkers(), front.HTTP.Loops))
	}
	return c.front, nil
}

// reconcileFront leaves settings that an ICM has failed with alone, unless it is to try again.
func (c *controller) reconcileFront(again bool) expectation {
	front, err := c.frontFrom(c.installed)
	if err != nil {
		if err = fmt.Errorf("the ICM keeps its settings: %w", err); again {
			c.log.Error("cannot apply the stored settings", "error", err)
		}
		return expectation{met: func() (bool, error) { return true, err }}
	}
	changed := front != c.front || c.icm.current != nil && c.icm.current.front != front
	if again || !reflect.DeepEqual(front, c.refusedFront) {
		c.front, c.refusedFront = front, nil
	}
	return expectation{
		met: func() (bool, error) {
			switch {
			case !changed || !c.live() || c.icm.serves() && c.icm.current.front == c.front && c.refusedFront != front:
				return true, nil
			case c.refusedFront == front:
				return true, c.icm.startFailure(c.icm.lastFailure, c.icm.serves())
			}
			return false, nil
		},
		giveUp: func(cause error) error {
			c.keepFront(front) // the successor may have connections already, so it is replaced in its turn
			return fmt.Errorf("the ICM with the new settings did not start: %w", cause)
		},
	}
}

// followFront replaces an ICM whose settings are no longer the wanted ones.
func (c *controller) followFront() {
	if u := c.icm; c.live() && u.serves() && u.next == nil && u.current.front != c.front {
		if c.spawn(u); u.next == nil {
			c.keepFront(c.front)
		}
	}
}

// keepFront goes back to the settings of the serving ICM, after its successor has failed with others.
func (c *controller) keepFront(failed *front) {
	if p := c.icm.current; p != nil && failed == c.front && failed != p.front {
		c.front, c.refusedFront = p.front, failed
	}
}
