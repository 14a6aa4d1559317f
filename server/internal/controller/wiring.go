package controller

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/schedule"
	"github.com/weft/weft/shm"
)

// This file is the controller's side of the conversation that package control defines.

func (c *controller) handle(p *child, message control.Message) {
	if p.unit.role == RoleCentral {
		c.handleCentral(p, message)
		return
	}
	if p.unit.role == RoleTask {
		if message.Kind == control.Hello {
			c.kill(p, "began to serve instead of running its step")
		}
		return
	}
	if p.unit.role == RoleWorker {
		switch {
		case message.Kind == control.Hello && p.hello == nil:
			c.greet(p, message)
		case message.Kind == control.Attached && p.unconfirmed > 0 && p.wanted():
			c.confirm(p)
		case message.Kind == control.Leaving && (p.state == StateRunning || p.state == StateStarting):
			p.fault = cmp.Or(message.Reason, "shut down by itself or on a signal")
			c.drain(p)
			c.vacate(p, exitedByItself)
		}
		return
	}
	worker := c.child(message.Peer)
	switch {
	case message.Kind == control.Accepting:
		c.running(p)
	case message.Kind == control.Directed:
		p.directed = message.Version
	case message.Kind == control.Emptied:
		p.emptied = true
	case message.Kind == control.QueueEvent:
		c.hearQueueEvent(message)
	case worker == nil:
	case message.Kind == control.Offered && message.Reason != "":
		c.kill(worker, "was refused by the ICM: "+message.Reason)
	case message.Kind == control.Offered:
		c.running(worker)
	case message.Kind == control.Broken:
		c.kill(worker, "broke its link to the ICM: "+message.Reason)
	case message.Kind == control.Stuck && worker.state == StateRunning && worker.unit.current == worker && !c.stopping:
		worker.fault = fmt.Sprintf("a handler still ran %v after its client had gone", p.front.HTTP.ReplyTimeout)
		c.spawn(worker.unit)
	}
}

func (c *controller) child(id int) *child {
	if i := slices.IndexFunc(c.children, func(p *child) bool { return p.id == id && !p.exited }); i >= 0 {
		return c.children[i]
	}
	return nil
}

// sendStart sends the first message, with copies of the counters and other descriptors.
func (c *controller) sendStart(p *child, settings json.RawMessage, files ...int) bool {
	if (p.unit.role == RoleICM || p.unit.role == RoleCentral) && !c.sendFilter(p) {
		return false
	}
	message := control.Message{Kind: control.Start, Settings: settings, Worker: c.workerSettings(p.unit), Workers: c.wantedWorkers()}
	return c.sendCopies(p, message, append([]int{p.countersFD}, files...)...)
}

// sendCopies kills the child if it cannot be given copies of the descriptors.
func (c *controller) sendCopies(p *child, message control.Message, files ...int) bool {
	for _, fd := range files {
		duplicate, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			control.CloseFiles(message.Files)
			c.kill(p, "could not be given its descriptors: "+err.Error())
			return false
		}
		message.Files = append(message.Files, duplicate)
	}
	p.send(message)
	return true
}

func (c *controller) workerSettings(u *unit) control.WorkerSettings {
	app := c.settingsOf(u)
	return control.WorkerSettings{
		Heartbeat: heartbeatCheck(app.HangTimeout) / 2,
		// What is left of the shutdown timeout is for cleaning up.
		StreamGrace:  time.Duration(min(app.StreamGrace, app.ShutdownTimeout/2)),
		RequestGrace: time.Duration(app.ShutdownTimeout) / 6 * 5,
		Loops:        c.front.HTTP.Loops,
	}
}

// startICM links a new ICM to the workers before it takes connections, so that it is ready at once.
func (c *controller) startICM(p *child) {
	settings, _ := json.Marshal(p.front.Settings) // plain data
	var listeners []int
	for _, port := range append(c.ports.matching(p.front.HTTP.Listeners), c.ports.of(functionsKey)...) {
		if port == nil {
			c.kill(p, "has a listener of a reload that failed")
			return
		}
		listeners = append(listeners, port.fd)
	}
	if c.direct(); !c.sendStart(p, settings, listeners...) {
		return
	}
	if !c.sendTimings(p) {
		return
	}
	p.send(c.directory)
	for _, worker := range c.living(RoleWorker) {
		if worker.greeted && worker.wanted() {
			c.link(p, worker)
		}
	}
	p.send(control.Message{Kind: control.Accept})
}

