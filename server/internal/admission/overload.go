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

// A backlog is shed a little at each arrival and departure, and more at a tick, since
// thousands of refusals at once would hold up the requests that do run.
const (
	shedPerEvent = 2
	shedPerTick  = 256
)

// roundsOfPatience is how long a request of each priority may wait under standing overload.
var roundsOfPatience = [rankReturned]time.Duration{1, 3, 10}

type overload struct {
	standing bool
	growth   time.Duration // rounds in which the backlog grew, less those in which it did not
	// backlog is arrivals less grants, so it also grows by those who left or were refused.
	backlog, peak int
	growing       bool          // in the last round
	lastGranted   int           // in the last round
	lastRound     time.Duration // its length
	lastBusy      time.Duration // when requests last waited

	began                    time.Duration // of this round
	arrived, granted, gaveUp int

	reserve reserve
}

func (o *overload) patience(r rank) time.Duration {
	if r == rankReturned {
		return math.MaxInt64
	}
	return roundsOfPatience[r] * o.lastRound
}

// weight is how much the last round counts.
func (o *overload) weight() time.Duration { return min(o.lastRound, heaviestRound) }

// hasBegun does not wait for the round's end: once clients give up, those that run are about to as well.
func (o *overload) hasBegun() bool {
	impatient := 10*o.gaveUp >= o.lastGranted && o.growth > max(o.weight(), shortestOverload)
	return o.growing && (impatient || o.growth >= longestBurst)
}

func (o *overload) endRound(now time.Duration) {
	o.lastRound, o.lastGranted = now-o.began, o.granted
	o.backlog += o.arrived - o.granted
	if o.growing = o.backlog > o.peak; o.growing {
		o.peak, o.growth = o.backlog, o.growth+o.weight()
	} else if o.growth -= o.weight(); o.growth <= 0 {
		o.standing, o.growth, o.peak = false, 0, o.backlog
	}
	if o.standing {
		o.growth = min(o.growth, calm+o.weight())
	}
	if o.reserve.bunching = 0; o.growth > 0 {
		o.reserve.bunching = int64(o.reserve.longestGap) * int64(o.granted) / int64(o.lastRound)
	}
	o.reserve.longestGap = 0
	o.began, o.arrived, o.granted, o.gaveUp = now, 0, 0, 0
}

// judgeLoad is for a queue in which requests wait.
func (q *Queue) judgeLoad(now time.Duration) {
	o := &q.overload
	if q.settings.Hold.exit() || !slices.ContainsFunc(q.occupied, (*Lane).Staffed) {
		q.forgetLoad(now)
		return
	}
	was := o.standing
	if o.lastBusy = now; now-o.began >= shortestRound && o.granted >= grantsPerRound {
		o.endRound(now)
	}
	if !was && o.hasBegun() {
		o.standing, o.growth = true, calm+o.weight()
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
	q.overload = overload{began: now, reserve: reserve{lastGrant: now}}
}
