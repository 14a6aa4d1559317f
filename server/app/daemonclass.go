package app

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/internal/daemonhost"
)

// DefaultEventLimit is how long a daemon's event may take, unless its class has an EventLimit.
const DefaultEventLimit = 30 * time.Second

type daemonClass struct {
	daemonhost.Class
	name       string
	autostarts []protocol.DaemonAutostart
}

var (
	daemonClasses registry[*daemonClass]
	hostsDaemons  sync.Once
)

// DaemonOption changes a class.
type DaemonOption func(*daemonClass) error

// EventLimit sets how long each event may take. Then its context is cancelled, and it counts as an error.
func EventLimit(limit time.Duration) DaemonOption {
	return func(c *daemonClass) error {
		if c.Limit = limit; limit <= 0 {
			return fmt.Errorf("its event limit is %v, and must be positive", limit)
		}
		return nil
	}
}

// Autostart has one daemon of the class run in the system, under a name, as an entry
// in app.daemons does. It runs only on releases that ask for it, with their params.
func Autostart(name string, params pcp.Message) DaemonOption { return autostart(name, params, false) }

// AutostartPerInstance has one run on each instance, under the name NAME@INSTANCE.
func AutostartPerInstance(name string, params pcp.Message) DaemonOption {
	return autostart(name, params, true)
}

func autostart(name string, params pcp.Message, perInstance bool) DaemonOption {
	return func(c *daemonClass) error {
		text, err := params.Marshal()
		a := protocol.DaemonAutostart{Class: c.name, Name: name, PerInstance: perInstance, Params: text}
		c.autostarts = append(c.autostarts, a)
		return cmp.Or(err, a.Check())
	}
}

// RegisterDaemon adds a class of daemons, whose objects create makes. Call it before ListenAndServe
// or Serve; it panics afterwards, and if the name is malformed or taken.
//
//	app.RegisterDaemon("counter", func() app.Daemon { return new(counter) })
func RegisterDaemon(class string, create func() Daemon, options ...DaemonOption) {
	beforeServing("the daemon class " + class)
	c := &daemonClass{name: class, Class: daemonhost.Class{Limit: DefaultEventLimit, New: func() daemonhost.Object {
		object := create()
		return func(turn *daemonhost.Turn) error { return deliver(object, turn) }
	}}}
	err := protocol.CheckPlainName("a class", class)
	for _, option := range options {
		err = cmp.Or(err, option(c))
	}
	switch others := daemonClasses.all(); {
	case err != nil:
		panic(fmt.Sprintf("weft: the daemon class %q cannot be registered: %v", class, err))
	case create == nil:
		panic("weft: the daemon class " + class + " is nil")
	case slices.ContainsFunc(others, func(other *daemonClass) bool { return other.name == class }):
		panic("weft: the daemon class " + class + " is registered twice")
	case len(others) == protocol.MaxDaemonClasses:
		panic(fmt.Sprintf("weft: more than %d daemon classes are registered", protocol.MaxDaemonClasses))
	}
	daemonClasses.add(c)
	hostsDaemons.Do(func() { addPart(new(daemonPart).part()) })
}

// Daemons returns the manager of the system's daemons, to start them and send to them.
// From within a daemon, DaemonContext.Send is the way to send exactly once.
//
//	_, err := app.Daemons().Daemon("counter/visits").Send(ctx, pcp.Message{}.With("add", "1"))
func Daemons() *client.Daemons { return client.NewDaemons(ownDaemons{}) }

// ownDaemons connects at the first request.
type ownDaemons struct{}

func (ownDaemons) Do(ctx context.Context, request protocol.DaemonRequest) protocol.DaemonOutcome {
	c, err := Client(ctx)
	if err != nil {
		failure := protocol.DaemonErrorf(client.ErrDaemonUnavailable, "%v", err)
		failure.Cause = err
		return protocol.DaemonOutcome{Err: failure}
	}
	return c.Daemons().Do(ctx, request)
}
