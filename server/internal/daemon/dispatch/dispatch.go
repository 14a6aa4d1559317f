// Package dispatch makes every decision about daemons: where each runs, which event it gets next,
// what commits, and who is to blame for a crash. It does no I/O, reads no clock and takes no lock.
//
// The caller sets Now and feeds in requests, results and news of workers. Then it calls Seal,
// stores the batch, and only after that passes on the replies and events that were sent since the
// last Seal. So nobody hears of anything that a crash could undo, and one write serves them all.
//
// A daemon has an object only within a run. Each run has a new grant of the daemon's lock, and
// a result counts only with that grant's token. A run is over when its worker says so or the
// worker's lease ends, and only then does the next begin on another worker.
package dispatch

import (
	"cmp"
	"container/heap"
	"slices"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/daemon/ledger"
)

// Limits bound the daemons of a system. A zero field takes its default.
type Limits struct {
	Daemons int
	Mailbox int   // messages of one daemon, parked ones included
	Bytes   int64 // of all states, messages and timers; commits may take a quarter more
}

// DefaultLimits returns the limits that apply unless others are set.
func DefaultLimits() Limits { return Limits{Daemons: 1_000_000, Mailbox: 10_000, Bytes: 1 << 30} }

const (
	// MaxMailboxBytes bounds the messages of one daemon, as Limits.Mailbox does.
	MaxMailboxBytes = 16 << 20
	// MaxAttempts is how often a message may fail before it is parked.
	MaxAttempts = 3
	// ErrorDelay follows a failure of the error event, and a start event's last attempt.
	ErrorDelay = 30 * time.Second
	// KeyLife is how long an idempotency key is remembered.
	KeyLife = 10 * time.Minute

	maxKeys = 1_000_000
	// fullBatch is the size at which a batch takes nothing more.
	fullBatch = 2 << 20
)

// World is what the dispatcher needs from outside. No method may wait, or call the dispatcher.
type World interface {
	// Lock grants a daemon's lock anew under a lease, and returns the token. Unlock releases it.
	Lock(lease protocol.LeaseID, daemon string) (token uint64, err error)
	Unlock(lease protocol.LeaseID, daemon string)
	Lives(protocol.LeaseID) bool
	// NewID returns an ID that has never been used, and has no slash.
	NewID() string
	// Subscribed says how many daemons a topic now has.
	Subscribed(topic string, daemons int)
	Audit(who, action, target, detail string)
	Warn(message string, attributes ...any)
}

// Dispatcher decides for the daemons of one system.
type Dispatcher struct {
	Now protocol.DaemonTime

	world  World
	limits Limits
	ledger *ledger.Ledger

	daemons map[string]*daemon
	byAge   byAge
	serial  uint64
	classes []*class
	byName  map[string][]*class
	hosts   []*host
	topics  map[string]byAge

	alarms     alarms
	placeAt    protocol.DaemonTime // when daemons without a worker are looked at, or 0
	quietUntil protocol.DaemonTime // for warnings about locks
	askers     map[ledger.Ticket][]Asker
	keys       []*ledger.Sender // by Expires

	events, errors uint64

	event protocol.DaemonEvent // scratch
}

// daemon is a ledger's daemon with what need not last.
type daemon struct {
	*ledger.Daemon
	class *class
	host  *host
	seat  int                 // its index among its host's daemons, or else its class's homeless
	after protocol.DaemonTime // workers that started later are preferred

	run   run
	token uint64
	// unsure says that a run may be open at the host, from before a lost connection.
	unsure bool
	flight
	window    int  // how many mails may be in flight
	timerLast bool // the last event was a timer, so a mail comes next
	ready     bool // it is in its host's ready
	lingers   bool // it is in its host's lingering
	// lastAwaited is the Number of the last mail that should not linger.
	lastAwaited uint64

	doubt
	pauseUntil protocol.DaemonTime
	awaits     *awaited
	alarmAt    protocol.DaemonTime // 0 if it is not among the alarms
	alarmIndex int
}

type run uint8

const (
	closed run = iota
	open
	closing // its results no longer count, but an event may still be running
)

