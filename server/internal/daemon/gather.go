package daemon

import (
	"sync/atomic"
	"time"
)

const (
	longestGathering  = 2 * time.Millisecond
	longestAbstinence = 1024 // batches
)

// gathering holds a batch open for the senders that the last one has answered.
//
// Senders that each wait for their answer fall into groups that take turns, and each group pays for a
// transaction. If they come back sooner than a transaction takes, it is faster to wait and have one group.
// Each time they do not, the next batches are sealed without waiting, twice as many as before.
type gathering struct {
	arrived   atomic.Int64 // requests since the last seal
	answering int64        // replies since then; the service's mutex guards it

	// The rest belongs to Run.
	answered   int64 // by the last batch
	expected   int64 // of arrived
	deadline   time.Time
	abstinence int
	skips      int
	timer      *time.Timer
}

func (g *gathering) seal() {
	g.answered, g.answering, g.expected = g.answering, 0, 0
	g.arrived.Store(0)
}

// stored comes before a batch's replies go out.
func (g *gathering) stored(took time.Duration) {
	if g.skips > 0 {
		g.skips--
	} else if g.answered > 0 {
		g.expected, g.deadline = g.arrived.Load()+g.answered, time.Now().Add(min(took, longestGathering))
	}
}

// wait returns when the batch should be sealed. wake is signalled after requests.
func (g *gathering) wait(wake <-chan struct{}) {
	left := time.Until(g.deadline)
	if g.arrived.Load() >= g.expected || left <= 0 {
		return
	}
	if g.timer == nil {
		g.timer = time.NewTimer(left)
	}
	g.timer.Reset(left)
	defer g.timer.Stop()
	for g.arrived.Load() < g.expected {
		select {
		case <-wake:
		case <-g.timer.C:
			g.skips, g.abstinence = g.abstinence, min(2*g.abstinence+1, longestAbstinence)
			return
		}
	}
	g.abstinence /= 2
}
