package admission

import (
	"slices"
	"sync/atomic"
)

// An Offer's use counts the slots in use in its low bits, and above them those taken since the last Tick.
const (
	busyBits = 24
	busyMask = 1<<busyBits - 1
	oneTaken = 1<<busyBits + 1
)

// Offer is the slots that one worker has for one queue.
type Offer struct {
	Worker int
	queue  *Queue
	slots  atomic.Int64
	use    atomic.Int64
}

// Offer returns a worker's offer, which has no slots until Resize.
func (q *Queue) Offer(worker int) *Offer {
	q.mu.Lock()
	defer q.mu.Unlock()
	offer := &Offer{Worker: worker, queue: q}
	q.offers = append(q.offers, offer)
	return offer
}

// Resize sets the number of slots. Those in use beyond it are not handed out again.
// A Take that is under way may yet go by the old number.
func (o *Offer) Resize(slots int) {
	o.queue.change(func() { o.slots.Store(int64(slots)) })
}

// Withdraw ends an offer for good. Slots in use are still released as usual.
func (o *Offer) Withdraw() { o.Resize(withdrawn) }

const withdrawn = -1

// Release returns a slot.
func (o *Offer) Release() {
	o.use.Add(-1)
	// A request counts itself as waiting before it looks for a slot, so one of the two sees the other.
	if q := o.queue; q.waiting.Load() > 0 {
		q.change(func() {})
	}
}

// Lane is the requests of a queue that the same workers can serve, such as the calls of one function.
// A lane without a free slot does not hold up the others.
type Lane struct {
	queue  *Queue
	offers atomic.Pointer[[]*Offer]

	// The queue's mutex guards these.
	ranks   [ranks]list
	waiting int
}

// Lane returns a new lane, which has no offers until Use.
func (q *Queue) Lane() *Lane {
	l := &Lane{queue: q}
	l.offers.Store(new([]*Offer))
	return l
}

// Use says whose slots the lane's requests may take.
func (l *Lane) Use(offers []*Offer) { l.queue.change(func() { l.offers.Store(&offers) }) }

// Staffed reports whether the lane has any slots, free or not.
func (l *Lane) Staffed() bool {
	return slices.ContainsFunc(*l.offers.Load(), func(o *Offer) bool { return o.slots.Load() > 0 })
}

// Take returns a free slot, or nil if the request must Enter. Equally busy workers are
// chosen in the order that starts at turn.
func (l *Lane) Take(turn uint32) *Offer {
	if l.queue.waiting.Load() > 0 || l.queue.guarded.Load() {
		return nil
	}
	return l.take(turn)
}

func (l *Lane) take(turn uint32) *Offer {
	for {
		offer, use := l.leastBusy(turn)
		if offer == nil || offer.use.CompareAndSwap(use, use+oneTaken) {
			return offer
		}
	}
}

func (l *Lane) leastBusy(turn uint32) (best *Offer, bestUse int64) {
	offers := *l.offers.Load()
	for i := range offers {
		offer := offers[(turn+uint32(i))%uint32(len(offers))]
		if use := offer.use.Load(); use&busyMask < offer.slots.Load() && (best == nil || use&busyMask < bestUse&busyMask) {
			best, bestUse = offer, use
		}
	}
	return best, bestUse
}
