package controller

import (
	"os"
	"strings"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/version"
)

// Role is what a process does.
type Role string

// The roles.
const (
	RoleController Role = "controller"
	RoleCentral    Role = "central"
	RoleICM        Role = "icm"
	RoleWorker     Role = "worker"
	RoleProgram    Role = "program" // one that the configuration lists
	RoleTask       Role = "task"    // a run level, or a release's one-time step
)

// ofInstance reports whether it stops with the instance.
func (r Role) ofInstance() bool { return r == RoleICM || r == RoleWorker || r == RoleProgram }

// State is where a process is in its life.
type State string

// The states.
const (
	StateStarting State = "starting"
	StateRunning  State = "running"
	StateDraining State = "draining"
	StateKilled   State = "killed"
	StateBackoff  State = "backoff" // no process; the next start is due
	StateStopped  State = "stopped"

	StateStopping    State = "stopping"    // of a whole instance
	StateEmpty       State = "empty"       // an instance without an application
	StateBehind      State = "behind"      // an instance that lacks a release or setting of its system
	StateUnreachable State = "unreachable" // it does not answer
)

// obstacle says why an instance in a state other than running takes no calls.
func (s State) obstacle() string {
	switch s {
	case StateStarting:
		return "has no running worker"
	case StateEmpty:
		return "has no application"
	}
	return "is " + string(s)
}

// Status is a row of "weft ps".
type Status struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	App  string `json:"app"`
	// Release is 0 for a binary that is not in the system database.
	Release  int              `json:"release,omitzero"`
	Canary   bool             `json:"canary,omitzero"`
	Instance string           `json:"instance"`
	Member   string           `json:"member,omitempty"` // the address of the cluster's member that it runs, or is
	PID      int              `json:"pid"`
	State    State            `json:"state"`
	Version  string           `json:"version,omitempty"` // of the Weft that it runs, or was built with
	Restarts int              `json:"restarts"`
	Load     uint32           `json:"load"` // of the instance for its ICM, and of a worker
	Started  time.Time        `json:"started,omitzero"`
	Counters map[string]int64 `json:"counters,omitempty"`
	Problem  string           `json:"problem,omitempty"` // of a controller that is out of touch with its system, or of a worker that cannot start yet
	LastExit *Exit            `json:"last_exit,omitempty"`
}

// Exit is how a process ended without being asked to.
type Exit struct {
	At     time.Time `json:"at"`
	Reason string    `json:"reason"`
	Stderr []string  `json:"stderr"`
	// Stacks is the file with the stacks of a process that hung.
	Stacks string `json:"stacks,omitempty"`

	of int // the ID of the child, or 0 if none could be started
}

// maxVersion bounds what a worker says of itself.
const maxVersion = 100

// maxAccount bounds the stderr in an error, which has to fit into the answer to a call.
const maxAccount = 3000

// account is the reason and the end of the stderr, for an error.
func (e *Exit) account() string {
	first := len(e.Stderr)
	for size := 0; first > 0 && size+len(e.Stderr[first-1]) <= maxAccount; first-- {
		size += len(e.Stderr[first-1]) + len("\n  ")
	}
	lines := append([]string{e.Reason}, e.Stderr[first:]...)
	if e.Stacks != "" {
		lines = append(lines, "stacks: "+e.Stacks)
	}
	return strings.Join(lines, "\n  ")
}

func (c *controller) status() []Status {
	member := c.memberAddress()
	c.mu.Lock()
	defer c.mu.Unlock()
	own := Status{Name: string(RoleController), Role: RoleController, Instance: c.instance, Member: member, PID: os.Getpid(), State: StateRunning, Version: version.Weft(), Started: c.started, Problem: c.troubles()}
	if c.stopping {
		own.State = StateDraining
	}
	rows := append([]Status{own}, c.failedLevelRows()...)
	for _, u := range c.listedUnits() {
		row := Status{Name: u.name, Role: u.role, Instance: c.instance, State: c.stateWithoutProcess(u), Restarts: max(u.starts-1, 0), LastExit: u.lastExit}
		var names map[string]int
		switch u.role {
		case RoleCentral:
			row.Member = member
		case RoleICM:
			names = counters.ICM
		case RoleWorker:
			names = counters.Worker
		}
		if u.recipe != nil {
			row.App, row.Release, row.Canary = u.recipe.settings.Name, u.recipe.release, u.canary
		}
		if u.due && !c.unwanted(u) && c.icm.served {
			row.Problem = c.obstacle(u)
		}
		shown := len(rows)
		for _, p := range c.living(u.role) {
			if p.unit == u {
				row.PID, row.State, row.Started, row.Counters = p.process.Pid, p.state, p.started, map[string]int64{}
				row.Version = p.version()
				if row.Load = p.load; u.role == RoleICM {
					row.Load = c.load
				}
				for name, column := range names {
					row.Counters[name] = p.counters.Sum(column)
				}
				rows = append(rows, row)
			}
		}
		if len(rows) == shown {
			rows = append(rows, row)
		}
	}
	return rows
}

// version is empty where it is not known.
func (p *child) version() string {
	switch {
	case p.unit.role == RoleICM:
		return p.front.from.version
	case p.unit.role == RoleCentral:
		return version.Weft()
	case p.hello != nil:
		return protocol.Shorten(p.hello.Weft, maxVersion)
	}
	return ""
}

func (c *controller) stateWithoutProcess(u *unit) State {
	switch {
	case c.unwanted(u):
		return StateStopped
	case u.starts == 0 || u.due:
		return StateStarting
	}
	return StateBackoff
}
