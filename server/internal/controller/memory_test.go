package controller

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
)

func TestRecyclingPausesOnlyWhileItDoesNotHelp(t *testing.T) {
	var r recycler
	now, times := time.Now(), 0
	for end := now.Add(time.Hour); now.Before(end); now = now.Add(memoryPeriod) {
		if r.allow(now, false) {
			times++
		}
	}
	if times != 20 { // nine doublings from 1 s, then every 5 minutes
		t.Errorf("%d times in an hour", times)
	}
	if !r.allow(now, true) || !r.allow(now, false) || r.allow(now, false) {
		t.Error("a worker that has grown did not end the pause")
	}
}

func TestWorkersOverTheLimitAreRecycledOneAtATime(t *testing.T) {
	r := newRig(t)
	r.set("shop", "app.workers", "3")
	application := shop(1, "-gate", r.path("gate"))
	r.must("shop", application)
	old, grown := r.pids(), map[string]bool{}
	r.reading(func() {
		if r.watchingMemory {
			t.Error("memory is watched without a limit")
		}
	})
	for len(grown) < 2 {
		grown[r.get("/?do=grow")] = true
	}
	r.write("gate", "")
	r.set("shop", "app.memory_limit", `"100MiB"`)
	r.must("shop", application)
	r.awaitSaid("waits at the gate", 1)
	// The worker within the limit counts the measurements.
	within := func() int {
		return slices.MaxFunc(r.children, func(a, b *child) int { return a.samplesWithin - b.samplesWithin }).samplesWithin
	}
	r.await(func() bool { return within() > 3 })
	if starting := r.rows(func(row Status) bool { return row.State == StateStarting }); len(starting) != 1 || !slices.Equal(r.pids(), old) {
		t.Errorf("%v serve and %+v start", r.pids(), starting)
	}
	r.erase("gate")
	testenv.Eventually(t, "both to be recycled", func() bool {
		r.expectAnswer("/", "r1 ")
		return len(r.rows(func(row Status) bool {
			return row.State == StateRunning && row.LastExit != nil && strings.Contains(row.LastExit.Reason, "over the limit of 100MiB (app.memory_limit)")
		})) == 2
	})
	for _, pid := range old {
		if slices.Contains(r.pids(), pid) == grown[strconv.Itoa(pid)] {
			t.Errorf("of %v, with %v grown, %v are left", old, grown, r.pids())
		}
	}
	if got := r.running()[0]; got.Failures != 0 || got.Serving != 3 {
		t.Errorf("the report is %+v", got)
	}
}

func TestSharedMemoryDoesNotCount(t *testing.T) {
	r := newRig(t, shop(1))
	worker := r.get("/")
	r.expectAnswer("/?do=share", "")
	r.set("shop", "app.memory_limit", `"100MiB"`)
	r.must("shop", shop(1))
	r.await(func() bool { u := r.workers()[0]; return u.current.samplesWithin > 0 || u.starts > 1 })
	r.expectAnswer("/", worker)
}

func TestFreshWorkerOverTheLimitCausesNoTightLoop(t *testing.T) {
	r := newRig(t)
	r.set("shop", "app.memory_limit", `"16MiB"`)
	began := time.Now()
	r.must("shop", shop(1, "-fat", "32"))
	r.awaitSaid(`app.memory_limit may be too low`, 2)
	if took := time.Since(began); took < 3*firstRecyclePause {
		t.Errorf("three were recycled within %v", took)
	}
	r.expectAnswer("/", "r1 ")
}
