package admission

import "time"

// Waiter is a request that can wait for a slot. Exactly one of its methods ends a wait that it
// does not Leave. They are called with the queue locked, from any goroutine, and must not call the queue.
type Waiter interface {
	Granted(*Offer)
	Refused(Refusal)
}

// rank is a place in the order of service: one for each priority, and above them one for requests that lost their slot.
type rank uint8

const (
	rankReturned = rank(High-Low) + 1
	ranks        = rankReturned + 1
)

func rankOf(p Priority) rank { return rank(p - Low) }

// Ticket is one request's standing in a queue. The zero value is ready for use.
type Ticket struct {
	waiter     Waiter
	lane       *Lane // nil unless it waits
	prev, next *Ticket
	since      time.Duration
	rank       rank
	probe      bool
}

// Since returns when the request began to wait, on the queue's clock.
func (t *Ticket) Since() time.Duration { return t.since }

// list is tickets in the order of their arrival.
type list struct{ oldest, newest *Ticket }

func (l *list) insert(t *Ticket) {
	t.prev, t.next = l.newest, nil
	for t.prev != nil && t.prev.since > t.since { // only for one that has waited elsewhere
		t.prev, t.next = t.prev.prev, t.prev
	}
	*l.after(t.prev), *l.before(t.next) = t, t
}

func (l *list) remove(t *Ticket) {
	*l.after(t.prev), *l.before(t.next) = t.next, t.prev
	t.prev, t.next = nil, nil
}

func (l *list) after(t *Ticket) **Ticket {
	if t == nil {
		return &l.oldest
	}
	return &t.next
}

func (l *list) before(t *Ticket) **Ticket {
	if t == nil {
		return &l.newest
	}
	return &t.prev
}

// pick returns the oldest or the newest of the list and other, which may be nil.
func (l *list) pick(newest bool, other *Ticket) *Ticket {
	t := l.oldest
	if newest {
		t = l.newest
	}
	if t == nil || other != nil && newest == (other.since > t.since) {
		return other
	}
	return t
}
