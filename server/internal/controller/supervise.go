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
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/icm"
)

// stacksTimeout is how long a process gets to write its stacks before SIGKILL.
const stacksTimeout = config.Duration(2 * time.Second)

// unit is a place that the controller keeps filled with a process.
type unit struct {
	name    string
	role    Role
	current *child // the process that serves, or is starting for want of one
	next    *child // the process that is starting to take over from current
	starts  int
	due     bool // it starts once the ICM runs
	served  bool // one of its processes has been running

	backoff  backoff
	retry    *time.Timer
	lastExit *Exit
}

// wanted reports whether the process is still meant to serve.
func (p *child) wanted() bool { return p.state == StateStarting || p.state == StateRunning }

func (c *controller) unwanted(u *unit) bool { return c.stopping || c.halted && u.role != RoleCentral }

// spawn starts a process for a unit. If the unit has one, that drains once the new one serves.
func (c *controller) spawn(u *unit) {
	if c.unwanted(u) || u.next != nil || u.role == RoleCentral && u.current != nil {
		return
	}
	if u.retry != nil {
		u.retry.Stop()
	}
	u.starts, u.due = u.starts+1, false
	p, err := c.startChild(u)
	if err != nil {
		c.record(u, &Exit{At: time.Now(), Reason: "could not be started: " + err.Error()})
		if u.current == nil {
			c.respawn(u, neverServed, 0)
		}
		return
	}
	c.children = append(c.children, p)
	if u.current == nil {
		u.current = p
	} else {
		u.next = p
	}
	timeout := c.config.App.StartTimeout
	p.setDeadline(c.after(timeout, func() {
		missed := "get ready"
		if u.role == RoleWorker && !p.greeted {
			missed = "call app.ListenAndServe or app.Serve"
		}
		if p.state == StateStarting {
			c.killWithStacks(p, fmt.Sprintf("did not %s within %v (app.start_timeout)", missed, timeout))
		}
	}))
	switch u.role {
	case RoleICM:
		c.startICM(p)
	case RoleCentral:
		c.startCentral(p)
	}
}

func (c *controller) running(p *child) {
	u := p.unit
	if p.state != StateStarting {
		return
	}
	p.state, p.served, u.served = StateRunning, true, true
	p.setDeadline(nil)
	if u.role == RoleWorker {
		p.send(control.Message{Kind: control.Serving})
	}
	c.log.Info("running", "process", u.name, "pid", p.process.Pid)
	if u.next == p {
		c.drain(u.current)
		u.current, u.next = p, nil
	}
	for _, worker := range c.workers {
		if worker.due && u.role == RoleICM {
			c.spawn(worker)
		}
	}
	if u.role == RoleCentral {
		c.centralRunning()
	}
	if u.role == RoleWorker && !c.announced {
		c.announced = true
		for _, port := range c.ports.of(httpKey) {
			c.log.Info("serving", "app", c.config.App.Name, "at", port.url)
		}
		for _, port := range c.ports.of(functionsKey) {
			c.log.Info("taking calls", "at", port.hostPort(), "functions", len(p.functions))
		}
	}
}

// drain asks a process to finish its work and exit, and kills it if it does not.
func (c *controller) drain(p *child) {
	if p.exited || !p.wanted() {
		return
	}
	p.state = StateDraining
	drain := control.Message{Kind: control.Drain, Worker: c.workerSettings()}
	switch {
	case p.unit.role == RoleWorker && !p.greeted:
		_ = p.process.Signal(unix.SIGTERM) // fails only if it has ended
	case p.unit.role == RoleWorker:
		c.tellAll(RoleICM, control.Message{Kind: control.Retire, Peer: p.id})
		p.send(drain)
	default:
		p.send(drain)
	}
	timeout := c.config.App.ShutdownTimeout
	p.setDeadline(c.after(timeout, func() { c.killLate(p) }))
}

func (c *controller) killLate(p *child) {
	c.killWithStacks(p, fmt.Sprintf("did not exit within %v (app.shutdown_timeout)", c.config.App.ShutdownTimeout))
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
	// A program that passes ErrServerClosed to log.Fatal exits with 1 after a clean drain.
	if p.state != StateDraining || p.fault != "" || status.Signaled() && p.greeted || status.ExitStatus() > 1 {
		c.record(p.unit, p.exit(status))
		c.noteFailure(p)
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
	exit := &Exit{At: time.Now(), Reason: p.fault}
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
	u.lastExit = exit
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
	case u.current:
		if u.current, u.next = u.next, nil; u.current == nil {
			c.respawn(u, how, time.Since(p.started))
		}
	}
}

func (c *controller) respawn(u *unit, how ending, lived time.Duration) {
	if c.unwanted(u) {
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

// checksToHang is how many checks in a row must see no heartbeat. Counting
// checks rather than time keeps a stall of the controller from killing everyone.
const checksToHang = 4

func (c *controller) heartbeatCheck() time.Duration {
	return max(time.Duration(c.config.App.HangTimeout)/checksToHang, icm.TickPeriod)
}

func (c *controller) watchHeartbeats() {
	for range time.Tick(c.heartbeatCheck()) {
		c.locked(func() {
			for _, p := range c.children {
				if p.served && !p.exited {
					c.checkHeartbeat(p)
				}
			}
		})
	}
}

func (c *controller) checkHeartbeat(p *child) {
	// The slowest row counts: one stuck event loop is a hung ICM.
	beat := p.counters.Rows[0][counters.Heartbeat].Load()
	for i := range p.counters.Rows {
		beat = min(beat, p.counters.Rows[i][counters.Heartbeat].Load())
	}
	if beat != p.lastBeat {
		p.lastBeat, p.silentFor = beat, 0
	} else if p.silentFor++; p.silentFor >= checksToHang {
		c.killWithStacks(p, fmt.Sprintf("hung for %v (app.hang_timeout)", c.config.App.HangTimeout))
	}
}
