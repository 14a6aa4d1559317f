package dispatch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/daemon/ledger"
)

const (
	// retryPause, times the attempts so far, comes before the next, so that a passing fault can pass.
	retryPause = 100 * time.Millisecond
	// solitude is how long other daemons wait for a worker to empty, and then for the event that has it to itself.
	solitude = 2 * time.Second
	// crowdedFor is how long nobody waits again for a worker that did not empty.
	crowdedFor = time.Minute
	// mostCrashes is how many an event may be in flight at, if it never gets a worker to itself.
	mostCrashes = 5
)

// doubt is what crashes of workers suggest about a daemon's next events.
//
// Any event in flight may have caused a crash, so each is marked, and mails then run one at a time.
// Marks become attempts only when the event is the only one on a worker that crashes. An event whose
// marks and attempts leave it one more try is given a worker to itself. So the cause is parked after
// its third run, and no bystander is. An event may take hours, or wait for another daemon, so
// that lasts only for a time, and mostCrashes is the way out for a cause that is never alone.
type doubt struct {
	crashes [subjects]uint8
	tried   bool // its event has had a worker to itself, so other suspects go first next time
	doubted int  // how many mails from the start of the mailbox are marked
}

// acquit follows the first mail's leaving the mailbox.
func (d *doubt) acquit() {
	d.doubted, d.tried = max(0, d.doubted-1), false
	d.crashes[mail] = uint8(min(d.doubted, 1))
}

func (x *Dispatcher) mustRunAlone(d *daemon, next subject) bool {
	attempts := 0
	switch next {
	case mail:
		attempts = d.Attempts
	case timer:
		attempts = d.Timers[0].Attempts
	}
	return d.crashes[next] > 0 && int(d.crashes[next])+attempts >= MaxAttempts-1
}

// mayEmpty reports whether a suspect should wait for a worker's events to end.
func (x *Dispatcher) mayEmpty(h *host) bool {
	if h.heldUntil.Add(crowdedFor) <= x.Now {
		h.heldUntil = x.Now.Add(solitude)
	}
	return x.Now < h.heldUntil
}

// blame follows the end of a daemon's worker. alone says that the worker had one event in flight.
func (x *Dispatcher) blame(d *daemon, alone bool) {
	death := protocol.DaemonFailure{Code: protocol.DaemonFailureWorkerDied, Reason: "its worker died, or lost its lease"}
	if h := d.host; h.App != "" {
		death.Reason = fmt.Sprintf("its worker (process %d on %s) died, or lost its lease", h.PID, cmp.Or(h.Instance, h.Host))
	}
	kind, _ := d.running()
	switch {
	case d.Phase == ledger.Initializing:
		x.reject(d, protocol.DaemonErrorf(protocol.DaemonUnavailable, "the daemon did not start, since %s", death.Reason))
		return
	case d.events > 0 && (alone || d.crashes[d.subject] == mostCrashes-1):
		x.fail(d, kind, death, 1+int(d.crashes[d.subject]))
		return
	case d.events > 0:
		if d.crashes[d.subject]++; d.subject == mail {
			d.doubted = d.events
		}
	}
	if !d.OwesError && (d.run == open || d.unsure) {
		x.record(d, death)
	}
}

// refuse fails an event whose effects cannot commit.
func (x *Dispatcher) refuse(d *daemon, kind protocol.DaemonEventKind, why error) {
	if worker := d.host.worker; worker != nil {
		worker.Event(&protocol.DaemonEvent{ID: d.ID, Token: d.token, Kind: protocol.DaemonEventClose})
	}
	x.fail(d, kind, protocol.DaemonFailure{Code: protocol.DaemonFailureOther, Reason: why.Error()}, 1)
}

