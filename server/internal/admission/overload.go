package admission

import (
	"math"
	"slices"
	"time"
)

// A long queue is no overload: a burst, a restart, a hold and a fixed set of patient clients all
// make one, and all of it can still be served. Overload is a backlog that keeps growing while slots turn over.
const (
	// A round of measurement lasts this long, and for slow handlers until enough of them have begun.
	shortestRound  = 100 * time.Millisecond
	grantsPerRound = 8
	// heaviestRound is the most that one round counts as growth, so that a single one proves nothing.
	heaviestRound = time.Second

	// longestBurst is how long the backlog may grow while clients wait patiently,
	// and shortestOverload how long once one gives up for every ten that run.
	longestBurst     = 5 * time.Second
	shortestOverload = 500 * time.Millisecond
	// calm is how long an overloaded queue must be empty, or not grow, to be relieved.
	calm = time.Second
)

// roundsOfPatience is how long a request of each priority may wait under standing overload.
var roundsOfPatience = [rankReturned]time.Duration{1, 3, 10}

type overload struct {
	standing bool
	growth   time.Duration // rounds in which the backlog grew, less those in which it did not
	// backlog is arrivals less grants, so it also grows by those who left or were refused.
	backlog, peak int
	lastRound     time.Duration // its length
	lastBusy      time.Duration // when requests last waited

	began                    time.Duration // of this round
	arrived, granted, gaveUp int
}

func (o *overload) patience(r rank) time.Duration {
	if r == rankReturned {
		return math.MaxInt64
	}
	return roundsOfPatience[r] * o.lastRound
}

func (o *overload) endRound(now time.Duration) {
	o.lastRound = now - o.began
	weight := min(o.lastRound, heaviestRound)
	if o.backlog += o.arrived - o.granted; o.backlog > o.peak {
		o.peak, o.growth = o.backlog, o.growth+weight
		impatient := 10*o.gaveUp >= o.granted && o.growth > max(weight, shortestOverload)
		if o.standing = o.standing || impatient || o.growth >= longestBurst; o.standing {
			o.growth = calm + weight
		}
	} else if o.growth -= weight; o.growth <= 0 {
		o.standing, o.growth, o.peak = false, 0, o.backlog
	}
	o.began, o.arrived, o.granted, o.gaveUp = now, 0, 0, 0
}

// judgeLoad is for a queue in which requests wait.
func (q *Queue) judgeLoad(now time.Duration) {
	o := &q.overload
	if q.settings.Hold.exit() || !slices.ContainsFunc(q.occupied, (*Lane).Staffed) {
		q.forgetLoad(now)
		return
	}
	if o.lastBusy = now; now-o.began < shortestRound || o.granted < grantsPerRound {
		return
	}
	was := o.standing
	if o.endRound(now); o.standing && !was {
		q.report(EventOverloaded)
	} else if was && !o.standing {
		q.report(EventRelieved)
	}
}

// noteRest starts afresh in a queue that has caught up. One that is empty because it refused has not.
func (q *Queue) noteRest(now time.Duration) {
	if o := &q.overload; len(q.occupied) == 0 && (!o.standing || now-o.lastBusy >= calm) {
		q.forgetLoad(now)
	}
}

func (q *Queue) forgetLoad(now time.Duration) {
	if q.overload.standing {
		q.report(EventRelieved)
	}
	q.overload = overload{began: now}
}
