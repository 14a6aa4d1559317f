// Package controller starts, watches and stops central services and the
// processes of an instance, and stands for the instance among the system's members.
// It owns the listening sockets and makes the links, but no request passes it.
//
// One mutex guards all state. Nothing waits for a child while holding it.
package controller

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/diagnose"
	"github.com/weft/weft/server/internal/process"
	"github.com/weft/weft/server/internal/version"
)

// A state directory has room for one instance and one set of central services. "weft up"
// claims both, and is reached through the instance's socket.
const (
	instanceSocket = "instance.sock"
	centralSocket  = "services.sock"
)

var claimOf = map[string]string{instanceSocket: "instance.lock", centralSocket: CentralClaim}

// CentralClaim is the lock file of the controller of central services.
const CentralClaim = "services.lock"

// Parts says what a controller runs.
type Parts int

// The parts.
const (
	Both         Parts = iota // as "weft up" does
	CentralOnly               // no ICM and no workers
	InstanceOnly              // it joins Config.Instance.Central with the token in the environment
)

// Options is what a controller needs from the command that runs it.
type Options struct {
	Config         config.Config
	ConfigFile     string // from which Config was loaded; empty for the default
	Parts          Parts
	Watch          bool // deploy the binary whenever it changes
	Stdout, Stderr io.Writer
	// Signals stops the instance: gently at the first, at once at the second.
	Signals <-chan os.Signal
}

type controller struct {
	config       config.Config
	instance     string // empty where central services run alone
	started      time.Time
	output       *output
	log          *slog.Logger
	centralPorts centralPorts
	access       *access
	cgroups      *process.Cgroups
	filter       kernelFilter
	seat         seat
	follower     follower
	route        atomic.Pointer[netip.Addr] // our end of the latest connection to central services
	begun        atomic.Bool                // the first processes have been started
	altered      chan struct{}              // there may be something to report

	functionsFollow bool // the configuration leaves the function port to us

	stopAsked, keyed  context.Context // keyed ends when central services have pushed the call keys
	askStop, setKeyed context.CancelFunc

	restarting sync.Mutex // held through a start or stop of the instance
	saving     sync.Mutex // held while a drain or resume is made durable
	levelling  sync.Mutex // held while processes are told their log levels

	mu       sync.Mutex
	changed  sync.Cond
	central  *unit // nil where an instance runs alone
	icm      *unit // nil where central services run alone
	programs []*unit
	children []*child // all that have not ended, the oldest first
	ports    ports
	lastID   int
	launched bool  // the instance has been started
	halted   bool  // the instance is stopping or stopped
	stopping bool  // so is the controller
	hurried  bool  // by a second signal
	failure  error // why it stops without having been asked to
	standing
	catchingUp

	plan           plan
	applications   []*application // by name
	watchingMemory bool
	timeouts       config.App       // of the processes that are no application's
	overridden     []config.Setting // the local ones of which the operator has been warned
	// front is what the next ICM starts with, and refusedFront the latest that one has failed with.
	front, refusedFront *front
	installed           *installation // config and our binary, or what the latest reload has made of them
	reloads             reloads

	chosenLevels chosenLevels
	endedCounts  map[string]int64 // of ICMs that have exited

	ownPorts     ownPorts
	heldServices heldServices
	regions      regions
	figures      figures
}

// standing is the instance's part in its system. The controller's mutex guards it.
type standing struct {
	system                       string
	saved                        saved
	drainedAt, lastServing       time.Time
	httpAddress, functionAddress string     // as advertised
	agentAddress                 string     // as bound
	advertisedRoute              netip.Addr // from which they were chosen
	problem                      string     // why it is out of touch with the system
	serving, vacant              bool       // it has an ICM and a worker; it has been without them for too long
	behind                       bool       // the system has a release or setting that it lacks
	warnedOfLoopback             bool
	load                         uint32
	failed                       []protocol.Member // workers, not reported yet
	peers                        []protocol.Member // the other instances
	lastQueueEvent               chan struct{}     // closed when that has been published
	directory                    control.Message   // the latest
}

func newController(options Options) *controller {
	settings := options.Config
	installed := &installation{version: version.Weft(), settings: config.Reloaded{Config: settings}}
	c := &controller{
		installed: installed, reloads: reloads{binaryPath: startedFrom(), configFile: options.ConfigFile},
		config: settings, front: frontOf(settings, installed), timeouts: settings.App, instance: settings.Instance.Name, started: time.Now(),
		output: newOutput(options.Stdout, options.Stderr, settings.Instance.Name), altered: make(chan struct{}, 1),
		standing: standing{system: cmp.Or(settings.System, central.DefaultSystem)},
	}
	c.changed.L = &c.mu
	c.failedLevels = map[string]*Exit{}
	c.follower.init(options.Watch)
	c.stopAsked, c.askStop = context.WithCancel(context.Background())
	c.keyed, c.setKeyed = context.WithCancel(context.Background())
	c.seat.life, c.seat.end = context.WithCancel(context.Background())
	c.log, c.chosenLevels, c.endedCounts = diagnose.NewLogger(c.output), chosenLevels{}, map[string]int64{}
	if options.Parts != InstanceOnly {
		c.central = &unit{name: string(RoleCentral), role: RoleCentral}
	}
	if options.Parts == CentralOnly {
		return c
	}
	c.icm, c.ports = &unit{name: string(RoleICM), role: RoleICM}, newPorts(settings)
	c.programs = programUnits(settings.Programs)
	return c
}

// cgroupName is the same at every start with one directory, so that what a
// killed controller left behind is found.
func cgroupName(dir string, parts Parts) string {
	absolute, _ := filepath.Abs(dir) // the directory has been opened
	name := fmt.Sprintf("weft-%.8x", sha256.Sum256([]byte(absolute)))
	if parts == CentralOnly {
		name += "-central"
	}
	return name
}

// reading runs what nobody waits for.
func (c *controller) reading(read func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	read()
}

// locked runs a change of state and wakes whoever waits for one.
func (c *controller) locked(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.settle()
	c.changed.Broadcast()
	select {
	case c.altered <- struct{}{}:
	default:
	}
}

// await waits until a condition on the state holds.
func (c *controller) await(condition func() bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for !condition() {
		c.changed.Wait()
	}
}

// after runs a change of state later.
func (c *controller) after(delay config.Duration, change func()) *time.Timer {
	return time.AfterFunc(time.Duration(delay), func() { c.locked(change) })
}

// living returns the children of a role that have not exited.
func (c *controller) living(role Role) []*child {
	return slices.DeleteFunc(slices.Clone(c.children), func(p *child) bool { return p.unit.role != role || p.exited })
}

func (c *controller) anyChild(role Role) bool {
	return slices.ContainsFunc(c.children, func(p *child) bool { return p.unit.role == role })
}
