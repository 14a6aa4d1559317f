package controller

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/control"
)

// stacksTimeout is how long a process gets to write its stacks before SIGKILL.
const stacksTimeout = config.Duration(2 * time.Second)

// wanted reports whether the process is still meant to serve.
func (p *child) wanted() bool { return p.state == StateStarting || p.state == StateRunning }

// ready reports whether a worker waits for nothing but to be offered.
func (p *child) ready() bool { return p.hello != nil && p.state == StateStarting && !p.exited }

// awaited is what a starting process has yet to do.
func (p *child) awaited() string {
	switch {
	case p.unit.role == RoleProgram:
		return "listen on " + p.unit.program.ReadyAddress
	case p.unit.role != RoleWorker || p.hello != nil:
		return "get ready"
	case p.unit.recipe.settings.ReadyPath != "":
		return "answer " + p.unit.recipe.settings.ReadyPath + " with 2xx (app.ready_path)"
	case p.preparing:
		return "get its data sources, services and readiness checks ready"
	}
	return "call app.ListenAndServe or app.Serve"
}

// spawn starts a process for a unit. If the unit has one, that drains once the new one serves.
func (c *controller) spawn(u *unit) {
	if u.due = false; c.unwanted(u) || u.next != nil || u.current != nil && !u.overlaps() {
		return
	}
	if u.retry != nil {
		u.retry.Stop()
	}
	u.starts++
	p, err := c.startChild(u)
	if err != nil {
		c.record(u, &Exit{At: time.Now(), Reason: "could not be started: " + err.Error()})
		if u.current == nil {
			c.respawn(u, neverServed, 0)
		} else {
			u.current.recycled = ""
		}
		return
	}
	c.children = append(c.children, p)
	if u.current == nil {
		u.current = p
	} else {
		u.next = p
	}
	timeout := c.settingsOf(u).StartTimeout
	p.setDeadline(c.after(timeout, func() {
		if p.state == StateStarting && (!u.held || !p.ready()) {
			c.killWithStacks(p, fmt.Sprintf("did not %s within %v (app.start_timeout)", p.awaited(), timeout))
		}
	}))
	switch u.role {
	case RoleICM:
		c.startICM(p)
	case RoleCentral:
		c.startCentral(p)
	case RoleProgram:
		c.startProgram(p)
	}
}

func (c *controller) running(p *child) {
	u := p.unit
	if p.state != StateStarting || p.exited {
		return
	}
	p.state, p.served, u.served, u.newestServed = StateRunning, true, true, p.id
	if p.setDeadline(nil); u.converses() {
		c.watchHeartbeat(p)
	}
	if u.role == RoleWorker {
		p.send(control.Message{Kind: control.Serving})
	}
	c.remindOfLevel(p)
	c.log.Info("running", "process", u.name, "pid", p.process.Pid)
	if u.next == p {
		c.giveWay(u.current, p)
		u.current, u.next = p, nil
	}
	switch u.role {
	case RoleCentral:
		c.centralRunning()
	case RoleWorker:
		c.announce(p)
	}
}

// drain asks a process to finish its work and exit, and kills it if it does not.
func (c *controller) drain(p *child) {
	if p.exited || !p.wanted() && !p.lingering() {
		return
	}
	p.state, p.lingers = StateDraining, false
	drain := control.Message{Kind: control.Drain, Worker: c.workerSettings(p.unit)}
	switch {
	case p.unit.role == RoleWorker && !p.greeted && p.hello != nil:
		c.dismiss(p)
	case p.unit.role == RoleWorker && !p.greeted || p.unit.role == RoleProgram:
		_ = p.process.Signal(unix.SIGTERM) // fails only if it has ended
	case p.unit.role == RoleWorker:
		c.tellAll(RoleICM, control.Message{Kind: control.Retire, Peer: p.id})
		p.send(drain)
	default:
		p.send(drain)
	}
	p.setDeadline(c.after(c.settingsOf(p.unit).ShutdownTimeout, func() { c.killLate(p) }))
}

func (c *controller) killLate(p *child) {
	c.killWithStacks(p, fmt.Sprintf("did not exit within %v (app.shutdown_timeout)", c.settingsOf(p.unit).ShutdownTimeout))
}

