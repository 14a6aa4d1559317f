// Package admission decides which worker runs a request, and when. Workers offer slots to a
// queue; a request takes one from the least busy worker, waits its turn, or is refused.
// The package has no I/O, and is told the time.
//
// A request calls Lane.Take and, if that gives nothing, Lane.Enter. It ends with Offer.Release
// if it got a slot. While nobody waits, taking and returning a slot uses no mutex and no clock.
package admission

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Settings are the limits of a queue.
type Settings struct {
	Length int
	Wait   time.Duration
	Hold   Hold
	// TripAfter timeouts in a row trip the queue, unless it is 0. It then admits one probe each ProbeEvery.
	TripAfter  int
	ProbeEvery time.Duration
	// StallAfter is how long requests may want a slot without any getting one before that is an event.
	StallAfter time.Duration
}

// Queue is the slots of all workers for one kind of work, and the requests that wait for them.
type Queue struct {
	now    func() time.Duration
	report func(Event)

	waiting atomic.Int32
	guarded atomic.Bool // held or tripped, so that no request may pass by the mutex
	doubted atomic.Bool // there have been timeouts, so a success is news

	mu       sync.Mutex
	settings Settings
	offers   []*Offer
	occupied []*Lane // those in which requests wait
	turn     uint32
	overload overload
	breaker  breaker
	stall    stall
	refused  [refusals]int64
	started  int64 // until the last Tick
}

// NewQueue returns a queue that admits nothing until Configure. now is a monotonic clock.
// report is called as a Waiter's methods are.
func NewQueue(now func() time.Duration, report func(Event)) *Queue {
	return &Queue{now: now, report: report}
}

// Configure changes the limits. A shorter length refuses nobody who already waits.
func (q *Queue) Configure(settings Settings) {
	q.change(func() {
		if q.settings = settings; settings.TripAfter == 0 {
			q.restore()
		}
		q.guard()
	})
}

func (q *Queue) guard() { q.guarded.Store(q.settings.Hold != NotHeld || q.breaker.tripped) }

// Waiting returns how many requests wait.
func (q *Queue) Waiting() int { return int(q.waiting.Load()) }

// Blocked reports whether the queue is held at its exit.
func (q *Queue) Blocked() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.settings.Hold.exit()
}

// Enter has a request wait, unless it returns a refusal. A full queue makes room by refusing one of lower priority.
func (l *Lane) Enter(t *Ticket, w Waiter, priority Priority) Refusal {
	q := l.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.now()
	*t = Ticket{waiter: w, since: now, rank: rankOf(priority)}
	refusal := Admitted
	if q.settings.Hold.entrance() {
		refusal = Held
	} else if t.probe = q.breaker.tripped; t.probe && !q.breaker.probe(now, q.settings.ProbeEvery) {
		refusal = Tripped
	}
	if refusal != Admitted {
		q.refused[refusal]++
		return refusal
	}

	q.noteRest(now)
	if q.overload.arrived++; priority == High {
		q.overload.reserve.expectedUntil = now + reserveMemory
	}
	q.stall.wanted(now)
	l.add(t)
	if q.advance(now, shedPerEvent); t.lane == nil || q.Waiting() <= q.settings.Length {
		return Admitted
	}
	victim, reason := q.leastWanted(), Full
	if q.overload.standing {
		reason = Shed
	}
	if victim != t {
		q.refuse(victim, reason)
		return Admitted
	}
	q.refused[reason]++
	q.remove(t)
	return reason
}

// Return puts a request that lost its slot ahead of all others, and starts its wait anew.
// There is always room: there are no more such requests than there were slots.
func (l *Lane) Return(t *Ticket, w Waiter) {
	l.queue.change(func() {
		t.waiter, t.since, t.rank = w, l.queue.now(), rankReturned
		l.add(t)
	})
}

// Leave takes out a request that has given up. It reports false if the request was granted a slot
// or refused first.
func (l *Lane) Leave(t *Ticket) bool { return l.leave(t, 1) }

