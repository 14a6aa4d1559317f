package controller

import (
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/process"
	"github.com/weft/weft/shm"
)

// The hidden subcommands with which the weft binary becomes a child.
const (
	ICMCommand     = "icm"
	CentralCommand = "central-services"
)

// child is one process, from its start until it and its descendants are gone.
type child struct {
	id      int
	unit    *unit
	process *process.Process
	channel *control.Channel
	// lastSend is closed when the latest message has been sent.
	lastSend chan struct{}
	conversation
	// unreachable ends a child that has missed a message, and so is out of step.
	unreachable func(error)
	stderr      *stderrTail
	started     time.Time

	counters    *shm.Counters
	countersFD  int
	hangTimeout config.Duration // as at its start, when it was told how often to beat
	watch       *time.Timer     // for the next check of its heartbeat
	lastBeat    int64
	silentFor   int // checks in a row that saw no heartbeat

	state     State
	served    bool // it has been running
	exited    bool
	fault     string      // why the controller replaced or killed it
	recycled  string      // why it is to be replaced, through no fault
	dismissed bool        // it was killed unused
	deadline  *time.Timer // for starting, draining or writing stacks

	hello         *control.Message // of a worker, once it has said that
	sizing        slotSizing
	greeted       bool   // a worker has had its Start
	unconfirmed   int    // ICMs to which a worker has yet to attach
	offered       bool   // it has attached to all that there were
	tokenName     string // of a worker's credential
	load          uint32
	front         *front // of an ICM
	samplesWithin int    // measurements that found a worker within its memory limit
	directed      int    // the version of the directory that an ICM acts on
	lingers       bool   // a reload has replaced an ICM, whose ordinary drain has yet to begin
	emptied       bool   // a stopping ICM has an empty queue

	scrapeFailed atomic.Bool // the last time that a worker was asked for its metrics
}

// startChild starts a process for a unit, and the goroutines that follow it to its end.
func (c *controller) startChild(u *unit) (p *child, err error) {
	spec, err := c.spec(u)
	if err != nil {
		return nil, err
	}
	c.lastID++
	p = &child{id: c.lastID, unit: u, state: StateStarting, started: time.Now(), stderr: new(stderrTail), front: c.front, hangTimeout: c.settingsOf(u).HangTimeout}
	var s setup
	defer func() { s.end(err != nil) }()
	if err = s.openStreams(u.task, spec.User); err != nil {
		return nil, err
	}
	if u.converses() {
		if err = s.openControl(p); err != nil {
			return nil, err
		}
	}
	if u.recipe != nil {
		credential, err := c.credential(u, spec.User != nil)
		if err != nil {
			return nil, err
		}
		name, file, err := c.access.issue(credential)
		if err != nil {
			return nil, err
		}
		s.pass(control.CredentialFD, file)
		p.tokenName, s.undo = name, append(s.undo, func() { c.access.forget(name) })
	}
	spec.Files, spec.Env = s.childEnds[:], c.withLevel(spec.Env, u)
	if p.process, err = process.Start(spec); err != nil {
		return nil, err
	}
	p.unreachable = func(err error) {
		c.locked(func() { c.kill(p, "could not be sent a message: "+err.Error()) })
	}
	c.log.Debug("started", "process", u.name, "pid", p.process.Pid)
	if p.channel != nil {
		go c.listen(p)
	}
	go c.follow(p, c.output.collect(p, s.outputs[0], s.outputs[1]))
	return p, nil
}

// converses reports whether its processes have a control channel and counters.
func (u *unit) converses() bool { return u.recipe != nil || u.role == RoleICM || u.role == RoleCentral }

// setup is the descriptors of a child that is about to start.
type setup struct {
	childEnds [control.LifelineFD]*os.File
	outputs   [2]*os.File // our ends of stdout and stderr
	passed    []*os.File  // closed in any case
	undo      []func()    // for a failure
}

func (s *setup) pass(fd int, file *os.File) { s.childEnds[fd], s.passed = file, append(s.passed, file) }

func (s *setup) end(failed bool) {
	for _, file := range s.passed {
		file.Close()
	}
	for i := 0; failed && i < len(s.undo); i++ {
		s.undo[i]()
	}
}

func (s *setup) openStreams(t *task, user *process.User) error {
	input, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	s.pass(0, input)
	for i := range s.outputs {
		ours, theirs, err := user.Pipe()
		if err != nil {
			return err
		}
		s.pass(i+1, theirs)
		s.outputs[i], s.undo = ours, append(s.undo, func() { ours.Close() })
	}
	if t != nil && t.input != nil {
		s.childEnds[0], s.childEnds[1] = t.input, t.output
	}
	return nil
}

func (s *setup) openControl(p *child) (err error) {
	rows := 1
	if p.unit.role == RoleICM {
		rows = p.front.HTTP.Loops
	}
	if p.countersFD, err = shm.CreateCounters(rows); err != nil {
		return err
	}
	s.undo = append(s.undo, func() { unix.Close(p.countersFD) })
	if p.counters, err = shm.OpenCounters(p.countersFD); err != nil {
		return err
	}
	s.undo = append(s.undo, p.counters.Close)
	sockets, err := control.SocketPair()
	if err != nil {
		return err
	}
	s.pass(control.ChannelFD, os.NewFile(uintptr(sockets[1]), "control"))
	if p.channel, err = control.Open(sockets[0]); err == nil {
		s.undo = append(s.undo, func() { p.channel.Close() })
	}
	return err
}

func (c *controller) listen(p *child) {
	for {
		message, err := p.channel.Receive()
		if errors.Is(err, io.EOF) {
			p.asked.End()
			return
		}
		if message.Kind != control.Answer {
			c.log.Debug("heard", "process", p.unit.name, "kind", message.Kind)
		}
		if control.CloseFiles(message.Files); c.converse(p, message) {
			continue
		}
		c.locked(func() {
			if err != nil {
				c.kill(p, "sent a malformed message: "+err.Error())
			} else if !p.exited {
				c.handle(p, message)
			}
		})
	}
}

func (c *controller) follow(p *child, awaitOutput func()) {
	status := p.process.Wait()
	c.log.Debug("exited", "process", p.unit.name, "pid", p.process.Pid)
	c.locked(func() { c.detach(p) })
	if !p.process.Sweep() {
		c.log.Warn("a killed child of a process has not ended", "process", p.unit.name)
	} else if p.tokenName != "" {
		c.access.revoke(p.tokenName)
	}
	awaitOutput()
	p.stderr.close()
	c.locked(func() {
		if p.channel != nil {
			p.channel.Close()
			p.counters.Close()
			unix.Close(p.countersFD)
		}
		c.ended(p, status)
	})
}

// send sends in the background and in order, so that a paused child cannot
// stall the controller. What waits is bounded by the hang timeout.
func (p *child) send(message control.Message) {
	previous, done := p.lastSend, make(chan struct{})
	p.lastSend = done
	go func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		err := p.channel.Send(message)
		gone := errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) || errors.Is(err, net.ErrClosed)
		if err != nil && !gone {
			p.unreachable(err)
		}
	}()
}

// setDeadline replaces the child's timer.
func (p *child) setDeadline(timer *time.Timer) {
	if p.deadline != nil {
		p.deadline.Stop()
	}
	p.deadline = timer
}
