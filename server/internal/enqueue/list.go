package enqueue

import (
	"cmp"
	"encoding/base64"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/internal/wire"
	"github.com/weft/weft/protocol"
)

// maxExamined bounds the work for one page, however few locks the filter selects.
const maxExamined = 4 * protocol.MaxPageRows

// position is an entry's place in the order of a listing.
type position struct {
	hashes       hashes
	key          protocol.Key
	mode         protocol.Mode
	lease, owner uint64
	entry        *entry
}

func (p *position) code(c *wire.Codec) {
	wire.Text(c, &p.key)
	wire.Number(c, &p.mode)
	wire.Number(c, &p.lease)
	wire.Number(c, &p.owner)
}

func (p *position) locate(seed uint64) {
	var way path
	way.set(seed, p.key, tieOf(p.lease, p.owner))
	p.hashes = way.hashes
}

func comparePositions(a, b *position) int {
	if order := a.hashes.compare(&b.hashes); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.mode, b.mode), cmp.Compare(a.lease, b.lease), cmp.Compare(a.owner, b.owner))
}

func errCursor() error {
	return protocol.Errorf(protocol.CodeInvalid, "the cursor is not the next of an earlier page")
}

func selects(f *protocol.Filter, row *protocol.LockRow) bool {
	return row.Key.Overlaps(f.Key) && (!f.Literal || row.Key == f.Key) && (f.Mode == 0 || row.Mode == f.Mode) &&
		(f.Owner == protocol.OwnerID{} || row.Owner == f.Owner || f.Owner.Number == 0 && row.Owner.Lease == f.Owner.Lease) &&
		strings.Contains(row.Label, f.Label) && (f.Host == "" || row.Host == f.Host)
}

// checkFilter returns the number of rows in a page.
func checkFilter(f *protocol.Filter) (int, error) {
	return min(cmp.Or(f.Limit, protocol.MaxPageRows), protocol.MaxPageRows), f.Check()
}

// scan visits the held entries of one page and returns the cursor of the next.
func (t *Table) scan(f *protocol.Filter, visit func(*entry, protocol.LockRow)) (next string, err error) {
	limit, err := checkFilter(f)
	if err != nil {
		return "", err
	}
	var last position
	trees := t.rivalTrees(false)
	var from *hashes
	if f.After != "" {
		cursor, err := base64.RawURLEncoding.DecodeString(f.After)
		c := wire.Codec{Buf: cursor, Reading: true}
		if last.code(&c); err != nil || c.Finish() != nil || last.key.Check() != nil {
			return "", errCursor()
		}
		last.locate(t.seed)
		if from = new(last.hashes); last.mode.Shares() {
			trees = trees[1:]
		}
	}
	var pattern path
	pattern.set(t.seed, f.Key, 0)
	var positions []position
	var order []*position
	examined := 0
	for _, tree := range trees {
		finished := tree.root.Load().leaves(&pattern, from, func(items []item[*entry]) bool {
			positions, order = slices.Grow(positions[:0], len(items))[:len(items)], order[:0]
			for _, it := range items {
				runtime.KeepAlive(it.value.key[0]) // so that their cache misses overlap
			}
			for i, it := range items {
				e, p := it.value, &positions[i]
				*p = position{key: e.key, mode: e.mode, lease: e.lease.number, owner: e.owner, entry: e}
				if p.locate(t.seed); from == nil || comparePositions(p, &last) > 0 {
					order = append(order, p)
				}
			}
			slices.SortFunc(order, comparePositions)
			for _, p := range order {
				row := p.entry.row()
				selected := p.entry.held() && selects(f, &row)
				if examined++; examined > maxExamined || selected && limit == 0 {
					return false
				}
				if last = *p; selected {
					limit--
					visit(p.entry, row)
				}
			}
			return true
		})
		if !finished {
			var c wire.Codec
			last.code(&c)
			return base64.RawURLEncoding.EncodeToString(c.Buf), nil
		}
		from = nil
	}
	return "", nil
}

