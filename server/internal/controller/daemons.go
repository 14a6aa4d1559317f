package controller

import (
	"maps"
	"slices"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/control"
)

// daemonDuty answers control.AskDaemonDuty.
func (c *controller) daemonDuty(p *child) control.Answerer {
	return control.JSON(func(struct{}) (duty control.DaemonDuty, err error) {
		c.locked(func() {
			p.hasDaemonClasses, duty.Canary = true, p.unit.canary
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

// checkDaemonClasses is for a worker without any class, which central services never hear of.
func (c *controller) checkDaemonClasses(p *child) {
	if daemons := p.unit.recipe.settings.Daemons; len(daemons) > 0 && !p.hasDaemonClasses {
		c.log.Error("app.daemons cannot start, since the release registers no daemon class",
			"process", p.unit.name, "daemons", slices.Sorted(maps.Keys(daemons)))
	}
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
