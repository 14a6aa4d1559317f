package enqueue

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weft/weft/protocol"
)

// Who uses a lease's books.
const (
	leaseIdle = iota
	leaseInFastPath
	leaseInSlowPath
)

const (
	maxRevoked   = 1 << 16 // names; a revoked token matters while its last frames are in flight
	reapPerTurn  = 2048    // entries removed in one hold of the mutex
	largestNamed = 3
	manyLeases   = 256
)

// Terms describe a lease and never change.
type Terms struct {
	ID  protocol.LeaseID
	TTL time.Duration
	protocol.Identity
	Credential string // the name of the token that opened it
	// Detached marks a lease with one owner and no connection, used by whoever knows its ID.
	Detached bool
	// OpenedBy, if it has a key, makes opening the lease again return the same one.
	OpenedBy Call
}

// Lease is a client's proof of life, and the books of its owners.
type Lease struct {
	Terms
	number  uint64 // stands for ID in change records
	durable bool
	plain   holder

	state   atomic.Uint32
	renewed atomic.Bool
	ended   atomic.Bool
	locks   atomic.Int64
	losses  atomic.Uint64 // the serial of the latest

	// The books, for whoever has set state.
	owners   map[uint64]*entry
	labelled *holder  // the latest, which the next lock with that label shares
	answers  []answer // by stream
	keyed    recent[CallKey, answer]
	parties  map[uint64][]*waiter // by the owners they hold up; changed only on the slow path

	// These belong to the slow path.
	waiters   map[callID]*waiter
	expiresAt time.Duration
	recipient Recipient
	lost      []protocol.Event
	adoptions map[uint32]adoption // by stream
}

// Ended reports whether the lease has ended.
func (l *Lease) Ended() bool { return l.ended.Load() }

// HasLocks reports whether any of its owners holds a lock.
func (l *Lease) HasLocks() bool { return l.locks.Load() > 0 }

func (l *Lease) holderFor(label string) *holder {
	if label == "" {
		return &l.plain
	}
	if l.labelled == nil || l.labelled.label != label {
		l.labelled = &holder{l, label}
	}
	return l.labelled
}

func errLeaseEnded() *protocol.Error {
	return protocol.Errorf(protocol.CodeLeaseEnded, "the lease has ended, and its locks with it")
}

func (t *Table) addLease(l *Lease) {
	l.plain.lease, l.owners = l, map[uint64]*entry{}
	l.renewed.Store(true)
	t.leases[l.ID], t.numbered[l.number] = l, l
	t.lastLease = max(t.lastLease, l.number)
	t.byID.Store(l.ID, l)
	if l.OpenedBy.keyed() {
		t.opened[l.OpenedBy.Key] = l
	}
}

// admit checks terms and returns a lease that is neither logged nor added.
func (t *Table) admit(terms Terms) (*Lease, error) {
	if terms.TTL < MinTTL || terms.TTL > t.limits.MaxTTL {
		return nil, protocol.Errorf(protocol.CodeInvalid, "a lease lasts from %v to %v, not %v", MinTTL, t.limits.MaxTTL, terms.TTL)
	}
	if err := protocol.CheckLabels(terms.Label, terms.Host); err != nil {
		return nil, err
	}
	if _, revoked := t.revoked.get(terms.Credential); revoked {
		return nil, protocol.Errorf(protocol.CodeUnauthorized, "the token has been revoked")
	}
	if t.leases[terms.ID] != nil {
		return nil, protocol.Errorf(protocol.CodeKeyReused, "the lease exists already")
	}
	if len(t.leases) >= t.limits.Leases {
		return nil, t.full("leases", t.limits.Leases)
	}
	return &Lease{Terms: terms, number: t.lastLease + 1, durable: terms.TTL > t.limits.SyncAbove}, nil
}

// Open starts a lease.
func (t *Table) Open(b *Batch, terms Terms) (*Lease, error) {
	t.mutex.Lock()
	defer t.leave(b)
	if l := t.opened[terms.OpenedBy.Key]; l != nil {
		if l.OpenedBy != terms.OpenedBy {
			return nil, errKeyReused()
		}
		b.Durable = b.Durable || l.durable
		return l, nil
	}
	l, err := t.admit(terms)
	if err != nil {
		return nil, err
	}
	if !l.durable && l.TTL > t.unsyncedTTL {
		t.unsyncedTTL = l.TTL
		t.logHorizon(b, t.ceiling.Load())
	}
	b.recordLease(l)
	t.log(b)
	t.addLease(l)
	return l, nil
}

// Lookup returns a lease that has not ended.
func (t *Table) Lookup(id protocol.LeaseID) (*Lease, error) {
	if l, ok := t.byID.Load(id); ok {
		return l.(*Lease), nil
	}
	return nil, errLeaseEnded()
}

// Renew gives a lease its full time again.
func (t *Table) Renew(l *Lease) error {
	// Tick sets ended only with the books in hand, after a last look at renewed.
	if l.state.CompareAndSwap(leaseIdle, leaseInFastPath) {
		defer l.state.Store(leaseIdle)
	} else {
		t.mutex.Lock()
		defer t.mutex.Unlock()
	}
	if l.renewed.Store(true); l.ended.Load() {
		return errLeaseEnded()
	}
	if t.aging {
		var b Batch
		b.recordExpiry(l, 0)
		t.log(&b)
	}
	return nil
}

// End ends a lease at its client's wish.
func (t *Table) End(b *Batch, l *Lease) error {
	t.mutex.Lock()
	defer t.leave(b)
	if l.ended.Load() {
		return errLeaseEnded()
	}
	t.end(b, l)
	b.Ended[len(b.Ended)-1].Wished = true
	return nil
}

