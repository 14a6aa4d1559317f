package controller

import (
	"maps"
	"slices"

	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/control"
)

// daemonDuty answers control.AskDaemonDuty.
func (c *controller) daemonDuty(p *child) control.Answerer {
	return control.JSON(func(struct{}) (duty control.DaemonDuty, err error) {
		c.locked(func() {
			duty.Canary = p.unit.canary
			daemons := p.unit.recipe.settings.Daemons
			duty.Autostarts = make([]protocol.DaemonAutostart, len(daemons))
			for i, name := range slices.Sorted(maps.Keys(daemons)) {
				if duty.Autostarts[i], err = daemons[name].Autostart(name); err != nil {
					return
				}
			}
		})
		return duty, err
	})
}

// daemonClasses returns those of an application's workers, and nil only if they are not known.
func (c *controller) daemonClasses(app string) []string {
	a := c.application(app)
	if a == nil || !a.announced || a.target.stopped || !c.live() {
		return nil
	}
	return append([]string{}, a.daemonClasses...)
}

// unmatchedDaemons describes the entries of app.daemons whose class the code lacks.
func (c *controller) unmatchedDaemons(app string) (problems []string) {
	classes := c.daemonClasses(app)
	if classes == nil {
		return nil
	}
	daemons := c.application(app).settings().Daemons
	for _, name := range slices.Sorted(maps.Keys(daemons)) {
		if class := daemons[name].Class; !slices.Contains(classes, class) {
			problems = append(problems, "app.daemons."+name+" cannot start: "+nearmatch.Unknown("daemon class", class, classes))
		}
	}
	return problems
}

// daemonFarewell answers control.AskFarewell.
func (c *controller) daemonFarewell(p *child) control.Answerer {
	return control.JSON(func(struct{}) (farewell protocol.DaemonEventKind, _ error) {
		c.reading(func() {
			switch {
			case c.stopping && c.central != nil:
				farewell = protocol.DaemonEventSystemShutdown
			case c.stopping || c.halted || p.unit.app.target.stopped:
				farewell = protocol.DaemonEventServerShutdown
			default:
				farewell = protocol.DaemonEventBeforeRestart
			}
		})
		return farewell, nil
	})
}

// daemonRecycling answers control.AskRecycle.
func (c *controller) daemonRecycling(p *child) control.Answerer {
	return control.JSON(func(reason string) (struct{}, error) {
		c.locked(func() {
			if p.state == StateRunning && p.unit.current == p && !c.stopping {
				p.fault = "was recycled: " + protocol.Shorten(reason, protocol.MaxDaemonReason)
				c.spawn(p.unit)
			}
		})
		return struct{}{}, nil
	})
}
