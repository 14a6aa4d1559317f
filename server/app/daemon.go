package app

import (
	"errors"
	"fmt"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/internal/daemonhost"
)

// Daemon is a long-lived event handler. Embed DaemonBase, and write only the events that you need.
//
//	type counter struct{ app.DaemonBase }
//
//	func (counter) OnMessage(c *app.DaemonContext, m app.DaemonMessage) error {
//		c.Saved().Set("last", m.Get("value"))
//		return nil
//	}
//
// A daemon has one event at a time. If that returns nil, all that it did through its context
// commits together. If it returns an error, panics or overruns its limit, none of it does, and
// the object is dropped. A fresh object first gets OnAccept, OnStart, OnRestart or OnError.
type Daemon interface {
	// OnAccept sees the caller and the parameters. An error rejects the start, and the caller gets its text.
	// A daemon that starts by itself is not asked.
	OnAccept(*DaemonContext) error
	// OnStart commits once in the daemon's life.
	OnStart(*DaemonContext) error
	// OnMessage gets each sender's messages in order. One that fails three times is parked.
	OnMessage(*DaemonContext, DaemonMessage) error
	// OnTimer is like OnMessage, for a timer that is due.
	OnTimer(*DaemonContext, DaemonTimer) error
	// OnError follows a failed event or the death of the worker, in a fresh object and in
	// place of OnRestart. If it fails itself, the next comes 30 s later.
	OnError(*DaemonContext, client.DaemonFailure) error
	// OnRestart is the first event of a fresh object after a move or a restart.
	OnRestart(*DaemonContext) error
	// OnBeforeRestart is the object's last event before a new release, a new worker or an operator's soft restart.
	OnBeforeRestart(*DaemonContext) error
	// OnServerShutdown is its last event when the instance stops. The daemon moves to another.
	OnServerShutdown(*DaemonContext) error
	// OnSystemShutdown is its last event when central services stop too. The daemon returns with them.
	OnSystemShutdown(*DaemonContext) error
	// OnStop is the daemon's last event, after the messages that were pending.
	OnStop(*DaemonContext) error
}

// DaemonBase accepts every start and does nothing at any event. It fails messages and timers, so that none is lost to a missing method.
type DaemonBase struct{}

// OnAccept accepts.
func (DaemonBase) OnAccept(*DaemonContext) error { return nil }

// OnStart does nothing.
func (DaemonBase) OnStart(*DaemonContext) error { return nil }

// OnMessage fails.
func (DaemonBase) OnMessage(*DaemonContext, DaemonMessage) error {
	return errors.New("the class has no method OnMessage")
}

// OnTimer fails.
func (DaemonBase) OnTimer(*DaemonContext, DaemonTimer) error {
	return errors.New("the class has no method OnTimer")
}

// OnError does nothing.
func (DaemonBase) OnError(*DaemonContext, client.DaemonFailure) error { return nil }

// OnRestart does nothing.
func (DaemonBase) OnRestart(*DaemonContext) error { return nil }

// OnBeforeRestart does nothing.
func (DaemonBase) OnBeforeRestart(*DaemonContext) error { return nil }

// OnServerShutdown does nothing.
func (DaemonBase) OnServerShutdown(*DaemonContext) error { return nil }

// OnSystemShutdown does nothing.
func (DaemonBase) OnSystemShutdown(*DaemonContext) error { return nil }

// OnStop does nothing.
func (DaemonBase) OnStop(*DaemonContext) error { return nil }

// DaemonMessage is a message to a daemon. client.CallerOf names its sender.
type DaemonMessage struct {
	pcp.Message
	// ID is the same at every attempt, so that effects outside the daemon can be made to happen once.
	ID       string
	Sent     time.Time
	Attempts int    // that have failed
	Topic    string // if it came through a subscription
	Daemon   string // the ID of the daemon that sent it, if one did
	Asked    bool   // the sender waits for DaemonContext.Reply
}

// DaemonTimer is a timer that is due, with the message that it was given.
type DaemonTimer struct {
	pcp.Message
	ID       string // as a message's
	Name     string
	Due      time.Time
	Attempts int
}

// deliver calls the method for an event.
func deliver(d Daemon, turn *daemonhost.Turn) error {
	c := &DaemonContext{Context: turn.Context, turn: turn}
	defer c.scope.End()
	switch e := turn.Event; e.Kind {
	case protocol.DaemonEventMessage:
		return d.OnMessage(c, DaemonMessage{Message: daemonhost.Parse(e.Data), ID: protocol.DaemonMessageID(turn.ID(), e.Number),
			Sent: e.At.Time(), Attempts: e.Attempts, Topic: e.Name, Daemon: e.From.Daemon, Asked: e.Asked})
	case protocol.DaemonEventTimer:
		return d.OnTimer(c, DaemonTimer{Message: daemonhost.Parse(e.Data), ID: protocol.DaemonMessageID(turn.ID(), e.Number),
			Name: e.Name, Due: e.At.Time(), Attempts: e.Attempts})
	case protocol.DaemonEventAccept:
		return d.OnAccept(c)
	case protocol.DaemonEventStart:
		return d.OnStart(c)
	case protocol.DaemonEventError:
		return d.OnError(c, *e.Failure)
	case protocol.DaemonEventRestart:
		return d.OnRestart(c)
	case protocol.DaemonEventBeforeRestart:
		return d.OnBeforeRestart(c)
	case protocol.DaemonEventServerShutdown:
		return d.OnServerShutdown(c)
	case protocol.DaemonEventSystemShutdown:
		return d.OnSystemShutdown(c)
	case protocol.DaemonEventStop:
		return d.OnStop(c)
	default:
		return fmt.Errorf("this release does not know the event %d; rebuild it with a newer Weft", e.Kind)
	}
}
