package dispatch

import (
	"cmp"
	"fmt"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/internal/daemon/ledger"
)

// Caller is the checked token behind a request.
type Caller struct {
	Token  string // its name as others see it
	App    string // if it is a worker's
	Scopes protocol.TokenScopes
}

// manages reports whether the caller may stop a daemon and see what it holds.
func (c *Caller) manages(d *daemon) bool {
	return c.App == d.App || c.Token == d.Creator.Token || c.Scopes.Allow(protocol.MayDeploy(d.App))
}

func (c *Caller) require(anyOf ...protocol.TokenScope) *protocol.DaemonError {
	if err := c.Scopes.Require(c.Token, anyOf...); err != nil {
		return protocol.DaemonErrorf(protocol.DaemonForbidden, "%v", err)
	}
	return nil
}

// Request is a request with all that central services know of it.
type Request struct {
	protocol.DaemonRequest
	Caller *Caller
	Asker  Asker
	Ticket ledger.Ticket
	Memory Memory

	malformed *protocol.DaemonError
}

// Inspect must come before Dispatcher.Request. It needs no dispatcher, so it can run beside one.
func (r *Request) Inspect() {
	if r.malformed = r.Check(); r.malformed != nil {
		return
	}
	var err error
	if r.Op == protocol.DaemonOpStart || r.Op == protocol.DaemonOpSend {
		_, err = pcp.Parse(r.Data)
	}
	if r.Op == protocol.DaemonOpStart && r.Name != "" {
		err = cmp.Or(err, protocol.CheckName("daemon", r.Name))
	}
	if r.Ticket.Seq == 0 || r.Ticket.Slot >= protocol.MaxDaemonRequests {
		err = fmt.Errorf("slots end below %d, and sequence numbers begin at 1", protocol.MaxDaemonRequests)
	}
	if err != nil {
		r.malformed = protocol.DaemonErrorf(protocol.DaemonBadInput, "%v", err)
	}
}

func (r *Request) from() protocol.DaemonCaller {
	return protocol.DaemonCaller{Token: r.Caller.Token, Tenant: r.Tenant, User: r.User}
}

// orders are the operations that only a daemon's managers may ask for, with their names in the audit log.
var orders = map[protocol.DaemonOp]string{
	protocol.DaemonOpStop: "daemon stop", protocol.DaemonOpRestart: "daemon restart", protocol.DaemonOpDiscard: "daemon discard",
	protocol.DaemonOpRetry: "daemon retry", protocol.DaemonOpDrop: "daemon drop",
}

// Request carries out a request, and keeps its Data. Its Asker gets the answer, now or when an event has committed.
func (x *Dispatcher) Request(r *Request) {
	outcome := protocol.DaemonOutcome{Err: r.malformed}
	switch {
	case outcome.Err != nil:
	case r.Op >= protocol.DaemonOpFind:
		outcome = x.query(r)
		r.Asker.answer(outcome)
		return
	case x.repeated(r):
		return
	default:
		if outcome.Err = x.canRemember(r); outcome.Err == nil {
			outcome = x.change(r)
		}
	}
	if outcome.Err != nil {
		r.Asker.answer(outcome)
	}
}

// change returns a refusal, or has called taken.
func (x *Dispatcher) change(r *Request) (refusal protocol.DaemonOutcome) {
	switch r.Op {
	case protocol.DaemonOpStart:
		return x.start(r)
	case protocol.DaemonOpSend:
		var d *daemon
		if refusal.Err = r.Caller.require(protocol.MayCall); refusal.Err == nil {
			d, refusal.Err = x.find(r.Target, r.Caller.App)
		}
		if refusal.Err == nil {
			refusal.Err = x.mail(r, d, protocol.DaemonEventMessage, r.Data)
		}
		return refusal
	}
	action, known := orders[r.Op]
	if !known {
		return protocol.DaemonOutcome{Err: errUnknownOp(r.Op)}
	}
	d, err := x.findManaged(r)
	if err != nil {
		return protocol.DaemonOutcome{Err: err}
	}
	if refusal.Err = x.order(r, d); refusal.Err == nil && r.Caller.Scopes.Allow(protocol.MayDeploy(d.App)) {
		x.world.Audit(r.Caller.Token, action, d.ID, describeOrder(r, d))
	}
	return refusal
}

func errUnknownOp(op protocol.DaemonOp) *protocol.DaemonError {
	return protocol.DaemonErrorf(protocol.DaemonBadInput, "these central services do not know the operation %d", op)
}

func describeOrder(r *Request, d *daemon) string {
	text := d.App + ":" + d.Class
	if d.Name != "" {
		text += "/" + d.Name
	}
	if r.Op == protocol.DaemonOpRetry || r.Op == protocol.DaemonOpDrop {
		text += ", " + cmp.Or(r.Name, "all parked messages")
	}
	return text
}