// Move takes a request to another lane, of any queue, with the time that it has waited. It reports false as Leave does.
func (l *Lane) Move(t *Ticket, to *Lane, priority Priority) bool {
	if !l.leave(t, 0) {
		return false
	}
	to.queue.change(func() {
		if t.rank != rankReturned {
			t.rank = rankOf(priority)
		}
		to.add(t)
	})
	return true
}

func (l *Lane) leave(t *Ticket, gaveUp int) bool {
	q := l.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.lane == nil {
		return false
	}
	q.overload.gaveUp += gaveUp
	q.remove(t)
	return true
}

func (l *Lane) add(t *Ticket) {
	q := l.queue
	t.lane = l
	l.ranks[t.rank].insert(t)
	if l.waiting++; l.waiting == 1 {
		q.occupied = append(q.occupied, l)
	}
	q.waiting.Add(1)
}

func (q *Queue) remove(t *Ticket) {
	l := t.lane
	t.lane = nil
	l.ranks[t.rank].remove(t)
	if l.waiting--; l.waiting == 0 {
		i := slices.Index(q.occupied, l)
		q.occupied = slices.Delete(q.occupied, i, i+1)
	}
	q.waiting.Add(-1)
}

func (q *Queue) refuse(t *Ticket, reason Refusal) {
	q.refused[reason]++
	q.remove(t)
	t.waiter.Refused(reason)
}

// change does what may let requests run, and then runs them.
func (q *Queue) change(do func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	do()
	q.advance(q.now(), shedPerEvent)
}

// advance refuses the requests that have waited too long, and gives free slots to the others.
func (q *Queue) advance(now time.Duration, mostShed int) {
	if len(q.occupied) == 0 {
		return
	}
	q.judgeLoad(now)
	for _, l := range slices.Backward(q.occupied) { // a lane leaves the list with its last request
		q.trim(l, now, mostShed)
	}
	for !q.settings.Hold.exit() {
		t := q.mostWanted(now)
		if t == nil {
			return
		}
		if q.turn++; q.isStale(t, now) {
			q.refuse(t, Shed)
		} else if offer := t.lane.take(q.turn); offer != nil { // or else a Take that was under way has it
			q.overload.granted++
			q.overload.reserve.granted(now)
			q.remove(t)
			t.waiter.Granted(offer)
		}
	}
}

func (q *Queue) trim(l *Lane, now time.Duration, mostShed int) {
	for r := range ranks {
		waiting := &l.ranks[r]
		for waiting.oldest != nil && now-waiting.oldest.since >= q.settings.Wait {
			q.overload.gaveUp++
			q.refuse(waiting.oldest, Expired)
		}
		for ; mostShed > 0 && waiting.oldest != nil && q.isStale(waiting.oldest, now) && l.Staffed(); mostShed-- {
			q.refuse(waiting.oldest, Shed)
		}
	}
}

func (q *Queue) isStale(t *Ticket, now time.Duration) bool {
	return q.overload.standing && now-t.since >= q.overload.patience(t.rank)
}

// mostWanted returns the next request for which there is a slot. Under standing overload the newest
// goes first: not all can run, and its client is the most likely to be there for the reply.
func (q *Queue) mostWanted(now time.Duration) (best *Ticket) {
	for _, l := range q.occupied {
		if free, _ := l.leastBusy(0); free == nil {
			continue
		}
		r := rankReturned
		for l.ranks[r].oldest == nil {
			r--
		}
		if r < rankOf(High) && q.spares(l, now) {
			continue
		}
		if best != nil && r > best.rank {
			best = nil
		}
		if best == nil || r == best.rank {
			best = l.ranks[r].pick(q.overload.standing, best)
		}
	}
	return best
}

// leastWanted returns the request that would run last.
func (q *Queue) leastWanted() (worst *Ticket) {
	for r := rank(0); worst == nil; r++ {
		for _, l := range q.occupied {
			worst = l.ranks[r].pick(!q.overload.standing, worst)
		}
	}
	return worst
}
