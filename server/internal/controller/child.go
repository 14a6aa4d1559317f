package controller

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/process"
	"github.com/weft/weft/shm"
)

// The hidden subcommands with which the weft binary becomes a child.
const (
	ICMCommand     = "icm"
	CentralCommand = "central-services"
)

var subcommands = map[Role]string{RoleICM: ICMCommand, RoleCentral: CentralCommand}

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

	counters   *shm.Counters
	countersFD int
	lastBeat   int64
	silentFor  int // checks in a row that saw no heartbeat

	state    State
	served   bool // it has been running
	exited   bool
	fault    string      // why the controller replaced or killed it
	deadline *time.Timer // for starting, draining or writing stacks

	greeted   bool   // a worker has said Hello
	tokenName string // of a worker's credential
	limits    control.ServerLimits
	functions []string
	load      uint32
	directed  int  // the version of the directory that an ICM acts on
	emptied   bool // a stopping ICM has an empty queue
}

func (c *controller) spec(u *unit) process.Spec {
	spec := process.Spec{Env: os.Environ(), Cgroups: c.cgroups}
	if c.central == nil { // the token that joins is the controller's alone
		spec.Env = unsetEnv(unsetEnv(spec.Env, "WEFT_TOKEN"), "WEFT_TOKEN_FILE")
	}
	if subcommand, ours := subcommands[u.role]; ours {
		// This stays the running binary even if the file has been replaced.
		spec.Path, spec.Args = "/proc/self/exe", []string{os.Args[0], subcommand}
	} else {
		spec.Path, spec.Args = c.config.App.Binary, append([]string{c.config.App.Binary}, c.config.App.Args...)
		for name, value := range c.config.App.Env {
			spec.Env = setEnv(spec.Env, name, value)
		}
	}
	spec.Env = setEnv(spec.Env, control.EnvChild, "1")
	return spec
}

func (c *controller) startChild(u *unit) (p *child, err error) {
	c.lastID++
	p = &child{id: c.lastID, unit: u, state: StateStarting, started: time.Now(), stderr: new(stderrTail)}
	// undo is for a failure; childEnds are closed in any case.
	var undo []func()
	childEnds := make([]*os.File, control.LifelineFD)
	defer func() {
		for _, file := range childEnds {
			file.Close()
		}
		for i := 0; err != nil && i < len(undo); i++ {
			undo[i]()
		}
	}()

	rows := 1
	if u.role == RoleICM {
		rows = c.config.HTTP.Loops
	}
	if p.countersFD, err = shm.CreateCounters(rows); err != nil {
		return nil, err
	}
	undo = append(undo, func() { unix.Close(p.countersFD) })
	if p.counters, err = shm.OpenCounters(p.countersFD); err != nil {
		return nil, err
	}
	undo = append(undo, p.counters.Close)

	if childEnds[0], err = os.Open(os.DevNull); err != nil {
		return nil, err
	}
	var outputs [2]*os.File
	for i := range outputs {
		if outputs[i], childEnds[i+1], err = os.Pipe(); err != nil {
			return nil, err
		}
		undo = append(undo, func() { outputs[i].Close() })
	}
	sockets, err := control.SocketPair()
	if err != nil {
		return nil, err
	}
	childEnds[control.ChannelFD] = os.NewFile(uintptr(sockets[1]), "control")
	channel, err := control.Open(sockets[0])
	if err != nil {
		return nil, err
	}
	undo = append(undo, func() { channel.Close() })

	if u.role == RoleWorker {
		if p.tokenName, childEnds[control.CredentialFD], err = c.access.issue(control.Credential{Label: u.name, System: c.system, CallPort: c.localCallPort()}); err != nil {
			return nil, err
		}
		tokenName := p.tokenName
		undo = append(undo, func() { c.access.forget(tokenName) })
	}

	spec := c.spec(u)
	spec.Files = childEnds
	if p.process, err = process.Start(spec); err != nil {
		return nil, err
	}
	p.channel = channel
	p.unreachable = func(err error) {
		c.locked(func() { c.kill(p, "could not be sent a message: "+err.Error()) })
	}
	go c.listen(p)
	go c.follow(p, c.output.collect(u.name, outputs[0], outputs[1], p.stderr))
	return p, nil
}

func (c *controller) listen(p *child) {
	for {
		message, err := p.channel.Receive()
		if errors.Is(err, io.EOF) {
			p.asked.End()
			return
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
	c.locked(func() { c.detach(p) })
	if !p.process.Sweep() {
		c.log.Warn("a killed child of a process has not ended", "process", p.unit.name)
	} else if p.tokenName != "" {
		c.access.revoke(p.tokenName)
	}
	awaitOutput()
	p.stderr.close()
	c.locked(func() {
		p.channel.Close()
		p.counters.Close()
		unix.Close(p.countersFD)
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

func setEnv(env []string, name, value string) []string {
	return append(unsetEnv(env, name), name+"="+value)
}

func unsetEnv(env []string, name string) []string {
	return slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
}
