//go:build linux || darwin

package shm

import (
	"cmp"
	"sync/atomic"
	"time"
)

const (
	// MaxLoadTime is well within the time after which ticks repeat.
	MaxLoadTime = time.Hour
	// MaxSilence is how long a process's claims hold after its last Claim or Beat.
	MaxSilence = time.Second
)

// ClaimID tells a claim from the others of its cache.
type ClaimID uint64

// Claim is the right to load one key. It takes the key's slot in the index, so whatever
// deletes or replaces the key ends it, and storing under it is one compare-and-swap.
type Claim struct {
	at         *atomic.Uint64
	slot       slot
	generation uint64
	known      standing
}

// ID returns the same in every process.
func (claim Claim) ID() ClaimID { return ClaimID(claim.slot) }

// ClaimOutcome is the result of trying for a claim.
type ClaimOutcome int

// The outcomes.
const (
	ClaimWon   ClaimOutcome = iota // the caller must Fill or Release it, and Beat meanwhile
	ClaimLost                      // the claim is another's; wait while it Stands
	ClaimAgain                     // the key may have a value by now
)

// Claim tries for the right to load a key.
func (c *Cache) Claim(key string) (Claim, ClaimOutcome) {
	b, tag := c.locate(DigestOf(key))
	now := c.clock.Now()
	generation := c.generationAt(now)
	i, old := c.choose(b, tag, now)
	switch old &^ payloadMask {
	case tag | kindClaim:
		if c.stands(old, c.clock.Now()) {
			return Claim{at: &b[i], slot: old}, ClaimLost
		}
	case tag | kindEntry:
		if r, body := c.recordAt(old.place()); r.holds(body, key, generation, now) {
			return Claim{}, ClaimAgain
		}
	}
	c.Beat()
	claim := Claim{at: &b[i], slot: tag | kindClaim | slot(c.seat<<tickBits|c.nextTick()), known: c.standingOf(old, tag)}
	if !c.take(b, i, old, claim.slot) {
		return Claim{}, ClaimAgain
	}
	// Of two that have taken different slots, at least one sees the other.
	for j := range b {
		if s := slot(b[j].Load()); j != i && s.tag() == tag && s.inUse() {
			c.Release(claim)
			return Claim{}, ClaimAgain
		}
	}
	claim.generation = c.header.generation.Load()
	c.counters().loads.Add(1)
	return claim, ClaimWon
}

// nextTick returns no tick twice, so that a claim which has ended cannot be taken for a later one.
func (c *Cache) nextTick() uint64 {
	for {
		last := c.lastTick.Load()
		if next := max(last+1, int64(c.clock.Now())>>tickShift); c.lastTick.CompareAndSwap(last, next) {
			return uint64(next) & tickMask
		}
	}
}

// Beat shows that this process's loads go on.
func (c *Cache) Beat() { c.header.seats[c.seat].Store(int64(c.clock.Now())) }

// Stands reports whether a claim is still worth waiting for.
func (c *Cache) Stands(claim Claim) bool {
	return slot(claim.at.Load()) == claim.slot && c.stands(claim.slot, c.clock.Now())
}

func (c *Cache) stands(s slot, now Time) bool {
	const unused = 64 - tickBits
	tick := int64(now) >> tickShift
	began := tick - (tick-int64(s&tickMask))<<unused>>unused
	age := time.Duration(tick-began) << tickShift
	return age.Abs() < cmp.Or(c.limits.Load, MaxLoadTime) && began >= c.header.clearedAt.Load()>>tickShift &&
		now-Time(c.header.seats[s>>tickBits%cacheSeats].Load()) < Time(MaxSilence)
}

// Fill ends a claim, and stores the value as Set does unless the claim had been ended by another.
func (c *Cache) Fill(claim Claim, key string, value []byte, ttl time.Duration) (stored bool, err error) {
	now := c.clock.Now()
	if err := c.check(key, value); err != nil || slot(claim.at.Load()) != claim.slot || c.generationAt(now) != claim.generation {
		c.Release(claim)
		return false, err
	}
	// After a clearing from here on, the record is of a dead generation.
	entry := claim.slot.tag() | c.write(key, DigestOf(key), value, claim.generation, now, ttl, claim.known)
	return claim.at.CompareAndSwap(uint64(claim.slot), uint64(entry)), nil
}

// Release ends a claim without a value. It does nothing to one that has ended.
func (c *Cache) Release(claim Claim) { claim.at.CompareAndSwap(uint64(claim.slot), 0) }
