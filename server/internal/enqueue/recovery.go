package enqueue

import (
	"maps"
	"slices"
	"time"

	"github.com/weft/weft/protocol"
)

const (
	tokensPerCeiling = 1 << 24
	snapshotPartSize = 128 << 10
)

// Start readies a table that is new or was rebuilt by Apply. Tokens continue
// above floor and above any given out. If the log may have lost its unsynced
// end, the leases that were not synced are ended, and nothing is granted until
// their clients must have noticed.
func (t *Table) Start(b *Batch, floor uint64, lostTail bool) {
	t.mutex.Lock()
	defer t.leave(b)
	t.placeApplied()
	t.rebuilding, t.logged = rebuilding{}, clockLog{started: t.clock, last: t.clock}
	if lostTail {
		t.recovering = max(t.recovering, t.unsyncedTTL)
	}
	t.unsyncedTTL = 0
	for _, l := range t.leases {
		if lostTail && !l.durable {
			t.end(b, l)
		} else if !l.durable {
			t.unsyncedTTL = max(t.unsyncedTTL, l.TTL)
		}
	}
	t.closed.Store(t.recovering > 0)
	t.firstToken = max(floor, t.ceiling.Load())
	t.token.Store(t.firstToken)
	t.logHorizon(b, t.token.Load()+tokensPerCeiling)
}

// Ceiling returns a token above every one that was answered.
func (t *Table) Ceiling() uint64 { return t.ceiling.Load() }

// StartAfterLoss is Start for a log that may lack any part of its end, and so leases that it has never heard of.
func (t *Table) StartAfterLoss(b *Batch, floor uint64) {
	t.unsyncedTTL = max(t.unsyncedTTL, t.limits.SyncAbove)
	t.Start(b, floor, true)
}

// logHorizon raises the barrier before the ceiling, so whoever sees the new ceiling waits for its sync.
func (t *Table) logHorizon(b *Batch, ceiling uint64) {
	b.recordHorizon(horizon{ceiling, t.unsyncedTTL, t.recovering})
	t.log(b)
	t.barriers.Add(1)
	t.ceiling.Store(ceiling)
}

// Cover logs a higher ceiling if tokens have passed the last one. Call it
// before Barriers and Drain.
func (t *Table) Cover(b *Batch) {
	if t.token.Load() > t.ceiling.Load() {
		t.mutex.Lock()
		defer t.leave(b)
		t.logHorizon(b, t.token.Load()+tokensPerCeiling)
	}
}

func (t *Table) errRecovering() error {
	return protocol.Errorf(protocol.CodeUnavailable, "after a power cut no lock is granted until the earlier leases have run out, in %v",
		t.recovering.Round(100*time.Millisecond))
}

// reopen ends the wait after a power cut.
func (t *Table) reopen(b *Batch) {
	t.recovering = 0
	t.closed.Store(t.refusing != "")
	t.logHorizon(b, t.ceiling.Load())
	for _, l := range t.leases {
		for _, w := range l.waiters {
			w.changed = true
			t.wake(w)
		}
	}
}

// Refuse turns new lock requests away with a reason, or accepts them again if it is empty.
func (t *Table) Refuse(reason string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.refusing = reason
	t.closed.Store(reason != "" || t.recovering > 0)
}

// Snapshot passes write the table's state as changes for Apply, while
// operations go on. Those parts, followed by every epoch not yet drained when
// Snapshot was called, rebuild the table. The snapshot may hold changes as late
// as its return, so it must not be used until those are stored too.
func (t *Table) Snapshot(write func(part []byte) error) error {
	var b Batch
	t.mutex.Lock()
	t.inFlight.wait()
	t.placeApplied()
	if b.recordHorizon(horizon{t.ceiling.Load(), t.unsyncedTTL, t.recovering}); t.aging {
		t.recordClock(&b)
	}
	for _, credential := range t.revoked.order {
		b.recordRevoked(credential)
	}
	leases := slices.Collect(maps.Values(t.leases))
	t.mutex.Unlock()

	var err error
	flush := func(from int) bool {
		if err == nil && len(b.record.Buf) >= from {
			err = write(b.record.Buf)
			b.record.Buf = b.record.Buf[:0]
		}
		return err == nil
	}
	for _, l := range leases {
		if t.snapshotLease(&b, l); !flush(snapshotPartSize) {
			return err
		}
	}
	t.mutex.Lock()
	for _, tr := range t.rivalTrees(false) {
		t.walk(tr, new(path), func(e *entry) { b.recordEntry(e, e.token.Load(), e.count()) }, func() bool { return flush(snapshotPartSize) })
	}
	t.mutex.Unlock()
	flush(1)
	return err
}

func (t *Table) snapshotLease(b *Batch, l *Lease) {
	t.mutex.Lock()
	defer t.leave(b)
	t.use(l)
	if b.recordLease(l); t.aging && !l.renewed.Load() {
		b.recordExpiry(l, l.expiresAt)
	}
	for stream, last := range l.answers {
		if last.seq != 0 {
			b.recordAnswer(l, Call{Stream: uint32(stream), Seq: last.seq}, last.value)
		}
	}
	for stream, undo := range l.adoptions {
		b.recordAdoption(l, stream, undo)
	}
	for _, event := range l.lost {
		b.recordLoss(l, event)
	}
	for _, key := range l.keyed.order {
		last := l.keyed.values[key]
		b.recordAnswer(l, Call{Key: key, Seq: last.seq}, last.value)
	}
}
