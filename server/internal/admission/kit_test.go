package admission

import (
	"slices"
	"testing"
	"time"
)

// bench is a queue with one lane and one worker, on a clock that the test moves.
type bench struct {
	*Queue
	t      *testing.T
	now    time.Duration
	events []Event
	lane   *Lane
	offer  *Offer
	// started are the requests that got a slot, in order, until the test takes them.
	started []*request
}

func generous() Settings {
	return Settings{Length: 16384, Wait: 30 * time.Second, ProbeEvery: 5 * time.Second, StallAfter: 10 * time.Second}
}

func newBench(t *testing.T, slots int, settings Settings) *bench {
	b := &bench{t: t}
	b.Queue = NewQueue(func() time.Duration { return b.now }, func(event Event) { b.events = append(b.events, event) })
	b.Configure(settings)
	b.lane, b.offer = b.Lane(), b.Offer(1)
	b.offer.Resize(slots)
	b.lane.Use([]*Offer{b.offer})
	return b
}

type request struct {
	bench    *bench
	ticket   Ticket
	lane     *Lane
	priority Priority

	arrived, began time.Duration
	slot           *Offer
	refusal        Refusal
	verdicts       int
}

func (r *request) Granted(slot *Offer) {
	r.slot, r.began = slot, r.bench.now
	r.verdicts++
	r.bench.started = append(r.bench.started, r)
}

func (r *request) Refused(refusal Refusal) {
	r.refusal = refusal
	r.verdicts++
}

func (r *request) waits() bool { return r.verdicts == 0 }

func (b *bench) arrive(priority Priority) *request { return b.arriveIn(b.lane, priority) }

func (b *bench) arriveIn(lane *Lane, priority Priority) *request {
	r := &request{bench: b, lane: lane, priority: priority, arrived: b.now}
	if slot := lane.Take(0); slot != nil {
		r.Granted(slot)
	} else if refusal := lane.Enter(&r.ticket, r, priority); refusal != Admitted {
		r.Refused(refusal)
	}
	return r
}

func (b *bench) pass(d time.Duration) {
	b.now += d
	b.Tick()
}

func (b *bench) expectEvents(want ...Event) {
	b.t.Helper()
	if !slices.Equal(b.events, want) {
		b.t.Fatalf("got the events %v, want %v", b.events, want)
	}
	b.events = nil
}

func (b *bench) expectRefusal(r *request, want Refusal) {
	b.t.Helper()
	if r.refusal != want {
		b.t.Fatalf("got the refusal %q, want %q", r.refusal, want)
	}
}
