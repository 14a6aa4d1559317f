package app

import (
	"context"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/internal/daemonhost"
	"github.com/weft/weft/server/internal/requestscope"
)

// DaemonContext is the context of one event. What its methods change takes effect when the event
// commits. They are for the event's own goroutine, and only until the event returns.
//
// Pass it to Lock, Call, Publish and the like, which act at once. Locks end with the event. It is
// cancelled when the event reaches its limit, or can no longer commit; context.Cause says why.
type DaemonContext struct {
	context.Context
	turn  *daemonhost.Turn
	scope requestscope.Scope
}

// Value is that of context.Context.
func (c *DaemonContext) Value(key any) any {
	if key == (scopeKey{}) {
		return &c.scope
	}
	return c.Context.Value(key)
}

// ID returns the daemon's ID, which stays the same wherever it runs.
func (c *DaemonContext) ID() string { return c.turn.ID() }

// Class returns the name of the daemon's class.
func (c *DaemonContext) Class() string { return c.turn.Daemon().Class }

// Name returns the daemon's name, or "" if it has none.
func (c *DaemonContext) Name() string { return c.turn.Daemon().Name }

// Params returns the start parameters.
func (c *DaemonContext) Params() pcp.Message { return daemonhost.Parse(c.turn.Daemon().Params) }

// Caller returns who sent the message, or in any other event who started the daemon.
func (c *DaemonContext) Caller() client.Caller { return client.CallerOf(c) }

// StartedBy returns who started the daemon.
func (c *DaemonContext) StartedBy() client.Caller {
	by := c.turn.Daemon().Creator
	return client.Caller{Token: by.Token, Tenant: by.Tenant, User: by.User}
}

// Token returns the fencing token of the daemon's lock, which is above that of
// every earlier object of the daemon. Give it to storage outside Weft.
func (c *DaemonContext) Token() uint64 { return c.turn.Token() }

// Saved returns the saved state, to read and to change. Its names, values and body may
// have 1 MiB in all; with more, the event fails.
func (c *DaemonContext) Saved() *pcp.Message { return c.turn.Saved() }

// Send sends a message to a daemon, this one too, exactly once. If there is no such
// daemon at the commit, or its mailbox is full, the event fails.
func (c *DaemonContext) Send(address string, message pcp.Message) error {
	return c.turn.Send(address, message)
}

// Reply answers the message, if its sender has asked.
func (c *DaemonContext) Reply(message pcp.Message) error { return c.turn.Reply(message) }

// SetTimer has OnTimer called once with a message, after a time. It replaces a timer of that name.
func (c *DaemonContext) SetTimer(name string, after time.Duration, message pcp.Message) error {
	return c.turn.ChangeTimer(protocol.DaemonTimerChange{Name: name, Due: protocol.DaemonTime(0).Add(max(0, after)), Relative: true}, &message)
}

// SetTimerAt is SetTimer for a time on the clock of central services. One in the past is due at once.
func (c *DaemonContext) SetTimerAt(name string, at time.Time, message pcp.Message) error {
	return c.turn.ChangeTimer(protocol.DaemonTimerChange{Name: name, Due: protocol.DaemonTimeOf(at)}, &message)
}

// CancelTimer removes a timer, if there is one. It does not fire even if it is due.
func (c *DaemonContext) CancelTimer(name string) error {
	return c.turn.ChangeTimer(protocol.DaemonTimerChange{Name: name}, nil)
}

// Subscribe has a topic's messages put into the mailbox, also while the daemon moves.
// Data that is not PCP arrives as the body of a message without fields.
func (c *DaemonContext) Subscribe(topic string) error {
	return c.turn.ChangeTopic(protocol.DaemonTopicChange{Name: topic, Subscribed: true})
}

// Unsubscribe ends a subscription. What is in the mailbox still arrives.
func (c *DaemonContext) Unsubscribe(topic string) error {
	return c.turn.ChangeTopic(protocol.DaemonTopicChange{Name: topic})
}

// Restart drops the object after this event. A fresh one gets OnRestart.
func (c *DaemonContext) Restart() { c.turn.Restart() }

// Stop queues OnStop behind the pending messages, and refuses new ones.
func (c *DaemonContext) Stop() { c.turn.Stop() }