// fail counts attempts of the event in flight, or records a failed farewell. The worker closes the run.
func (x *Dispatcher) fail(d *daemon, kind protocol.DaemonEventKind, failure protocol.DaemonFailure, attempts int) {
	_, number := d.running()
	inFlight := d.events > 0
	d.endRun()
	failure.Event, failure.Time = kind.String(), x.Now.Time()
	failure.Reason, failure.Stack = protocol.Shorten(failure.Reason, protocol.MaxDaemonReason), protocol.Shorten(failure.Stack, protocol.MaxDaemonStack)
	if number != 0 {
		failure.MessageID = protocol.DaemonMessageID(d.ID, number)
	}
	if inFlight && failure.Code == protocol.DaemonFailureWorkerDied {
		d.crashes[d.subject] = 0
	}
	switch {
	case !inFlight, kind == protocol.DaemonEventRestart:
	case kind == protocol.DaemonEventAccept:
		x.reject(d, protocol.DaemonErrorf(protocol.DaemonRejected, "the class %s rejected the start: %s", d.Class, failure.Reason))
		return
	case kind == protocol.DaemonEventError:
		if d.NotBefore = x.Now.Add(ErrorDelay); failure.Code == protocol.DaemonFailureWorkerDied {
			d.crashes[lifecycle] = MaxAttempts - 1 // the next runs alone, and so costs one worker at most
		}
	case d.subject == timer:
		x.failTimer(d, &failure, attempts)
	default:
		x.failFirst(d, kind, &failure, attempts)
	}
	if !d.Removed() {
		x.record(d, failure)
	}
}

func (x *Dispatcher) record(d *daemon, failure protocol.DaemonFailure) {
	failure.Time = x.Now.Time()
	d.Failure, d.OwesError = &failure, true
	d.Errors++
	x.errors++
	x.ledger.Change(d.Daemon, ledger.PartFailure)
}

// failFirst is for the start event and for the first mail.
func (x *Dispatcher) failFirst(d *daemon, kind protocol.DaemonEventKind, failure *protocol.DaemonFailure, attempts int) {
	d.Attempts += attempts
	switch {
	case kind == protocol.DaemonEventBeforeRestart: // the object is replaced all the same
		x.consume(d, protocol.DaemonOutcome{Err: failed("the daemon %s restarts, but its before-restart event failed: %s", d.ID, failure.Reason)})
	case d.Attempts < MaxAttempts:
		d.pauseUntil = x.Now.Add(time.Duration(d.Attempts) * retryPause)
	case kind == protocol.DaemonEventStart:
		d.NotBefore = x.Now.Add(ErrorDelay)
	case kind == protocol.DaemonEventStop:
		x.world.Warn("a daemon is gone, though its stop event failed", "class", d.Class, "id", d.ID, "error", failure.Reason)
		x.consume(d, protocol.DaemonOutcome{Err: failed("the daemon %s is gone, but its stop event failed: %s", d.ID, failure.Reason)})
		x.remove(d, "stopped")
	default:
		m := x.consume(d, protocol.DaemonOutcome{Err: failed("the message %s failed %d times and is parked: %s", failure.MessageID, MaxAttempts, failure.Reason)})
		x.park(d, m, failure)
	}
}

func (x *Dispatcher) failTimer(d *daemon, failure *protocol.DaemonFailure, attempts int) {
	t := &d.Timers[0]
	if t.Attempts += attempts; t.Attempts < MaxAttempts {
		d.pauseUntil, d.timerLast = x.Now.Add(time.Duration(t.Attempts)*retryPause), false
	} else {
		m := &ledger.Mail{Kind: protocol.DaemonEventTimer, Number: t.Number, Name: t.Name, At: t.Due, Data: t.Data}
		d.Timers, d.crashes[timer] = slices.Delete(d.Timers, 0, 1), 0
		if x.hasRoom(d, 1, m.Size()) == nil {
			x.park(d, m, failure)
		} else {
			x.world.Warn("a failed timer is dropped, since the mailbox is full", "class", d.Class, "id", d.ID, "timer", m.Name, "error", failure.Reason)
		}
	}
	x.ledger.Change(d.Daemon, ledger.PartTimers)
}

func (x *Dispatcher) park(d *daemon, m *ledger.Mail, failure *protocol.DaemonFailure) {
	failure.Parked = true
	kept := *failure
	kept.Stack = ""
	m.Ticket, m.Failure = ledger.Ticket{}, &kept
	if d.Parked.Push(m); d.Parked.Len() == 1 { // the listing has the rest
		x.world.Warn("a message is parked", "class", d.Class, "id", d.ID, "message", failure.MessageID, "error", failure.Reason)
	}
}