// Revoke ends the leases opened with a token, refuses it new ones, and returns how many ended.
func (t *Table) Revoke(b *Batch, credential string) int {
	t.mutex.Lock()
	defer t.leave(b)
	t.revoked.put(credential, struct{}{}, maxRevoked)
	b.recordRevoked(credential)
	t.log(b)
	ended := 0
	for _, l := range t.leases {
		if l.Credential == credential {
			t.end(b, l)
			ended++
		}
	}
	return ended
}

// Revoked reports whether a token's name has been revoked.
func (t *Table) Revoked(credential string) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	_, revoked := t.revoked.get(credential)
	return revoked
}

// end logs the end of a lease, together with anything already in the batch's record.
func (t *Table) end(b *Batch, l *Lease) {
	t.use(l)
	b.Ended = append(b.Ended, Ending{Lease: l.ID})
	b.recordEnd(l)
	t.log(b)
	if l.durable {
		// If a power cut brought it back, its client could renew it beside a later holder.
		t.barriers.Add(1)
	}
	for _, w := range l.waiters {
		t.finish(b, w, 0, errLeaseEnded())
	}
	t.forget(l)
	if budget := reapPerTurn; !t.reap(l, &budget) {
		t.ending = append(t.ending, l)
		for e := range t.waiting.parked {
			if e.lease == l {
				t.wakeParked(e)
			}
		}
	}
}

// forget makes a lease's entries count for nothing, however many they are.
func (t *Table) forget(l *Lease) {
	l.ended.Store(true)
	// A recycled entry or leaf can refer to the lease for long, so it must keep nothing else alive.
	l.recipient, l.lost, l.adoptions, l.answers, l.keyed = nil, nil, nil, nil, recent[CallKey, answer]{}
	t.locks.Add(-l.locks.Swap(0))
	delete(t.leases, l.ID)
	t.byID.Delete(l.ID)
	delete(t.numbered, l.number)
	if t.opened[l.OpenedBy.Key] == l {
		delete(t.opened, l.OpenedBy.Key)
	}
}

// reap removes entries of an ended lease and reports whether none is left.
func (t *Table) reap(l *Lease, budget *int) bool {
	for _, e := range l.owners {
		for e != nil {
			if *budget--; *budget < 0 {
				return false
			}
			next := e.next
			t.settle(recount{entry: e})
			e = next
		}
	}
	return true
}

// Tick advances the table's clock and ends the leases that have run out. The
// caller leaves its own stalls out of elapsed. A renewal counts from the tick
// after it, so a lease never ends early. It returns the least time that any
// lease has left, or 0 if one has just been renewed or the table is recovering.
func (t *Table) Tick(b *Batch, elapsed time.Duration) (calm time.Duration) {
	t.mutex.Lock()
	defer t.leave(b)
	t.clock += elapsed
	t.largest, calm = nil, math.MaxInt64
	var renewed []*Lease
	for _, l := range t.leases {
		if t.clock >= l.expiresAt {
			t.use(l)
		}
		switch {
		case l.renewed.Load():
			l.renewed.Store(false)
			l.expiresAt, calm = t.clock+l.TTL, 0
			renewed = append(renewed, l)
		case t.clock >= l.expiresAt:
			t.totals.ExpiredLeases++
			t.end(b, l)
		default:
			calm = min(calm, l.expiresAt-t.clock)
		}
	}
	if t.aging {
		t.logAges(b, renewed)
	}
	if t.recovering > 0 {
		calm = 0
		if t.recovering -= elapsed; t.recovering <= 0 {
			t.reopen(b)
		}
	}
	return calm
}

// Tidy frees a bounded amount of memory and reports whether there is more to do.
func (t *Table) Tidy(b *Batch) bool {
	t.mutex.Lock()
	defer t.leave(b)
	budget := reapPerTurn
	if len(t.ending) > 0 {
		if t.use(t.ending[0]); t.reap(t.ending[0], &budget) {
			t.ending = slices.Delete(t.ending, 0, 1)
		}
		return true
	}
	trees := [...]*tree[*entry]{&t.shared, &t.exclusive, &t.watchedShared, &t.watchedExclusive}
	forks := func() int64 {
		sum := t.queues.forks.Load()
		for _, tr := range trees {
			sum += tr.forks.Load()
		}
		return sum
	}
	locks := t.locks.Load()
	t.prunedAt.locks = max(t.prunedAt.locks, locks)
	if forks() < 64+locks/4 || forks() < 2*t.prunedAt.forks && 2*locks >= t.prunedAt.locks {
		return false
	}
	for _, tr := range trees {
		tr.prune(&tr.root, &budget)
	}
	t.queues.prune(&t.queues.root, &budget)
	if budget > 0 {
		t.prunedAt.forks, t.prunedAt.locks = forks(), locks
	}
	return budget <= 0
}

// largestHolders is worked out once a tick if there are many leases, so that refusals stay quick.
func (t *Table) largestHolders() []protocol.Usage {
	if t.largest == nil || len(t.leases) < manyLeases {
		t.largest = nil
		for _, l := range t.leases {
			if locks := uint64(l.locks.Load()); locks > 0 && (len(t.largest) < largestNamed || locks > t.largest[largestNamed-1].Locks) {
				t.largest = append(t.largest, protocol.Usage{Lease: l.ID, Identity: l.Identity, Locks: locks})
				slices.SortFunc(t.largest, func(a, b protocol.Usage) int { return cmp.Compare(b.Locks, a.Locks) })
				t.largest = t.largest[:min(len(t.largest), largestNamed)]
			}
		}
	}
	return t.largest
}

func (t *Table) full(name string, limit int) *protocol.Error {
	err := protocol.Exceeded(name, "no more than %d are allowed", limit)
	err.Largest = t.largestHolders()
	return err
}
