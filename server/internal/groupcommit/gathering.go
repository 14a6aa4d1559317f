// Package groupcommit decides how long a batch stays open before it is stored.
package groupcommit

import (
	"sync/atomic"
	"time"
)

const (
	longestGathering  = 2 * time.Millisecond
	longestAbstinence = 1024 // batches
)

// Gathering holds a batch open for the senders that the last one has answered.
//
// Senders that each wait for their answer fall into groups that take turns, and each group pays for a
// transaction. If they come back within the time of two, it is faster to wait and have one group.
// Each time they do not, the next batches are sealed without waiting, twice as many as before.
type Gathering struct {
	arrived   atomic.Int64 // requests since the last seal
	answering int64        // replies since then; the caller orders Answer and Seal

	// The rest belongs to the goroutine that stores.
	answered   int64 // by the last batch
	expected   int64 // of arrived
	deadline   time.Time
	abstinence int
	skips      int
	timer      *time.Timer
}

// Arrive counts a request. It is safe for concurrent use.
func (g *Gathering) Arrive() { g.arrived.Add(1) }

// Answer counts a reply that the open batch holds back.
func (g *Gathering) Answer() { g.answering++ }

// Seal closes the open batch.
func (g *Gathering) Seal() {
	g.answered, g.answering, g.expected = g.answering, 0, 0
	g.arrived.Store(0)
}

// Stored comes before a batch's replies go out.
func (g *Gathering) Stored(took time.Duration) {
	if g.skips > 0 {
		g.skips--
	} else if g.answered > 0 {
		g.expected, g.deadline = g.arrived.Load()+g.answered, time.Now().Add(min(2*took, longestGathering))
	}
}

// Wait returns when the batch should be sealed. wake is signalled after requests.
func (g *Gathering) Wait(wake <-chan struct{}) {
	g.WaitWith(func(deadline time.Time) bool {
		if g.timer == nil {
			g.timer = time.NewTimer(time.Until(deadline))
		}
		g.timer.Reset(time.Until(deadline))
		defer g.timer.Stop()
		select {
		case <-wake:
			return true
		case <-g.timer.C:
			return false
		}
	})
}

// WaitWith is Wait with a function that reports whether more requests have come by a deadline.
func (g *Gathering) WaitWith(more func(deadline time.Time) bool) {
	if g.arrived.Load() >= g.expected || time.Until(g.deadline) <= 0 {
		return
	}
	for g.arrived.Load() < g.expected {
		if !more(g.deadline) {
			g.skips, g.abstinence = g.abstinence, min(2*g.abstinence+1, longestAbstinence)
			return
		}
	}
	g.abstinence /= 2
}
