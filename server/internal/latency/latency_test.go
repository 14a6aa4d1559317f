//go:build linux

package latency

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/shm"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// icm is a recorder that a keeper watches, on a clock that the test moves.
type icm struct {
	*Recorder
	source  *Source
	timings *shm.Timings
	now     time.Time
	number  uint64
}

func newICM(k *Keeper, prefix string) *icm {
	fd := testenv.Must(shm.CreateTimings(1))
	defer unix.Close(fd)
	timings := testenv.Must(shm.OpenTimings(fd))
	return &icm{Recorder: NewRecorder(&timings.Loops[0]), source: k.Watch(timings, "one", prefix), timings: timings, now: epoch}
}

func (m *icm) serve(app string, subject Subject, took time.Duration) {
	m.number++
	subject.Number = m.number
	split := Split{Network: Unknown, Handler: took}
	split.Sum()
	series, clock := m.Series(app), shm.Time(m.now.Sub(epoch))
	if series.Count(subject.Outcome); series.Record(&split, clock) {
		series.Note(subject, &split, clock, m.now)
	}
}

func totals(requests []Slow) (all []time.Duration) {
	for _, r := range requests {
		all = append(all, r.Total)
	}
	return all
}

// times are spread over every order of magnitude.
var times = rapid.Custom(func(t *rapid.T) time.Duration {
	return time.Duration(rapid.Int64Range(1, 1<<rapid.IntRange(1, 37).Draw(t, "bits")).Draw(t, "ns"))
})

func TestEveryTimeIsWithinTheBoundsOfItsBucket(t *testing.T) {
	for bucket := range Buckets {
		if low, high := lowerBound(bucket), UpperBound(bucket); bucketOf(low) != bucket || bucketOf(high-1) != bucket {
			t.Errorf("bucket %d is from %v to %v, which are in %d and %d", bucket, low, high, bucketOf(low), bucketOf(high-1))
		}
	}
	if UpperBound(3) != 4*time.Microsecond || UpperBound(Buckets-2) != 1<<28*time.Microsecond {
		t.Error("the bounds are not the documented ones")
	}
}

func TestQuantilesAndTheSlowestAgreeWithSorting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var k Keeper
		m, all := newICM(&k, "a"), rapid.SliceOfN(times, 1, 4*Kept).Draw(t, "times")
		defer m.timings.Close()
		for _, took := range all {
			m.serve("shop", Subject{}, took)
		}
		slices.Sort(all)
		share := rapid.Float64Range(0, 1).Draw(t, "share")
		want, got := all[max(int(math.Ceil(share*float64(len(all))))-1, 0)], k.Traffic()[0].Stages[Total].Quantile(share)
		if (got - want).Abs() > max(want/4, time.Microsecond) {
			t.Fatalf("the quantile is %v, and not %v", want, got)
		}
		slices.Reverse(all)
		if k.Fetch(m.now); !slices.Equal(totals(k.Slow(SlowFilter{})), all[:min(len(all), Kept)]) {
			t.Fatalf("kept %v of %v", totals(k.Slow(SlowFilter{})), all)
		}
	})
}

func TestASpikeIsKeptBesideWorseOnesAndThenForgotten(t *testing.T) {
	var k Keeper
	m := newICM(&k, "a")
	defer m.timings.Close()
	minute := func(app string, took time.Duration) {
		for range 2 * Kept {
			m.serve(app, Subject{}, took)
		}
		m.now = m.now.Add(time.Minute)
		k.Fetch(m.now)
	}
	kept := func(took time.Duration) bool { return slices.Contains(totals(k.Slow(SlowFilter{App: "shop"})), took) }
	m.serve("shop", Subject{}, time.Second)
	minute("reports", time.Minute)
	minute("shop", 2*time.Second)
	for range 50 {
		minute("shop", time.Millisecond)
	}
	if first := k.Slow(SlowFilter{App: "shop", Until: epoch.Add(time.Second)}); !slices.Equal(totals(first), []time.Duration{time.Second}) {
		t.Errorf("the first minute has %v", totals(first))
	}
	m.now = epoch.Add(Remembered)
	if minute("shop", time.Millisecond); kept(time.Second) || !kept(2*time.Second) {
		t.Errorf("days later there are %v", totals(k.Slow(SlowFilter{})))
	}
	if k.Fetch(epoch.Add(3 * Remembered)); len(k.slowest) > 0 {
		t.Errorf("%d spans are left", len(k.slowest))
	}
}

func TestFiguresOutlastTheirICM(t *testing.T) {
	var k Keeper
	old, next := newICM(&k, "a"), newICM(&k, "b")
	defer next.timings.Close()
	old.serve("shop", Subject{Outcome: ServerError}, time.Second)
	before := k.Traffic()[0]
	k.Retire(old.source)
	old.timings.Close()
	next.serve("shop", Subject{Outcome: OutcomeOf(204)}, time.Millisecond)
	k.Fetch(epoch)

	var after Traffic
	testenv.Check(t, json.Unmarshal(testenv.Must(json.Marshal(k.Traffic()[0])), &after))
	if _, known := after.Stages[Network]; known || after.Ended() != 2 || after.Failed() != 1 || len(k.Slow(SlowFilter{})) != 2 {
		t.Errorf("got %+v and %+v", after, k.Slow(SlowFilter{}))
	}
	if added := after.Since(before); added.Ended() != 1 || added.Stages[Handler].Mean() != time.Millisecond {
		t.Errorf("%+v were added", added)
	}
	if restarted := before.Since(after); !reflect.DeepEqual(restarted, before) {
		t.Errorf("after a restart %+v were added", restarted)
	}
}

func TestTheLargestNoteFits(t *testing.T) {
	var k Keeper
	m, long := newICM(&k, "a"), strings.Repeat("x", 1000)
	defer m.timings.Close()
	var split Split
	for stage := range split {
		split[stage] = 365 * 24 * time.Hour
	}
	m.Series("shop").Note(Subject{math.MaxUint64, long, long, long, long, long, long, long, long, 1 << 20, CallFailed}, &split, 0, epoch)
	if k.Fetch(epoch); len(k.Slow(SlowFilter{})) != 1 || k.Slow(SlowFilter{})[0].Path != long[:maxPath] {
		t.Errorf("got %+v", k.Slow(SlowFilter{}))
	}
}

func TestApplicationsBeyondTheRowsShareOne(t *testing.T) {
	var k Keeper
	m := newICM(&k, "a")
	defer m.timings.Close()
	for i := range shm.TimingRows + 2 {
		m.Series(fmt.Sprint("app", i)).Count(CallSucceeded)
	}
	if all := k.Traffic(); len(all) != shm.TimingRows || all[0].App != OtherApps || all[0].Ended() != 3 {
		t.Errorf("there are %d, the first %+v", len(all), all[0])
	}
}

func BenchmarkRecord(b *testing.B) {
	m := newICM(new(Keeper), "a")
	defer m.timings.Close()
	series, split := m.Series("shop"), Split{40_000, 90_000, 0, 300_000, 900, 4000, 0}
	for b.Loop() {
		split.Sum()
		series.Count(2)
		series.Record(&split, 0)
	}
}
