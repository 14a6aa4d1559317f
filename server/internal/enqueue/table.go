// Package enqueue is the lock table: locks, owners, leases, waiters and
// deadlock detection. It does no I/O and reads no clock.
//
// A caller runs operations with a Batch, then stores what Drain gives it, syncs
// it if Batch.Durable is set or Barriers has risen, and only then passes on the
// answers and Batch.Notices. Apply rebuilds a table from the stored records.
//
// # Two paths
//
// Taking or releasing one key waits for nothing. It marks its lease as busy,
// publishes a tentative entry by compare-and-swap, and looks for anything in
// the way. If there is, or the lease was busy, it withdraws and takes the slow
// path, so only the slow path refuses.
//
// The slow path runs under one mutex. It publishes its keys as queues, which
// turn later lock-free requests for overlapping keys away, and waits for the
// lock-free requests in flight. From then on it can ignore tentative entries
// and decide as if it were alone. Other keys never notice.
//
// A key that covers a large part of the table is first surveyed, a turn at a
// time, so that the mutex is never held for a long search.
//
// A grant is logged after its entry is published, and a release before its
// entry is removed, so the log orders conflicting grants as the table did.
package enqueue

import (
	"cmp"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/wire"
	"github.com/weft/weft/protocol"
)

// Limits bound the table. A zero field takes its default.
type Limits struct {
	Locks         int           // in all
	LocksPerLease int           // under one lease
	Waiters       int           // awaited locks in all
	Leases        int           // in all
	MaxTTL        time.Duration // of a lease
	// SyncAbove divides leases: the changes of a longer one are synced before
	// they are answered, and a shorter one is waited out after a power cut.
	SyncAbove time.Duration
}

// MinTTL is the shortest lease.
const MinTTL = protocol.MinTTL

// DefaultLimits returns the limits that apply unless others are set.
func DefaultLimits() Limits {
	return Limits{Locks: 10_000_000, LocksPerLease: 8_000_000, Waiters: 100_000, Leases: 100_000,
		MaxTTL: 24 * time.Hour, SyncAbove: protocol.DefaultTTL}
}

// Table is the lock table. Its methods are safe for concurrent use.
type Table struct {
	limits Limits
	seed   uint64
	aging  bool // see NewReplicated

	shared, exclusive tree[*entry]
	queues            tree[*queue]
	changes           changeLog
	inFlight          inFlight

	watchedShared, watchedExclusive tree[*entry] // those flagged entryWatched

	token    atomic.Uint64 // the last one given out
	ceiling  atomic.Uint64 // no higher token is answered before a higher ceiling is synced
	barriers atomic.Uint64
	locks    atomic.Int64
	closed   atomic.Bool // recovering or refusing is set
	byID     sync.Map    // a copy of leases, for Lookup

	// The rest belongs to the slow path.
	mutex       sync.Mutex
	busy        []*Lease // marked by the running operation
	leases      map[protocol.LeaseID]*Lease
	numbered    map[uint64]*Lease
	opened      map[CallKey]*Lease
	lastLease   uint64
	firstToken  uint64   // the last one before Start
	ending      []*Lease // ended, with entries still to remove
	revoked     recent[string, struct{}]
	waiting     waiting
	clock       time.Duration // the sum of all ticks
	logged      clockLog
	unsyncedTTL time.Duration // the longest lease whose changes are not synced
	recovering  time.Duration // how much longer nothing is granted
	refusing    string        // why no new lock is accepted
	largest     []protocol.Usage
	prunedAt    struct{ forks, locks int64 }
	totals      protocol.Stats
	rebuilding  rebuilding
}

// New returns an empty table. The seed of its hashes should be secret, and the
// same after a restart.
func New(limits Limits, seed uint64) *Table {
	defaults := DefaultLimits()
	t := &Table{
		limits: Limits{
			Locks:         cmp.Or(limits.Locks, defaults.Locks),
			LocksPerLease: cmp.Or(limits.LocksPerLease, defaults.LocksPerLease),
			Waiters:       cmp.Or(limits.Waiters, defaults.Waiters),
			Leases:        cmp.Or(limits.Leases, defaults.Leases),
			MaxTTL:        cmp.Or(limits.MaxTTL, defaults.MaxTTL),
			SyncAbove:     cmp.Or(limits.SyncAbove, defaults.SyncAbove),
		},
		seed:     seed,
		leases:   map[protocol.LeaseID]*Lease{},
		numbered: map[uint64]*Lease{},
		opened:   map[CallKey]*Lease{},
		waiting:  waiting{queues: map[queueID]*queue{}, parked: map[*entry][]*waiter{}},
	}
	t.shared.seed, t.exclusive.seed, t.queues.seed = seed, seed, seed
	t.watchedShared.seed, t.watchedExclusive.seed = seed, seed
	t.changes.init()
	return t
}

// Recipient takes notices. Deliver must not block.
type Recipient interface{ Deliver(protocol.Reply) }

// Notice is the answer to a waiter, or an event for a holder.
type Notice struct {
	To    Recipient
	Reply protocol.Reply
}

// Ending is the end of a lease.
type Ending struct {
	Lease  protocol.LeaseID
	Wished bool // by its client; otherwise it ran out or was revoked
}

// Batch carries the time into operations and their effects out. It belongs to one goroutine.
type Batch struct {
	Now     time.Time
	Durable bool // the log must be synced before anything is answered
	Changed bool // something was logged
	Notices []Notice
	Ended   []Ending

	Recycler *Recycler // optional
	Pause    func()    // optional; called between the turns of a long search

	record wire.Codec
	path   path // scratch
}

// Barriers counts the changes that no answer at all may overtake on its way to the disk.
func (t *Table) Barriers() uint64 { return t.barriers.Load() }

// inFlight counts lock-free operations in two generations, so that the slow
// path can wait for the present ones while new ones start.
type inFlight struct {
	generation atomic.Uint32
	count      [2]atomic.Int64
}

func (f *inFlight) enter() *atomic.Int64 {
	for {
		generation := f.generation.Load()
		count := &f.count[generation%2]
		if count.Add(1); f.generation.Load() == generation {
			return count
		}
		count.Add(-1)
	}
}

// idle reports whether every operation that was in flight at the call is over.
func (f *inFlight) idle() bool { return f.count[0].Load() == 0 && f.count[1].Load() == 0 }

// wait needs the table's mutex.
func (f *inFlight) wait() {
	for count := &f.count[(f.generation.Add(1)-1)%2]; count.Load() != 0; {
		runtime.Gosched()
	}
}

// use gives the slow path a lease's books until it leaves. It can wait only
// for a lock-free operation, which waits for nothing.
func (t *Table) use(l *Lease) {
	if l.state.Load() == leaseInSlowPath {
		return
	}
	for !l.state.CompareAndSwap(leaseIdle, leaseInSlowPath) {
		runtime.Gosched()
	}
	t.busy = append(t.busy, l)
}

// leave ends an operation on the slow path, after serving the waiters it woke.
func (t *Table) leave(b *Batch) {
	t.serveWaiters(b)
	for _, l := range t.busy {
		l.state.Store(leaseIdle)
	}
	clear(t.busy)
	t.busy = t.busy[:0]
	t.mutex.Unlock()
}
