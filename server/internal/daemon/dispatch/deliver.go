package dispatch

import (
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/daemon/ledger"
)

const (
	// A daemon's window grows with each mail that it handles, and closes when its worker returns some.
	firstWindow = 16
	maxWindow   = 256

	// What one worker may have in flight:
	maxBusy       = 8192 // daemons
	maxBytes      = 64 << 20
	maxAhead      = 16384 // events, beyond which none is sent ahead
	maxAheadBytes = 8 << 20

	lockRetry = time.Second
	// linger is the least time between two rounds of the messages that nobody waits for. Under load a daemon
	// then gets several at a time and its state is stored once for them, which leaves the processor to senders.
	linger = 4 * time.Millisecond
)

// subject is the sort of event in flight.
type subject uint8

const (
	lifecycle subject = iota // accept, start, restart or error
	timer
	mail
	subjects
)

// flight is what a daemon's worker has yet to report on: mails from the start of the mailbox, or one other event.
type flight struct {
	events  int
	bytes   int
	subject subject
	kind    protocol.DaemonEventKind // unless they are mails
}

// load is the sum of a worker's flights.
type load struct {
	busy, events, bytes int
	exclusive           bool // its one event is to run alone
}

// land ends the whole flight. What it held is sent again.
func (d *daemon) land() { d.landFirst(d.events, d.bytes) }

func (d *daemon) landFirst(events, bytes int) {
	if events == 0 {
		return
	}
	h := d.host
	h.events, h.bytes, h.exclusive = h.events-events, h.bytes-bytes, false
	if d.events, d.bytes = d.events-events, d.bytes-bytes; d.events == 0 {
		h.busy--
	}
}

// wake has the next Seal look for an event to send.
func (d *daemon) wake() {
	if d.host != nil && !d.ready {
		d.ready, d.host.ready = true, append(d.host.ready, d)
	}
}

// wakeSoon is wake with the worker's next round.
func (d *daemon) wakeSoon() {
	if d.host != nil && !d.lingers {
		d.lingers, d.host.lingering = true, append(d.host.lingering, d)
	}
}

// hasPressingWork reports whether more waits for a daemon than a round's messages.
func (d *daemon) hasPressingWork() bool {
	mails := d.Mailbox.Mails()
	var alarm protocol.DaemonTime
	if len(d.Timers) > 0 {
		alarm = d.Timers[0].Due
	}
	return d.run != open || d.alarmAt != alarm ||
		len(mails) > d.events && (mails[d.events].Number <= d.lastAwaited || len(mails) > d.window || d.doubted > 0)
}

func (x *Dispatcher) feed(h *host) {
	if len(h.lingering) > 0 && (h.nextRound <= x.Now || h.nextRound > x.Now.Add(linger)) { // the clock may have been set back
		for _, d := range h.lingering {
			d.lingers = false
			d.wake()
		}
		h.lingering, h.nextRound = nil, x.Now.Add(linger)
	}
	h.exclusive = h.exclusive && x.Now < h.soloUntil
	for len(h.ready) > 0 && h.worker != nil && !h.exclusive && h.busy < maxBusy && h.bytes < maxBytes {
		d := h.ready[0]
		if d.host == h { // it may have moved since
			if !x.pump(d) {
				return
			}
			d.ready = false
		}
		h.ready[0], h.ready = nil, h.ready[1:]
	}
	if len(h.ready) == 0 {
		h.ready = nil
	}
}

// pump sends a daemon what it can take. It reports false if that must wait until the worker has nothing else.
func (x *Dispatcher) pump(d *daemon) bool {
	h := d.host
	switch {
	case d.run == closing || d.events > 0 && d.subject != mail:
		return true
	case h.Leaving != 0 && d.unsure: // only its answer to a new run says that the old one is over
		x.openRun(d)
		return true
	case h.Leaving != 0:
		if d.run == closed {
			x.evict(d)
		}
		return true
	}
	if until := max(d.NotBefore, d.pauseUntil, x.heldBackUntil(d)); until > x.Now {
		x.alarms.set(d, until)
		return true
	}
	next, found := x.next(d)
	if !found {
		return true
	}
	alone := x.mustRunAlone(d, next)
	switch {
	case alone && d.events > 0:
		return true
	case alone && d.tried:
		d.tried, d.pauseUntil = false, x.Now.Add(solitude/2)
		x.alarms.set(d, d.pauseUntil)
		return true
	case alone && h.events > 0 && x.mayEmpty(h):
		return false
	case d.run == closed:
		x.openRun(d)
	case next == lifecycle:
		x.send(d, lifecycle, protocol.DaemonEvent{Kind: protocol.DaemonEventStart}, 0)
	case next == timer:
		t := &d.Timers[0]
		d.timerLast = true
		x.send(d, timer, protocol.DaemonEvent{Kind: protocol.DaemonEventTimer,
			Number: t.Number, Name: t.Name, At: t.Due, Attempts: t.Attempts, Data: t.Data}, len(t.Data))
	default:
		d.timerLast = false
		x.sendMails(d)
	}
	if alone && d.events > 0 && h.events == 1 {
		d.tried, h.exclusive, h.heldUntil, h.soloUntil = true, true, 0, x.Now.Add(solitude)
	}
	return true
}

