package timetable

import "time"

// MaxAttempts is how often the run of one tick may take its worker down.
const MaxAttempts = 2

// mostCounted bounds the work of counting the ticks that are skipped at once.
const mostCounted = 10_000

// Outcome is how a tick ended.
type Outcome string

// The outcomes.
const (
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
	TooLate   Outcome = "too late"
)

// Plan is what a schedule remembers. The zero value has not begun.
type Plan struct {
	Timetable string    // the one that Next comes from
	Next      time.Time // the tick that runs next, or is running
	CatchesUp bool      // Next was chosen from among missed ticks, and is not replaced again

	Last    time.Time // the tick that ended last
	Outcome Outcome
	Skipped uint64 // ticks that never ran
}

// Adopt follows a timetable from now on. A tick that is due stays.
func (p *Plan) Adopt(t *Timetable, now time.Time) {
	if p.Timetable != t.String() && (p.Next.IsZero() || p.Next.After(now)) {
		p.Next, p.CatchesUp = t.Next(latest(now, p.Last)), false
	}
	p.Timetable = t.String()
}

// Due reports whether Next, whose time has come, is to run now. If not, Next has moved, and that must be
// saved first, so that every attempt is at the same tick. A patience of 0 is without end.
func (p *Plan) Due(t *Timetable, now time.Time, attempts int, patience time.Duration) (run bool) {
	switch {
	case attempts >= MaxAttempts:
		p.End(t, now, Failed)
	case attempts > 0:
		return true
	case !p.CatchesUp && !t.Next(p.Next).After(now):
		p.Next, p.CatchesUp = p.skip(t, now), true
	case patience > 0 && now.Sub(p.Next) > patience:
		p.Skipped++
		p.End(t, now, TooLate)
	default:
		return true
	}
	return false
}

// End records the outcome of Next, and skips the ticks that have come meanwhile.
func (p *Plan) End(t *Timetable, now time.Time, outcome Outcome) {
	p.Last, p.Outcome = p.Next, outcome
	p.Next, p.CatchesUp = t.Next(p.skip(t, now)), false
}

// skip counts the ticks after Next and up to now, and returns the last of them, or Next if there is none.
func (p *Plan) skip(t *Timetable, now time.Time) (last time.Time) {
	last = p.Next
	for range mostCounted {
		next := t.Next(last)
		if next.After(now) {
			return last
		}
		last = next
		p.Skipped++
	}
	// Bisect for the latest instant from which a tick still comes by now.
	for beyond := now.Truncate(time.Second); !t.Next(last).After(now); {
		middle := last.Add(beyond.Sub(last) / 2).Truncate(time.Second)
		if next := t.Next(middle); next.After(now) {
			beyond = middle
		} else {
			last = next
		}
	}
	return last
}
