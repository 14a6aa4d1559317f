package admission

import "time"

const (
	// leastForReserve is the number of slots of which one can be spared.
	leastForReserve = 16
	// reserveMemory is how long after an important request others are expected.
	reserveMemory = 10 * time.Second
)

// reserve shortens the wait of important requests where slots come free in bunches. Slots that
// were taken together stay in step if handlers take equally long, and between two bunches nothing
// is free for a whole handler's time. One slot is then kept for priority high. Each request that
// takes it shifts a slot out of step, so the bunches dissolve and the slot is given back.
type reserve struct {
	expectedUntil time.Duration
	lastGrant     time.Duration
	longestGap    time.Duration // between grants, in this round
	// bunching is the last round's longest gap in average gaps, and 0 unless the backlog is growing.
	bunching int64
}

func (r *reserve) granted(now time.Duration) {
	r.longestGap, r.lastGrant = max(r.longestGap, now-r.lastGrant), now
}

// spares reports whether a lane's only free slot is to be kept from an ordinary request.
func (q *Queue) spares(l *Lane, now time.Duration) bool {
	r := &q.overload.reserve
	if r.bunching == 0 || now >= r.expectedUntil || now-r.lastGrant >= q.overload.lastRound {
		return false
	}
	var slots, free int64
	for _, o := range *l.offers.Load() {
		offered := max(o.slots.Load(), 0)
		slots, free = slots+offered, free+max(offered-o.use.Load()&busyMask, 0)
	}
	// A handler takes as many average gaps as there are slots.
	return free == 1 && slots >= leastForReserve && r.bunching > slots/3
}