func (c *controller) greet(worker *child, hello control.Message) {
	switch err := hello.CheckHello(); {
	case err != nil:
		c.kill(worker, err.Error())
	case worker.state != StateStarting:
		c.dismiss(worker) // its Hello crossed our SIGTERM
	default:
		if worker.hello = &hello; !worker.unit.held {
			c.admit(worker)
		}
	}
}

// dismiss lets a worker that has said Hello go without having served.
func (c *controller) dismiss(worker *child) {
	if c.sendStart(worker, nil) {
		worker.send(control.Message{Kind: control.Drain})
	}
}

// admit answers a worker's Hello and offers it.
func (c *controller) admit(worker *child) {
	if worker.greeted = c.sendStart(worker, nil); !worker.greeted {
		return
	}
	c.direct() // it may be a canary
	// An ICM that drains still needs workers for its last requests.
	for _, icm := range c.living(RoleICM) {
		c.link(icm, worker)
	}
}

func (c *controller) link(icm, worker *child) {
	app := &worker.unit.recipe.settings
	for loop := range icm.front.HTTP.Loops {
		// All of a worker's requests and all streams may be on one link.
		files, err := control.CreateLink(app.Slots + schedule.MaxParallel + icm.front.HTTP.MaxStreams)
		if err != nil {
			c.kill(worker, "could not be linked to the ICM: "+err.Error())
			return
		}
		c.figures.gauge(icm, worker, loop, files[shm.ICMSide][0])
		icm.send(control.Message{Kind: control.Attach, Peer: worker.id, Name: worker.unit.name, Loop: loop, Files: files[shm.ICMSide]})
		worker.send(control.Message{Kind: control.Attach, Peer: icm.id, Timed: c.config.Telemetry.Stages, Loop: loop, Files: files[shm.WorkerSide]})
	}
	// A worker that cannot attach must fail its start, before it has taken another's place.
	if worker.state == StateStarting && worker.hello.Confirms && !worker.offered {
		worker.unconfirmed++
		worker.send(control.Message{Kind: control.Attached, Peer: icm.id})
	} else {
		c.offer(icm, worker)
	}
}

// confirm offers a worker to all ICMs at once, when it has attached to the last. The
// first answer retires its predecessor everywhere, and no ICM may be left with neither.
func (c *controller) confirm(worker *child) {
	if worker.unconfirmed--; worker.unconfirmed == 0 {
		worker.offered = true
		c.each(RoleICM, func(icm *child) { c.offer(icm, worker) })
	}
}

func (c *controller) offer(icm, worker *child) {
	app, offer := &worker.unit.recipe.settings, *worker.hello
	offer.Kind, offer.Peer, offer.App, offer.Slots, offer.Files = control.Offer, worker.id, app.Name, app.Slots, nil
	icm.send(offer)
}

// tellAll sends to the processes of a role that have had their Start.
func (c *controller) tellAll(role Role, message control.Message) {
	for _, p := range c.living(role) {
		if p.lastSend != nil {
			p.send(message)
		}
	}
}

// detach tells the other side of its links that a process has exited. Only now
// may the ICM decide which requests the worker never took.
func (c *controller) detach(p *child) {
	p.exited = true
	c.keepCounts(p)
	c.figures.forget(p)
	if p.setDeadline(nil); p.watch != nil {
		p.watch.Stop()
	}
	message := control.Message{Kind: control.Detach, Peer: p.id}
	switch p.unit.role {
	case RoleICM:
		c.tellAll(RoleWorker, message)
	case RoleWorker:
		c.tellAll(RoleICM, message)
	}
}

func checkDescriptors(settings *config.Config) error {
	return checkOpenFiles(settings.App.Workers, settings.HTTP.Loops)
}

// checkOpenFiles allows for every link being made at once, or twice in the ICM with as many left for clients.
func checkOpenFiles(workers, loops int) error {
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	return enoughOpenFiles(files.Cur, workers, loops)
}

func enoughOpenFiles(limit uint64, workers, loops int) error {
	if needed := uint64(64 + 16*workers + 3*control.LinkFiles*workers*loops); limit < needed {
		return fmt.Errorf("%d workers and %d loops need %d open files, and the limit is %d; raise it (ulimit -n, LimitNOFILE), or lower app.workers or http.loops",
			workers, loops, needed, limit)
	}
	return nil
}
