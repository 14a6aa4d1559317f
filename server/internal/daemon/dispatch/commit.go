package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/internal/daemon/ledger"
)

// Result takes a worker's report, and keeps its slices. An error means that the worker has broken the protocol.
func (x *Dispatcher) Result(worker Worker, r *protocol.DaemonResult) error {
	d := x.daemons[r.ID]
	if d == nil || d.run == closed || d.token != r.Token || d.host.worker != worker {
		return nil // the fence: that run is over
	}
	defer d.followUp()
	if r.Verdict == protocol.DaemonClosed {
		d.land()
		d.run, d.token = closed, 0
		return nil
	}
	if d.run == closing {
		return nil
	}
	if r.Kind.IsFarewell() && r.Number == 0 && d.Phase != ledger.Initializing {
		d.land() // the worker has dropped what was in flight
	} else if kind, number := d.running(); d.events == 0 || r.Kind != kind || r.Number != number {
		return fmt.Errorf("the daemon %s has a result for its %v event %d, which is not the one in flight", d.ID, r.Kind, r.Number)
	}
	switch {
	case r.Verdict == protocol.DaemonDone:
		x.commit(d, r)
	case r.Verdict == protocol.DaemonFaulted && r.Failure != nil:
		x.fail(d, r.Kind, protocol.DaemonFailure{Code: r.Failure.Code, Reason: r.Failure.Reason, Stack: r.Failure.Stack}, 1)
	case r.Verdict == protocol.DaemonResumed && r.Kind == protocol.DaemonEventRestart:
		d.land()
	case r.Verdict == protocol.DaemonReturned:
		d.land()
		d.window = 1
	default:
		return fmt.Errorf("the daemon %s has a result with the verdict %d", d.ID, r.Verdict)
	}
	return nil
}

func (d *daemon) followUp() {
	if d.Phase != ledger.Started || d.awaits != nil || d.hasPressingWork() {
		d.wake()
	} else if d.Mailbox.Len() > d.events {
		d.wakeSoon()
	}
}

// plan is an event's effects, checked and ready to take place.
type plan struct {
	targets []*daemon // of the sends; nil for one that is dropped
	timers  []ledger.Timer
	topics  []string
	parts   ledger.Parts
	trace   protocol.Trace // of the mail that the event handled, for its sends
}

// commit carries out all of an event's effects, or fails the event.
func (x *Dispatcher) commit(d *daemon, r *protocol.DaemonResult) {
	var consumed *ledger.Mail
	if d.events > 0 && d.subject == mail {
		consumed = d.Mailbox.Mails()[0]
	}
	p, err := x.plan(d, r, consumed)
	if err != nil {
		x.refuse(d, r.Kind, err)
		return
	}
	from := d.Creator
	switch {
	case consumed != nil:
		d.landFirst(1, len(consumed.Data))
		d.window = min(d.window+1, maxWindow)
		x.consume(d, protocol.DaemonOutcome{Data: r.Reply})
		if consumed.From.Token != "" {
			from = consumed.From
		}
	case d.events > 0:
		d.crashes[d.subject] = 0
		d.land()
		x.advance(d, r.Kind)
	}
	d.Events++
	x.events++
	x.apply(d, r, p, protocol.DaemonCaller{Token: protocol.WorkerTokenPrefix + d.App, Tenant: from.Tenant, User: from.User, Daemon: d.ID})
	if r.EndsRun() {
		d.endRun()
	}
	if r.Kind == protocol.DaemonEventStop {
		x.remove(d, "stopped")
	}
}

// consume takes the first mail, and answers whoever waits for it.
func (x *Dispatcher) consume(d *daemon, outcome protocol.DaemonOutcome) *ledger.Mail {
	m := d.Mailbox.Pop()
	d.Attempts = 0
	d.acquit()
	outcome.ID, outcome.Number = d.ID, m.Number
	x.resolve(m.Ticket, outcome)
	return m
}

func (x *Dispatcher) advance(d *daemon, kind protocol.DaemonEventKind) {
	switch kind {
	case protocol.DaemonEventAccept:
		d.Phase = ledger.Accepted
		x.resolve(d.Starter, protocol.DaemonOutcome{ID: d.ID})
	case protocol.DaemonEventStart:
		d.Phase, d.Attempts = ledger.Started, 0
	case protocol.DaemonEventError:
		d.OwesError, d.NotBefore = false, 0
	}
}

func (x *Dispatcher) apply(d *daemon, r *protocol.DaemonResult, p plan, from protocol.DaemonCaller) {
	if p.parts&ledger.PartSaved != 0 {
		d.Saved = r.Saved
	}
	if p.parts&ledger.PartTimers != 0 {
		for i := range p.timers {
			if p.timers[i].Number == 0 {
				d.LastNumber++
				p.timers[i].Number = d.LastNumber
			}
		}
		d.Timers = p.timers
	}
	if p.parts&ledger.PartTopics != 0 {
		for _, change := range r.Topics {
			x.subscribe(d, change.Name, slices.Contains(p.topics, change.Name))
		}
		d.Topics = p.topics
	}
	for i, target := range p.targets {
		if target != nil {
			x.post(target, &ledger.Mail{Kind: protocol.DaemonEventMessage, From: from, Trace: p.trace, Data: r.Sends[i].Data})
			x.holdBack(d, target)
		}
	}
	if r.Stop && !d.Stopping {
		x.post(d, &ledger.Mail{Kind: protocol.DaemonEventStop, From: from})
	}
	x.ledger.Change(d.Daemon, p.parts)
}