// List returns one page of held locks. A lock that is held throughout a
// listing is on exactly one page.
func (t *Table) List(f *protocol.Filter) (page protocol.Page, err error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	page.Next, err = t.scan(f, func(_ *entry, row protocol.LockRow) {
		const few = 32
		if len(page.Rows) == few { // it is likely to fill
			page.Rows = slices.Grow(page.Rows, protocol.MaxPageRows-few)
		}
		page.Rows = append(page.Rows, row)
	})
	return page, err
}

// Remove ends the locks on one page, tells their holders, and returns them.
func (t *Table) Remove(b *Batch, f *protocol.Filter) (page protocol.Page, err error) {
	if f.Key == "" && f.Owner == (protocol.OwnerID{}) {
		return page, protocol.Errorf(protocol.CodeInvalid, "name the locks or the owner to remove")
	}
	t.mutex.Lock()
	defer t.leave(b)
	var removed []*entry
	page.Next, err = t.scan(f, func(e *entry, row protocol.LockRow) {
		if t.use(e.lease); e.held() {
			removed, page.Rows = append(removed, e), append(page.Rows, row)
			b.recordEntry(e, 0, 0)
			t.tellLost(b, e)
		}
	})
	if t.log(b); len(removed) > 0 {
		t.barriers.Add(1)
	}
	for _, e := range removed {
		t.settle(recount{entry: e})
	}
	t.totals.Removed += uint64(len(removed))
	return page, err
}

// Waiters returns one page of awaited locks, in order of arrival.
func (t *Table) Waiters(f *protocol.Filter) (page protocol.Page, err error) {
	limit, err := checkFilter(f)
	if err != nil {
		return page, err
	}
	after, err := strconv.ParseUint(cmp.Or(f.After, "0"), 10, 64)
	if err != nil {
		return page, errCursor()
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, w := range t.firstWaiters(f, after, limit+1) {
		for i := range w.claims {
			number, row := w.number(i), w.claims[i].row()
			if number <= after || !selects(f, &row) {
				continue
			}
			if len(page.Rows) == limit {
				page.Next = strconv.FormatUint(after, 10)
				return page, nil
			}
			page.Rows, after = append(page.Rows, row), number
		}
	}
	return page, nil
}

// number is the place of a waiter's claim in a listing.
func (w *waiter) number(claim int) uint64 { return w.arrival*protocol.MaxRequestLocks + uint64(claim) }

// firstWaiters returns, in order of arrival, at least the first count of those that have a row for a page.
// It sorts few of the others, since the table waits meanwhile.
func (t *Table) firstWaiters(f *protocol.Filter, after uint64, count int) (first []*waiter) {
	hasRow := func(w *waiter) bool {
		for i := range w.claims {
			if row := w.claims[i].row(); w.number(i) > after && selects(f, &row) {
				return true
			}
		}
		return false
	}
	latest := uint64(math.MaxUint64)
	for _, l := range t.leases {
		for _, w := range l.waiters {
			if w.arrival > latest || w.number(len(w.claims)) <= after || !hasRow(w) {
				continue
			}
			if first = append(first, w); len(first) == 2*count {
				slices.SortFunc(first, byArrival)
				first, latest = first[:count], first[count-1].arrival
			}
		}
	}
	slices.SortFunc(first, byArrival)
	return first
}

// Activity returns the number of locks held and the last token, without the mutex.
func (t *Table) Activity() (locks int64, token uint64) { return t.locks.Load(), t.token.Load() }

// Stats returns the table's share of the statistics.
func (t *Table) Stats() protocol.Stats {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	stats := t.totals
	stats.Locks, stats.Grants = uint64(t.locks.Load()), t.token.Load()-t.firstToken
	stats.Waiters, stats.Leases = uint64(t.waiting.claims), uint64(len(t.leases))
	t.largest = nil
	stats.Recovering, stats.Largest = t.recovering, t.largestHolders()
	return stats
}