// next says what a daemon is to get now, and sets its alarm. Due timers and mails take turns.
func (x *Dispatcher) next(d *daemon) (_ subject, found bool) {
	if d.run == closed || d.Phase != ledger.Started {
		return lifecycle, true
	}
	var alarm protocol.DaemonTime
	due := len(d.Timers) > 0 && d.Timers[0].Due <= x.Now
	if len(d.Timers) > 0 && !due {
		alarm = d.Timers[0].Due
	}
	// A timer waits for the mails in flight, any of which may cancel it.
	if x.alarms.set(d, alarm); due && (!d.timerLast || d.Mailbox.Len() == 0) {
		return timer, d.events == 0
	}
	return mail, d.Mailbox.Len() > d.events
}

func (x *Dispatcher) openRun(d *daemon) {
	token, err := x.world.Lock(d.host.lease, d.ID)
	if err != nil {
		if x.quietUntil <= x.Now {
			x.quietUntil = x.Now.Add(time.Minute)
			x.world.Warn("daemons wait for their locks", "class", d.Class, "id", d.ID, "error", err)
		}
		d.pauseUntil = x.Now.Add(lockRetry)
		x.alarms.set(d, d.pauseUntil)
		return
	}
	event := protocol.DaemonEvent{Kind: protocol.DaemonEventRestart, Open: &protocol.DaemonOpen{
		Class: d.Class, Name: d.Name, Creator: d.Creator, Params: d.Params, Saved: d.Saved, Version: d.Events}}
	switch {
	case d.Phase == ledger.Initializing:
		event.Kind = protocol.DaemonEventAccept
	case d.OwesError:
		event.Kind, event.Failure = protocol.DaemonEventError, d.Failure
	case d.Phase == ledger.Accepted:
		event.Kind = protocol.DaemonEventStart
	default:
		event.Open.Resume = d.unsure
	}
	d.run, d.token, d.unsure = open, token, false
	x.send(d, lifecycle, event, len(d.Params)+len(d.Saved))
}

func (x *Dispatcher) sendMails(d *daemon) {
	h, mails, window := d.host, d.Mailbox.Mails(), d.window
	if d.Attempts > 0 || d.doubted > 0 {
		window = 1
	}
	for d.events < min(len(mails), window) {
		if d.events > 0 && (mails[d.events-1].Kind != protocol.DaemonEventMessage || h.events >= maxAhead || h.bytes >= maxAheadBytes) {
			return
		}
		m := mails[d.events]
		x.send(d, mail, protocol.DaemonEvent{Kind: m.Kind, Number: m.Number, Name: m.Name, At: m.At,
			Attempts: d.Attempts, From: m.From, Trace: m.Trace, Asked: m.Ticket.Seq != 0, Data: m.Data}, len(m.Data))
	}
}

func (x *Dispatcher) send(d *daemon, s subject, event protocol.DaemonEvent, bytes int) {
	h := d.host
	event.ID, event.Token, event.First = d.ID, d.token, d.events == 0
	if event.First {
		h.busy++
	}
	d.subject, d.kind, d.events, d.bytes = s, event.Kind, d.events+1, d.bytes+bytes
	h.events, h.bytes = h.events+1, h.bytes+bytes
	x.event = event
	h.worker.Event(&x.event)
	x.event = protocol.DaemonEvent{}
}

// closeRun has the worker drop an object whose results no longer count.
func (x *Dispatcher) closeRun(d *daemon) {
	if d.run == open && d.host.worker != nil {
		d.host.worker.Event(&protocol.DaemonEvent{ID: d.ID, Token: d.token, Kind: protocol.DaemonEventClose})
	}
	d.endRun()
}

// endRun is for a run that the worker closes by itself.
func (d *daemon) endRun() {
	if d.land(); d.run == open {
		d.run = closing
	}
}

// running returns the first event in flight.
func (d *daemon) running() (kind protocol.DaemonEventKind, number uint64) {
	switch {
	case d.events == 0:
		return 0, 0
	case d.subject == mail:
		first := d.Mailbox.Mails()[0]
		return first.Kind, first.Number
	case d.subject == timer:
		return d.kind, d.Timers[0].Number
	}
	return d.kind, 0
}