// condemn reports whether it is the first to end the process.
func (c *controller) condemn(p *child, fault string) bool {
	if p.exited || p.state == StateKilled {
		return false
	}
	if p.state = StateKilled; p.fault != "" {
		fault = p.fault + ", and it " + fault
	}
	p.fault = fault
	if p.unit.role == RoleWorker {
		c.tellAll(RoleICM, control.Message{Kind: control.Retire, Peer: p.id})
	}
	return true
}

func (c *controller) kill(p *child, fault string) {
	c.condemn(p, fault)
	p.process.Kill()
}

// killWithStacks has the Go runtime write all stacks and exit.
func (c *controller) killWithStacks(p *child, fault string) {
	if p.unit.role == RoleProgram { // SIGQUIT can mean anything to it
		c.kill(p, fault)
	}
	if !c.condemn(p, fault) {
		return
	}
	if err := p.stderr.keepStacks(c.config.Dir, p.unit.name); err != nil {
		c.log.Warn("cannot keep stacks", "process", p.unit.name, "error", err)
	}
	// A paused process acts on the first signal only after the second.
	_ = errors.Join(p.process.Signal(unix.SIGQUIT), p.process.Signal(unix.SIGCONT)) // fail only if it has ended
	p.setDeadline(c.after(stacksTimeout, p.process.Kill))
}

func (c *controller) ended(p *child, status syscall.WaitStatus) {
	c.children = slices.DeleteFunc(c.children, func(other *child) bool { return other == p })
	if p.unit.task != nil {
		p.unit.task.ended(p, status)
		return
	}
	// A program that passes ErrServerClosed to log.Fatal exits with 1 after a clean drain.
	unclean := p.unit.role != RoleProgram && (status.Signaled() && p.greeted || status.ExitStatus() > 1)
	if !p.dismissed && (p.state != StateDraining || p.fault != "" || unclean) {
		c.record(p.unit, p.exit(status))
		c.noteFailure(p)
	} else if p.recycled != "" && !p.unit.retired {
		p.unit.lastExit = &Exit{At: time.Now(), Reason: p.recycled, Stderr: []string{}}
	}
	switch {
	case !p.served:
		c.vacate(p, neverServed)
	case status.Signal() == unix.SIGKILL && p.fault == "":
		c.vacate(p, killedFromOutside)
	default:
		c.vacate(p, exitedByItself)
	}
}

func (p *child) exit(status syscall.WaitStatus) *Exit {
	exit := &Exit{At: time.Now(), Reason: p.fault, of: p.id}
	var crash string
	exit.Stderr, crash, exit.Stacks = p.stderr.summary()
	switch {
	case p.fault != "":
	case status.Signaled():
		exit.Reason = "killed by " + unix.SignalName(status.Signal())
	case crash != "" && status.ExitStatus() == 2:
		exit.Reason = "exit status 2: " + crash
	default:
		exit.Reason = fmt.Sprintf("exit status %d", status.ExitStatus())
		if !p.served && p.unit.role == RoleWorker {
			exit.Reason += " before it served"
		}
	}
	return exit
}

func (c *controller) record(u *unit, exit *Exit) {
	u.lastExit, u.lastFailure, u.failures = exit, exit, u.failures+1
	if c.icm == nil && !u.served && !c.stopping {
		// There is nothing else to keep running, and the operator is still watching.
		c.failure, c.stopping = errors.New("central services did not start: "+exit.Reason), true
		c.askStop()
		return
	}
	log := c.log.With("process", u.name, "reason", exit.Reason)
	if exit.Stacks != "" {
		log = log.With("stacks", exit.Stacks)
	}
	log.Error("ended")
}

// vacate fills the place of a process that no longer serves.
func (c *controller) vacate(p *child, how ending) {
	switch u := p.unit; p {
	case u.next:
		u.next = nil // the present process serves on
		if u.current.recycled = ""; u.role == RoleICM {
			c.keepFront(p.front)
		}
	case u.current:
		if u.current, u.next = u.next, nil; u.current == nil {
			c.respawn(u, how, time.Since(p.started))
		}
	}
}

func (c *controller) respawn(u *unit, how ending, lived time.Duration) {
	if c.unwanted(u) || u.onTrial {
		return
	}
	delay := u.backoff.next(how, lived)
	if delay >= time.Second {
		c.log.Warn("waiting before the next start", "process", u.name, "delay", delay)
	}
	u.retry = c.after(config.Duration(delay), func() {
		if u.current == nil && !u.due {
			c.spawn(u)
		}
	})
}
