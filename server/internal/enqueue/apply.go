package enqueue

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/weft/weft/internal/wire"
	"github.com/weft/weft/protocol"
)

// rebuilding is Apply's memory. Most locks in a log end a moment after they
// begin, so an owner's only entry is kept out of the tree for a while.
type rebuilding struct {
	unplaced []*entry
	recycler Recycler
}

// Apply makes the changes of an epoch or of part of a snapshot. It decides
// nothing and logs nothing. Until Start, only Snapshot, Tidy and Activity may be used beside it.
func (t *Table) Apply(epoch []byte) error {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	c := wire.Codec{Buf: epoch, Reading: true}
	for len(c.Buf) > 0 {
		var kind uint8
		switch wire.Number(&c, &kind); kind {
		case changeRevoked:
			var credential string
			wire.Text(&c, &credential)
			t.revoked.put(credential, struct{}{}, maxRevoked)
		case changeHorizon:
			var h horizon
			h.code(&c)
			t.ceiling.Store(h.ceiling)
			t.unsyncedTTL, t.recovering = h.unsyncedTTL, h.recovering
		case changeClock:
			t.applyClock(&c)
		default:
			t.applyToLease(&c, kind)
		}
	}
	return c.Err
}

// applyToLease skips the changes of an unknown lease: it ended while a snapshot was taken.
func (t *Table) applyToLease(c *wire.Codec, kind uint8) {
	var number uint64
	wire.Number(c, &number)
	l := t.numbered[number]
	switch kind {
	case changeLease:
		opened := &Lease{number: number}
		if opened.code(c); c.Err == nil {
			t.applyLease(cmp.Or(l, opened))
		}
	case changeEnd:
		t.applyEnd(l)
	case changeEntry:
		var state entryState
		if state.code(c); c.Err != nil {
			return
		}
		if state.key.Check() != nil || !state.mode.Valid() || state.mode == protocol.Promote || state.count != 0 && state.token == 0 {
			c.Fail(errors.New("a change holds an impossible lock"))
		} else if l != nil {
			t.applyEntry(l, &state)
		}
	case changeAnswer, changeKeyedAnswer:
		var call Call
		var value uint64
		if codeAnswer(c, kind, &call, &value); call.Stream >= protocol.MaxStreams {
			c.Fail(errors.New("a change holds an impossible stream"))
		} else if l != nil {
			l.remember(call, value)
		}
	case changeLoss:
		var event protocol.Event
		if codeLoss(c, &event); event.Key.Check() != nil {
			c.Fail(errors.New("a change holds an impossible lock"))
		} else if l != nil {
			l.keepLoss(event)
		}
	case changeAdoption:
		var stream uint32
		var undo adoption
		if undo.code(c, &stream); l != nil {
			l.keepAdoption(stream, undo)
		}
	case changeExpiry:
		applyExpiry(c, l)
	default:
		c.Fail(fmt.Errorf("unknown kind of change %d", kind))
	}
}

// applyLease allows for a snapshot that holds a later lease with the same ID or
// idempotency key. That lease's own changes follow, and bring it back.
func (t *Table) applyLease(l *Lease) {
	if other := t.leases[l.ID]; other != l {
		t.applyEnd(other)
		t.addLease(l)
	} else if l.OpenedBy.keyed() {
		t.opened[l.OpenedBy.Key] = l
	}
}

func (t *Table) applyEnd(l *Lease) {
	if l != nil {
		t.forget(l)
		t.reap(l, new(math.MaxInt))
	}
}

func (t *Table) applyEntry(l *Lease, state *entryState) {
	r := &t.rebuilding
	var p path
	e := l.owners[state.owner]
	alone := e == nil
	if !alone && (e.key != state.key || e.mode != state.mode || e.flags.Load()&entryUnplaced == 0) {
		t.place(e)
		e = t.find(&p, l, state.owner, state.key, state.mode)
	}
	if e != nil && state.count == 0 {
		t.drop(&p, e, &r.recycler)
		r.recycler.release()
	}
	if state.count == 0 {
		return
	}
	if e == nil {
		e = r.recycler.newEntry(state.key, false)
		e.holder, e.owner, e.mode = &l.plain, state.owner, state.mode
		e.flags.Store(entryUnplaced)
		t.link(e)
		if t.locks.Add(1); alone {
			r.unplaced = append(r.unplaced, e)
		} else {
			t.place(e)
		}
	}
	e.holder, e.sinceMilli = l.holderFor(state.label), state.sinceMilli
	e.token.Store(state.token)
	e.counts.Store(uint64(state.count))
	if len(r.unplaced) == maxUnplaced {
		t.placeOldest(maxUnplaced / 8)
	}
}

const maxUnplaced = 8 * binSize

func (t *Table) place(e *entry) {
	if e.flags.Load() != entryUnplaced {
		return
	}
	var p path
	t.exclusive.pathOf(e, &p)
	e.flags.Store(entryPinned) // the list of unplaced entries may still hold it
	t.treeOf(e.mode).insert(&p, e, &t.rebuilding.recycler.leaves)
	t.rebuilding.recycler.release()
}

func (t *Table) placeOldest(count int) {
	r := &t.rebuilding
	for _, e := range r.unplaced[:count] {
		if t.place(e); e.flags.Load()&entryGone != 0 {
			r.recycler.entries.retire(e)
		}
	}
	r.recycler.release()
	r.unplaced = append(r.unplaced[:0], r.unplaced[count:]...)
}

func (t *Table) placeApplied() { t.placeOldest(len(t.rebuilding.unplaced)) }
