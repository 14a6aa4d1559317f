package controller

import (
	"os"
	"slices"
	"time"

	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/control"
)

// lastWrites is the least time that the ICM gets to send what the workers left it.
const lastWrites = config.Duration(time.Second)

// signalEcho is how long repeats of the first signal are ignored. A closing
// terminal, timeout(1) and some wrappers deliver one signal twice.
const signalEcho = 500 * time.Millisecond

func (c *controller) obeySignals(signals <-chan os.Signal) {
	first := <-signals
	c.askStop()
	for since := time.Now(); <-signals == first && time.Since(since) < signalEcho; {
		continue
	}
	c.locked(func() {
		c.stopping, c.hurried = true, true
		for _, p := range c.children {
			c.kill(p, "was cut short by a second signal")
		}
	})
}

// stop ends central services last, because workers need locks until they exit.
func (c *controller) stop() (failure error) {
	if c.locked(func() { c.stopping, failure = true, c.failure }); failure != nil {
		return failure
	}
	c.log.Info("stopping; a second signal stops at once")
	c.restarting.Lock()
	defer c.restarting.Unlock()
	c.stopInstance()
	c.await(func() bool { return !c.anyChild(RoleTask) })
	var reachable bool
	c.reading(func() { reachable = c.central == nil || slices.ContainsFunc(c.living(RoleCentral), (*child).wanted) })
	if reachable {
		c.access.awaitRevocations(lastRevocations)
	}
	c.leave(reachable)
	c.stopCentral()
	c.log.Info("stopped")
	return nil
}

// stopInstance lets the queue run empty, ends the workers, and then the ICM and the programs. It needs c.restarting.
func (c *controller) stopInstance() {
	delayOver := false
	c.locked(func() {
		c.halted, c.lastServing = true, time.Time{}
		c.tellAll(RoleICM, control.Message{Kind: control.Unready})
		if c.icm != nil {
			c.after(c.front.HTTP.DrainDelay, func() { delayOver = true })
		}
	})
	c.await(func() bool { return delayOver || c.hurried || !c.hasInstanceChild() })

	began := time.Now()
	c.locked(func() {
		c.tellAll(RoleICM, control.Message{Kind: control.Refuse})
		c.each(RoleWorker, func(p *child) { // both do nothing once it has exited
			timeout := c.settingsOf(p.unit).ShutdownTimeout
			c.after(timeout/2, func() { c.drain(p) })
			c.after(timeout, func() { c.killLate(p) })
		})
	})
	c.await(func() bool {
		return c.countRunning(RoleWorker) == 0 || !slices.ContainsFunc(c.living(RoleICM), func(p *child) bool { return !p.emptied })
	})
	c.locked(func() { c.each(RoleWorker, c.drain) })
	c.await(func() bool { return !c.anyChild(RoleWorker) })

	c.locked(func() {
		c.ports.close()
		c.each(RoleProgram, c.drain)
		c.each(RoleICM, func(p *child) {
			c.drain(p)
			c.after(max(c.settingsOf(p.unit).ShutdownTimeout-config.Duration(time.Since(began)), lastWrites), func() { c.killLate(p) })
		})
	})
	c.await(func() bool { return !c.hasInstanceChild() })
}

func (c *controller) each(role Role, act func(*child)) {
	for _, p := range c.living(role) {
		act(p)
	}
}
