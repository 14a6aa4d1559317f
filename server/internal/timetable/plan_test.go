package timetable

import (
	"math/rand/v2"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/testenv"
)

// Whatever outages and long runs there are, each tick is run or counted once, and no run is for a stale tick.
func TestEveryTickIsRunOrSkippedOnce(t *testing.T) {
	const period = 5 * time.Minute
	table, start := testenv.Must(Parse("*/5 * * * *", "Europe/Berlin")), at("2027-10-30T22:00:00Z")
	rapid.Check(t, func(t *rapid.T) {
		delay := rapid.Map(rapid.IntRange(0, 3600), func(n int) time.Duration { return time.Duration(n) * 999 * time.Millisecond })
		patience := rapid.SampledFrom([]time.Duration{0, time.Minute}).Draw(t, "patience")
		var plan Plan
		now, ended, runs := start, start, uint64(0)
		plan.Adopt(table, now)
		for range rapid.IntRange(1, 40).Draw(t, "timers") {
			now = latest(now, plan.Next).Add(delay.Draw(t, "outage"))
			before := plan
			if plan.Due(table, now, 0, patience) {
				late := now.Sub(plan.Next)
				if !plan.Next.After(ended) || late >= period && !plan.CatchesUp || patience > 0 && late > patience {
					t.Fatalf("%+v runs at %v, after a run that ended at %v", plan, now, ended)
				}
				if now = now.Add(delay.Draw(t, "run")); !plan.Due(table, now, 1, patience) || plan != before {
					t.Fatalf("a second attempt at %+v has %+v", before, plan)
				}
				plan.End(table, now, Succeeded)
				ended, runs = now, runs+1
			}
			if plan.CatchesUp && (before.CatchesUp || !plan.Next.Equal(now.Truncate(period))) {
				t.Fatalf("at %v, %+v catches up as %+v", now, before, plan)
			}
			if passed := uint64(plan.Next.Sub(start)/period) - 1; runs+plan.Skipped != passed || !plan.Next.After(before.Next) {
				t.Fatalf("%d runs of %d ticks, and %+v", runs, passed, plan)
			}
		}
	})
}

func TestLongOutageEndsAtItsLatestTick(t *testing.T) {
	table, start := testenv.Must(Parse("*/2 * * * * *", "UTC")), at("2027-01-01T00:00:00Z")
	random := rand.New(rand.NewPCG(1, 1))
	for ms := int64(3 * mostCounted * 1000); ms < 1e11; ms += ms + random.Int64N(ms) {
		now := start.Add(time.Duration(ms) * time.Millisecond)
		plan := Plan{Next: start}
		if plan.Due(table, now, 0, 0) || !plan.Next.Equal(now.Truncate(2*time.Second)) || plan.Skipped != mostCounted {
			t.Fatalf("at %v: %+v", now, plan)
		}
	}
}

func TestChangedTimetable(t *testing.T) {
	noon, evening := testenv.Must(Parse("0 12 * * *", "UTC")), testenv.Must(Parse("0 18 * * *", "UTC"))
	for now, want := range map[string]string{"2027-01-01T11:00:00Z": "2027-01-01T18:00:00Z", "2027-01-01T12:00:01Z": "2027-01-01T12:00:00Z"} {
		var plan Plan
		plan.Adopt(noon, at("2027-01-01T00:00:00Z"))
		if plan.Adopt(evening, at(now)); !plan.Next.Equal(at(want)) || plan.Timetable != evening.String() {
			t.Errorf("changed at %s: %+v", now, plan)
		}
	}
}

func TestTickThatKillsItsWorkersFails(t *testing.T) {
	table, tick := testenv.Must(Parse("@daily", "UTC")), at("2027-01-01T00:00:00Z")
	plan := Plan{Next: tick}
	// The worker's clock is behind, which must not bring the same tick again.
	if plan.Due(table, tick.Add(-time.Minute), MaxAttempts, 0) || plan.Outcome != Failed || !plan.Next.Equal(tick.AddDate(0, 0, 1)) {
		t.Errorf("%+v", plan)
	}
}
