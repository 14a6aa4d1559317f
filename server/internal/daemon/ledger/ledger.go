// Package ledger is all that lasts of daemons, and its stored form. It does no I/O and reads no clock.
//
// The whole ledger is in memory. Its user changes a daemon in place and says which parts; Seal
// then turns all changes since the last Seal into one Batch, which must be stored atomically and
// before anything that depends on it is told to anybody. A daemon that changed many times is in a batch once.
//
// Batches form a log. Once that outgrows the ledger, later batches each carry a few images of the
// daemons that it touches, and when all have one the log's start is dropped. An image names the batch
// that it includes, so recovery reads the images and then, for each daemon, the later records.
package ledger

import (
	"github.com/weft/weft/protocol"
)

// Phase is how far a daemon has come.
type Phase uint8

// The phases.
const (
	Initializing Phase = 0
	Accepted     Phase = 1
	Started      Phase = 2
)

// Charter is what a daemon was started with.
type Charter struct {
	Serial           uint64 // orders daemons by age
	App, Class, Name string
	Autostart        bool
	Creator          protocol.DaemonCaller
	Created          protocol.DaemonTime
	Params           []byte
	Starter          Ticket // of the request that waits for the accept event
}

// Progress is the small facts that every record of a daemon repeats.
type Progress struct {
	Phase      Phase
	Stopping   bool
	OwesError  bool                // the next event is the error event
	NotBefore  protocol.DaemonTime // of the next event
	Attempts   int                 // that have failed, of the start event or else of the first mail
	Events     uint64
	Errors     uint64
	Missed     uint64 // messages to its topics
	LastNumber uint64 // of a mail or a timer
}

// Timer is one that has yet to be handled.
type Timer struct {
	Name     string
	Number   uint64
	Due      protocol.DaemonTime
	Attempts int
	Data     []byte
}

// Parts names the parts of a daemon that are stored only when they change.
type Parts uint8

// The parts. Progress and the queues need no mention.
const (
	PartCharter Parts = 1 << iota
	PartHolder
	PartFailure
	PartSaved
	PartTimers
	PartTopics
	partQueues // is set in a record whose queues have changed

	allParts = partQueues<<1 - 1
)

// Daemon is one daemon.
type Daemon struct {
	ID string
	Charter
	Progress
	Holder          protocol.LeaseID // of the worker that may be running it, or zero
	Failure         *protocol.DaemonFailure
	Saved           []byte
	Timers          []Timer // the earliest first
	Topics          []string
	Mailbox, Parked Queue

	entry
	parts       Parts
	timersBytes int
}

// entry is the ledger's bookkeeping for a daemon or a sender.
type entry struct {
	key     string
	size    int
	staleIn uint64 // the last round of the checkpoint that has it among the stale
	changed bool   // since the last Seal
	removed bool
}

// Removed reports whether the ledger has dropped it.
func (e *entry) Removed() bool { return e.removed }

// Ledger holds daemons, and the senders of requests about them.
type Ledger struct {
	daemons map[string]*Daemon
	senders map[SenderID]*Sender
	held    int64

	changed  []record
	unsealed int
	checkpoint
}

// New returns an empty ledger.
func New() *Ledger {
	return &Ledger{daemons: map[string]*Daemon{}, senders: map[SenderID]*Sender{},
		checkpoint: checkpoint{LeastLog: defaultLeastLog, round: 1, stale: map[string]struct{}{}}}
}

// Held returns the bytes of all states, parameters, messages, timers and kept replies.
func (l *Ledger) Held() int64 { return l.held }

// Unsealed returns roughly how large the next batch has grown.
func (l *Ledger) Unsealed() int { return l.unsealed }

// Add takes a new daemon.
func (l *Ledger) Add(d *Daemon) {
	l.index(d)
	l.Change(d, allParts)
}

func (l *Ledger) index(d *Daemon) {
	d.key = daemonPrefix + d.ID
	d.ID = d.key[len(daemonPrefix):] // shares its memory
	l.daemons[d.ID] = d
}

// Change must follow every change to a daemon, before the next Seal.
func (l *Ledger) Change(d *Daemon, parts Parts) {
	if parts&PartTimers != 0 {
		d.measureTimers()
	}
	fresh := parts &^ d.parts
	if fresh&PartSaved != 0 {
		l.unsealed += len(d.Saved)
	}
	if fresh&PartTimers != 0 {
		l.unsealed += d.timersBytes
	}
	d.parts |= parts
	l.note(d, &d.entry, d.measure())
}

// Remove drops a daemon.
func (l *Ledger) Remove(d *Daemon) {
	delete(l.daemons, d.ID)
	d.removed = true
	l.note(d, &d.entry, 0)
}

// recordBytes is about what a record takes beside its payloads.
const recordBytes = 48

func (l *Ledger) note(r record, e *entry, size int) {
	l.held += int64(size - e.size)
	l.unsealed += max(0, size-e.size)
	if e.size = size; !e.changed {
		e.changed, l.changed = true, append(l.changed, r)
		l.unsealed += recordBytes
	}
}

func (d *Daemon) measureTimers() {
	d.timersBytes = 0
	for _, t := range d.Timers {
		d.timersBytes += recordBytes + len(t.Name) + len(t.Data)
	}
}

func (d *Daemon) measure() int {
	size := len(d.Params) + len(d.Saved) + d.timersBytes + d.Mailbox.bytes + d.Parked.bytes
	if d.Failure != nil {
		size += len(d.Failure.Reason) + len(d.Failure.Stack)
	}
	return size
}