func (x *Dispatcher) findManaged(r *Request) (*daemon, *protocol.DaemonError) {
	d, refusal := x.find(r.Target, r.Caller.App)
	if refusal == nil && !r.Caller.manages(d) {
		return nil, protocol.DaemonErrorf(protocol.DaemonForbidden,
			"the token %s did not start the daemon %s, so this needs the scope %s or admin", r.Caller.Token, d.ID, protocol.MayDeploy(d.App))
	}
	return d, refusal
}

func (x *Dispatcher) start(r *Request) (refusal protocol.DaemonOutcome) {
	var c *class
	if refusal.Err = r.Caller.require(protocol.MayCall); refusal.Err == nil {
		c, refusal.Err = x.findClass(r.Target, r.Caller.App)
	}
	if refusal.Err != nil {
		return refusal
	}
	h := x.choose(c, anyHost, 0)
	switch twin := c.named[r.Name]; {
	case twin != nil && twin.Phase == ledger.Initializing:
		refusal.Err = early(protocol.DaemonUnavailable, "another daemon of the class %s is being started as %s", c.name, r.Name)
	case twin != nil:
		refusal.ID = twin.ID
		refusal.Err = protocol.DaemonErrorf(protocol.DaemonExists, "the class %s has a daemon named %s already: %s", c.name, r.Name, twin.ID)
	case len(x.daemons) >= x.limits.Daemons:
		refusal.Err = protocol.DaemonErrorf(protocol.DaemonTooMany, "too many daemons; the limit is %d (central.max_daemons)", x.limits.Daemons)
	case h == nil:
		refusal.Err = x.whyNoStart(c)
	default:
		refusal.Err = x.hasMemory(len(r.Data))
	}
	if refusal.Err == nil {
		x.place(x.create(ledger.Charter{App: c.app, Class: c.name, Name: r.Name, Creator: r.from(), Params: r.Data, Starter: r.Ticket}, ledger.Initializing), h)
		x.taken(r, protocol.DaemonOutcome{}, true)
	}
	return refusal
}

// mail puts a request into a mailbox.
func (x *Dispatcher) mail(r *Request, d *daemon, kind protocol.DaemonEventKind, data []byte) *protocol.DaemonError {
	m := &ledger.Mail{Kind: kind, From: r.from(), Trace: r.Trace, Data: data}
	var refusal *protocol.DaemonError
	switch {
	case kind != protocol.DaemonEventStop:
		refusal = cmp.Or(d.takesMail(), x.hasRoom(d, 1, m.Size()), x.hasMemory(m.Size()))
	case !d.Stopping: // a full mailbox takes one more for this
		refusal = d.takesMail()
	case r.Wait: // it is answered when the daemon is gone
		refusal = x.hasRoom(d, 1, m.Size())
	default:
		x.taken(r, protocol.DaemonOutcome{ID: d.ID}, false)
		return nil
	}
	if refusal == nil && r.Wait {
		m.Ticket, refusal = r.Ticket, x.canAnswer(d, kind)
	}
	if refusal != nil {
		return refusal
	}
	x.post(d, m)
	x.taken(r, protocol.DaemonOutcome{ID: d.ID, Number: m.Number}, r.Wait)
	return nil
}

// canAnswer spares a caller the wait for a daemon that nothing can run.
func (x *Dispatcher) canAnswer(d *daemon, kind protocol.DaemonEventKind) *protocol.DaemonError {
	suits, hint := d.suits, ""
	if kind == protocol.DaemonEventStop {
		suits, hint = anyHost, "; weft daemon stop --force deletes them"
	}
	if reason, _ := x.stranded(d, suits); reason != "" {
		return early(protocol.DaemonUnavailable, "the daemon %s cannot run: %s%s", d.ID, reason, hint)
	}
	return nil
}

func (x *Dispatcher) order(r *Request, d *daemon) *protocol.DaemonError {
	switch r.Op {
	case protocol.DaemonOpStop:
		return x.mail(r, d, protocol.DaemonEventStop, nil)
	case protocol.DaemonOpRestart:
		return x.mail(r, d, protocol.DaemonEventBeforeRestart, nil)
	case protocol.DaemonOpDiscard:
		x.remove(d, "was discarded")
		x.taken(r, protocol.DaemonOutcome{ID: d.ID}, false)
		return nil
	}
	if refusal := d.takesMail(); refusal != nil && r.Op == protocol.DaemonOpRetry {
		return refusal
	}
	mails := d.Parked.Take(func(m *ledger.Mail) bool { return r.Name == "" || r.Name == protocol.DaemonMessageID(d.ID, m.Number) })
	if r.Name != "" && len(mails) == 0 {
		return protocol.DaemonErrorf(protocol.DaemonUnknown, "the daemon %s has no parked message %.80q", d.ID, r.Name)
	}
	for _, m := range mails {
		if m.Failure = nil; r.Op == protocol.DaemonOpRetry {
			d.Mailbox.Push(m)
		}
	}
	x.ledger.Change(d.Daemon, 0)
	d.wake()
	x.taken(r, protocol.DaemonOutcome{ID: d.ID, Number: uint64(len(mails))}, false)
	return nil
}
