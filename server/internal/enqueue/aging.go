package enqueue

import (
	"time"

	"github.com/weft/weft/internal/wire"
)

// clockStep is the most time that a change of leader gives back to a lease.
const clockStep = time.Second

// NewReplicated returns an empty table that also logs its clock and each renewal. One rebuilt
// from that log goes on where the leases stood, so no series of elections keeps a dead client's alive.
func NewReplicated(limits Limits, seed uint64) *Table {
	t := New(limits, seed)
	t.aging = true
	return t
}

// clockLog has the table's clock at Start, and when it was last logged.
type clockLog struct{ started, last time.Duration }

// logAges logs the clock at doubling intervals at first, so that a short leadership counts too.
func (t *Table) logAges(b *Batch, renewed []*Lease) {
	due := t.clock-t.logged.last > min(clockStep, t.logged.last-t.logged.started)
	if len(t.leases) == 0 || len(renewed) == 0 && !due {
		return
	}
	t.logged.last = t.clock
	t.recordClock(b)
	for _, l := range renewed {
		b.recordExpiry(l, l.expiresAt)
	}
	t.log(b)
}

func (t *Table) recordClock(b *Batch) {
	c := b.begin(changeClock, nil)
	wire.Number(c, &t.clock)
	wire.Number(c, &t.lastLease)
}

func (t *Table) applyClock(c *wire.Codec) {
	var lastLease uint64
	wire.Number(c, &t.clock)
	wire.Number(c, &lastLease)
	t.lastLease = max(t.lastLease, lastLease)
}

func (b *Batch) recordExpiry(l *Lease, at time.Duration) { wire.Number(b.begin(changeExpiry, l), &at) }

func applyExpiry(c *wire.Codec, l *Lease) {
	var at time.Duration
	if wire.Number(c, &at); l != nil && c.Err == nil {
		l.expiresAt = at
		l.renewed.Store(at == 0)
	}
}
