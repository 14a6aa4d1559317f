package main

import (
	"math/rand/v2"
	"time"
)

// episode is faults that overlap, and are healed together.
type episode struct {
	faults []fault
	hold   time.Duration // the least time from the last fault to the healing
	rest   time.Duration // after the healing
}

// fault names its victim by role, since the seed cannot know who will lead.
type fault struct {
	*kind
	atLeader bool
	choice   int // among the possible victims
	// delay is from the fault before. With afterRecovery it begins when locks are granted again.
	delay         time.Duration
	afterRecovery bool
}

const (
	// longHold outlasts the default lease.
	longHold = 12 * time.Second
	// One episode in this many has a longHold, unless it is among the first, which make a short run.
	longHoldOdds, shortRun = 120, 30
)

// plan returns the episodes of a seed. A shorter run is the beginning of a longer one.
func plan(seed uint64, faults, members int) (episodes []episode) {
	random := rand.New(rand.NewPCG(seed, 0))
	upTo := func(limit time.Duration) time.Duration { return time.Duration(random.Int64N(int64(limit))) }
	for faults > 0 {
		e := episode{hold: upTo(400 * time.Millisecond), rest: upTo(300 * time.Millisecond)}
		switch odds := random.IntN(longHoldOdds); {
		case odds == 0 && len(episodes) >= shortRun:
			e.hold = longHold
		case odds < longHoldOdds/10:
			e.hold += 1200 * time.Millisecond // outlasts the short lease
		}
		for size := []int{1, 1, 1, 2, 2, 3}[random.IntN(6)]; size > 0 && faults > 0; size, faults = size-1, faults-1 {
			f := fault{kind: pickKind(random, members, len(e.faults) == 0), atLeader: random.IntN(3) > 0, choice: random.IntN(1 << 16),
				delay: upTo(300 * time.Millisecond), afterRecovery: random.IntN(2) == 0}
			if e.faults = append(e.faults, f); f.alone {
				size = 0
			}
		}
		episodes = append(episodes, e)
	}
	return episodes
}

func pickKind(random *rand.Rand, members int, first bool) *kind {
	var hat []*kind
	for _, k := range kinds {
		if (members > 1 || !k.clustered) && (first || !k.alone && !k.first) {
			for range k.weight {
				hat = append(hat, k)
			}
		}
	}
	return hat[random.IntN(len(hat))]
}
