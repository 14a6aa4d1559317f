package controller

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft/server/internal/config"
)

// maxDraining is how many former workers of one place may still drain. The next successor
// waits for one of them to go, because killing it would cut what was promised a grace.
const maxDraining = 8

// unit is a place that the controller keeps filled with a process.
type unit struct {
	name    string
	role    Role
	current *child // the process that serves, or is starting for want of one
	next    *child // the process that is starting to take over from current
	starts  int
	due     bool // a worker starts as soon as nothing is in its way
	served  bool // one of its processes has been running
	// newestServed is the ID of the latest that has.
	newestServed int

	app     *application // of a worker
	recipe  *recipe      // of a worker or a step
	canary  bool
	onTrial bool // it is of a change under way, and gets one start
	held    bool // its worker is not to be offered yet
	retired bool
	program config.Program
	task    *task

	backoff     backoff
	retry       *time.Timer
	lastExit    *Exit
	lastFailure *Exit // unlike lastExit, never a recycling
	failures    int   // since its application last changed
}

func (u *unit) serves() bool {
	return u.current != nil && u.current.state == StateRunning && !u.current.exited
}

// overlaps reports whether a successor can run beside its process. The journal has one
// writer, and nothing is known of a program's ports and files.
func (u *unit) overlaps() bool { return u.role == RoleWorker || u.role == RoleICM }

// failedSince reports whether a start has failed that came after the child with this ID, when known was the last failure.
func (u *unit) failedSince(known *Exit, id int) bool {
	return u.lastFailure != known && (u.lastFailure.of == 0 || u.lastFailure.of > id)
}

func (u *unit) startFailure(exit *Exit, oldServes bool) error {
	text := "the new " + u.name
	if u.recipe != nil && u.recipe.release != 0 {
		text += fmt.Sprintf(" (release %d)", u.recipe.release)
	}
	if text += " did not start"; oldServes {
		text += ", so the old one serves on"
	}
	if exit != nil {
		text += ": " + exit.account()
	}
	return errors.New(text)
}

func (c *controller) unwanted(u *unit) bool {
	return c.stopping || u.retired || c.halted && u.role.ofInstance() || u.app != nil && u.app.target.stopped
}

// settingsOf returns those with a unit's timeouts.
func (c *controller) settingsOf(u *unit) *config.App {
	if u.recipe != nil {
		return &u.recipe.settings
	}
	own := c.timeouts
	if u.role == RoleICM && len(c.applications) > 0 {
		// It carries the last requests and streams of every application.
		own.ShutdownTimeout, own.StreamGrace = 0, 0
		for _, a := range c.applications {
			own.ShutdownTimeout, own.StreamGrace = max(own.ShutdownTimeout, a.settings().ShutdownTimeout), max(own.StreamGrace, a.settings().StreamGrace)
		}
	}
	return &own
}

// instanceUnits returns them in the order of their start.
func (c *controller) instanceUnits() []*unit {
	if c.icm == nil {
		return nil
	}
	return slices.Concat([]*unit{c.icm}, c.programs, c.workers())
}

func (c *controller) units() []*unit {
	if c.central == nil {
		return c.instanceUnits()
	}
	return append([]*unit{c.central}, c.instanceUnits()...)
}

// listedUnits adds those that are on trial, or only have a process left.
func (c *controller) listedUnits() []*unit {
	units := c.units()
	for _, a := range c.applications {
		if a.change != nil {
			units = append(units, a.change.fresh...)
		}
	}
	for _, p := range c.children {
		if (p.unit.retired || p.unit.task != nil) && !p.exited && !slices.Contains(units, p.unit) {
			units = append(units, p.unit)
		}
	}
	return units
}

// obstacle says why a worker that is due cannot start yet, or is empty.
func (c *controller) obstacle(u *unit) string {
	if c.countRunning(RoleICM) == 0 {
		return "waits for the ICM"
	}
	for _, program := range c.programs {
		if address := program.program.ReadyAddress; address != "" && !program.served {
			return fmt.Sprintf("waits for the program %s to listen on %s", program.name, address)
		}
	}
	draining := 0
	for _, p := range c.children {
		if p.state == StateDraining && !p.exited && p.unit.name == u.name {
			draining++
		}
	}
	if draining >= maxDraining && u.app.serves() {
		return fmt.Sprintf("waits for one of %d earlier workers to finish draining (app.shutdown_timeout)", draining)
	}
	return ""
}

// settle comes after each change of state, and takes the steps that have become possible.
func (c *controller) settle() {
	for _, a := range c.applications {
		c.spawnDue(a.units)
		if a.change != nil {
			c.spawnDue(a.change.fresh)
			c.advance(a)
		}
	}
	c.followQueueSizes()
	c.followFront()
	c.closeUnusedBinaries()
	c.followOwnPorts()
	c.followRegions()
	c.followVacancy()
}

func (c *controller) spawnDue(units []*unit) {
	for _, u := range units {
		if u.due && !c.unwanted(u) && c.obstacle(u) == "" {
			c.spawn(u)
		}
	}
}