// post adds a mail for which there is room.
func (x *Dispatcher) post(d *daemon, m *ledger.Mail) {
	d.LastNumber++
	m.Number, m.At = d.LastNumber, x.Now
	if m.Kind == protocol.DaemonEventStop {
		if d.Stopping = true; d.host == nil {
			x.placeSoon() // more workers suit it now
		}
	}
	d.Mailbox.Push(m)
	x.ledger.Change(d.Daemon, 0)
	if m.Kind == protocol.DaemonEventMessage && m.Ticket.Seq == 0 && m.From.Daemon == "" {
		d.wakeSoon()
	} else {
		d.lastAwaited = m.Number
		d.wake()
	}
}

func (x *Dispatcher) plan(d *daemon, r *protocol.DaemonResult, consumed *ledger.Mail) (p plan, err error) {
	if len(r.Saved) > protocol.MaxDaemonStateText || len(r.Reply) > protocol.MaxDaemonMessage {
		return p, errors.New("the saved state or the reply is too large")
	}
	growth := len(r.Reply)
	if consumed != nil {
		growth, p.trace = growth-consumed.Size(), consumed.Trace
	}
	if len(r.Saved) > 0 {
		p.parts, growth = ledger.PartSaved, growth+len(r.Saved)-len(d.Saved)
	}
	for _, send := range r.Sends {
		growth += ledger.MailOverhead + len(send.Data)
	}
	for _, change := range r.Timers {
		growth += len(change.Data)
	}
	// The margin lets daemons work off the very messages that fill the memory.
	if growth > 0 && x.ledger.Held()+int64(growth) > x.limits.Bytes+x.limits.Bytes/4 {
		return p, x.errMemoryFull()
	}
	return p, cmp.Or(x.planSends(&p, d, r.Sends, consumed), x.planTimers(&p, d, r.Timers), planTopics(&p, d, r.Topics))
}

func (x *Dispatcher) planSends(p *plan, d *daemon, sends []protocol.DaemonSend, consumed *ledger.Mail) error {
	if len(sends) == 0 {
		return nil
	}
	type added struct{ mails, bytes int }
	adds := map[*daemon]added{}
	if consumed != nil {
		adds[d] = added{-1, -consumed.Size()}
	}
	p.targets = make([]*daemon, len(sends))
	for i, send := range sends {
		target, refusal := x.find(send.To, d.App)
		if target == d && d.Stopping {
			continue // like its timers, it ends with the daemon
		}
		if _, err := pcp.Parse(send.Data); err != nil || len(send.Data) > protocol.MaxDaemonMessage {
			return fmt.Errorf("the message to %.80q is malformed or too large", send.To)
		}
		if refusal == nil && target != d {
			refusal = target.takesMail()
		}
		if refusal == nil {
			sum := added{adds[target].mails + 1, adds[target].bytes + ledger.MailOverhead + len(send.Data)}
			if adds[target], refusal = sum, x.hasRoom(target, sum.mails, sum.bytes); refusal != nil {
				x.holdBack(d, target)
			}
		}
		if refusal != nil {
			return fmt.Errorf("cannot send: %w", refusal)
		}
		p.targets[i] = target
	}
	return nil
}

func (x *Dispatcher) planTimers(p *plan, d *daemon, changes []protocol.DaemonTimerChange) error {
	fired := d.events > 0 && d.subject == timer
	if !fired && len(changes) == 0 {
		return nil
	}
	if p.parts, p.timers = p.parts|ledger.PartTimers, slices.Clone(d.Timers); fired {
		p.timers = p.timers[1:]
	}
	last := map[string]int{} // only a timer's last change counts
	for i, change := range changes {
		if err := protocol.CheckName("timer", change.Name); err != nil {
			return err
		}
		last[change.Name] = i
	}
	p.timers = slices.DeleteFunc(p.timers, func(t ledger.Timer) bool { _, changed := last[t.Name]; return changed })
	for i, change := range changes {
		if change.Relative {
			change.Due = x.Now + min(change.Due, math.MaxInt64-x.Now)
		}
		if len(change.Data) > 0 && last[change.Name] == i {
			p.timers = append(p.timers, ledger.Timer{Name: change.Name, Due: max(1, change.Due), Data: change.Data})
		}
	}
	size := 0
	for _, t := range p.timers {
		size += len(t.Data)
	}
	if len(p.timers) > protocol.MaxDaemonTimers || size > protocol.MaxDaemonTimerSum {
		return fmt.Errorf("the daemon would have %d timers with %d bytes; the limits are %d and %d",
			len(p.timers), size, protocol.MaxDaemonTimers, protocol.MaxDaemonTimerSum)
	}
	if slices.SortStableFunc(p.timers, func(a, b ledger.Timer) int { return cmp.Compare(a.Due, b.Due) }); len(p.timers) == 0 {
		p.timers = nil
	}
	return nil
}

func planTopics(p *plan, d *daemon, changes []protocol.DaemonTopicChange) error {
	if len(changes) == 0 {
		return nil
	}
	p.parts, p.topics = p.parts|ledger.PartTopics, slices.Clone(d.Topics)
	for _, change := range changes {
		if err := protocol.CheckName("topic", change.Name); err != nil {
			return err
		}
		if p.topics = without(p.topics, change.Name); change.Subscribed {
			p.topics = append(p.topics, change.Name)
		}
	}
	if len(p.topics) > protocol.MaxDaemonTopics {
		return fmt.Errorf("the daemon would have %d subscriptions; the limit is %d", len(p.topics), protocol.MaxDaemonTopics)
	}
	return nil
}