// New takes over a ledger. Daemons stay with the workers whose leases have lived through a restart.
func New(l *ledger.Ledger, world World, limits Limits, now protocol.DaemonTime) *Dispatcher {
	defaults := DefaultLimits()
	x := &Dispatcher{Now: now, world: world, ledger: l,
		limits:  Limits{cmp.Or(limits.Daemons, defaults.Daemons), cmp.Or(limits.Mailbox, defaults.Mailbox), cmp.Or(limits.Bytes, defaults.Bytes)},
		daemons: map[string]*daemon{}, byName: map[string][]*class{}, topics: map[string]byAge{}, askers: map[ledger.Ticket][]Asker{}}
	holders := map[protocol.LeaseID]*host{}
	for _, stored := range l.Daemons() {
		// A restored backup has forgotten the latest numbers. No daemon uses up one for each microsecond of its life.
		stored.LastNumber = max(stored.LastNumber, uint64(max(0, now-stored.Created)))
		if d := x.admit(stored); d.Holder != (protocol.LeaseID{}) {
			if holders[d.Holder] == nil {
				holders[d.Holder] = x.addHost(d.Holder)
			}
			d.moveTo(holders[d.Holder])
			d.unsure = true
		}
	}
	for _, h := range slices.Clone(x.hosts) {
		if !world.Lives(h.lease) {
			x.EndLease(h.lease, true)
		}
	}
	for _, s := range l.Senders() {
		if s.Expires != 0 {
			x.keys = append(x.keys, s)
		} else if !world.Lives(protocol.LeaseID(s.ID)) {
			l.RemoveSender(s)
		}
	}
	x.placeSoon()
	return x
}

// admit indexes a daemon of the ledger. It has no worker yet.
func (x *Dispatcher) admit(stored *ledger.Daemon) *daemon {
	d := &daemon{Daemon: stored, class: x.classOf(stored.App, stored.Class), window: firstWindow}
	d.App, d.Class = d.class.app, d.class.name // shares their memory
	x.daemons[d.ID], x.byAge, x.serial = d, append(x.byAge, d), d.Serial
	d.class.add(d)
	for _, topic := range d.Topics {
		x.subscribe(d, topic, true)
	}
	return d
}

func (x *Dispatcher) create(charter ledger.Charter, phase ledger.Phase) *daemon {
	charter.Serial, charter.Created = x.serial+1, x.Now
	stored := &ledger.Daemon{ID: x.world.NewID(), Charter: charter, Progress: ledger.Progress{Phase: phase}}
	x.ledger.Add(stored)
	return x.admit(stored)
}

// remove ends a daemon, and answers all who wait for it.
func (x *Dispatcher) remove(d *daemon, why string) {
	for _, m := range d.Mailbox.Mails() {
		outcome := protocol.DaemonOutcome{ID: d.ID, Number: m.Number}
		if m.Kind != protocol.DaemonEventStop {
			outcome.Err = failed("the daemon %s %s before it handled the request", d.ID, why)
		}
		x.resolve(m.Ticket, outcome)
	}
	if d.Phase == ledger.Initializing {
		x.resolve(d.Starter, protocol.DaemonOutcome{Err: protocol.DaemonErrorf(protocol.DaemonRejected, "the daemon %s %s", d.ID, why)})
	}
	x.closeRun(d)
	x.evict(d)
	for _, topic := range d.Topics {
		x.subscribe(d, topic, false)
	}
	delete(x.daemons, d.ID)
	x.byAge.remove(d)
	d.class.remove(d)
	x.forgetIfUnused(d.class)
	x.ledger.Remove(d.Daemon)
}

// Full reports whether the caller should feed in nothing more until the next Seal.
func (x *Dispatcher) Full() bool { return x.ledger.Unsealed() >= fullBatch }

// Seal does what is due, sends events, and returns what must be stored, or nil. It reuses the memory of spare.
func (x *Dispatcher) Seal(spare []byte) *ledger.Batch {
	for len(x.keys) > 0 && x.keys[0].Expires <= x.Now {
		x.ledger.RemoveSender(x.keys[0])
		x.keys[0], x.keys = nil, x.keys[1:]
	}
	for len(x.alarms) > 0 && x.alarms[0].alarmAt <= x.Now {
		d := heap.Pop(&x.alarms).(*daemon)
		d.wake()
	}
	if x.placeAt != 0 && x.placeAt <= x.Now {
		x.placeHomeless()
	}
	for _, h := range x.hosts {
		x.feed(h)
	}
	return x.ledger.Seal(spare)
}

// Due returns when Seal next has work even if nothing is fed in, or 0 for never.
func (x *Dispatcher) Due() (due protocol.DaemonTime) {
	if x.ledger.Checkpointing() {
		return x.Now
	}
	due = x.placeAt
	if len(x.alarms) > 0 {
		due = earlier(due, x.alarms[0].alarmAt)
	}
	for _, h := range x.hosts {
		if len(h.lingering) > 0 {
			due = earlier(due, h.nextRound)
		}
		if len(h.ready) > 0 && h.exclusive {
			due = earlier(due, h.soloUntil)
		} else if len(h.ready) > 0 && h.heldUntil > x.Now {
			due = earlier(due, h.heldUntil)
		}
	}
	if len(x.keys) > 0 {
		due = earlier(due, x.keys[0].Expires.Add(time.Minute)) // many go together
	}
	return due
}

func earlier(a, b protocol.DaemonTime) protocol.DaemonTime {
	if a == 0 {
		return b
	}
	return min(a, b)
}

// Daemons returns how many there are.
func (x *Dispatcher) Daemons() int { return len(x.daemons) }
