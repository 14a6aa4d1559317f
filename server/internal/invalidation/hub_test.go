package invalidation

import (
	"encoding/json"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/shm"
)

func TestAnAnnouncementWaitsForFollowers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := NewHub()
		poll := func(id string, applied Cursor) News { return testenv.Must(h.Poll(t.Context(), Poll{id, applied})) }
		announce := func() time.Duration {
			began := time.Now()
			testenv.Must(h.Announce(t.Context(), Notice{Region: "r", Origin: "origin"}))
			return time.Since(began)
		}
		if took := announce(); took != Patience {
			t.Errorf("a new hub gave the followers of its predecessor %v", took)
		}
		start := poll("origin", Cursor{}).Next
		poll("slow", Cursor{})
		go func() {
			news := poll("slow", start)
			time.Sleep(Patience / 2)
			poll("slow", news.Next)
		}()
		for i, want := range []time.Duration{Patience / 2, Patience, 0} {
			if synctest.Wait(); announce() != want {
				t.Errorf("announcement %d did not take %v", i+1, want)
			}
		}
		if own, others := poll("origin", start), poll("slow", start); len(own.Notices) != 0 || len(others.Notices) != 3 {
			t.Errorf("the origin gets %+v, and another %+v", own, others)
		}
	})
}

// A follower gets every notice in order, or is told that it has missed some.
func TestAFollowerKnowsWhatItHasMissed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			h, many := NewHub(), slices.Repeat([]shm.KeyDigest{math.MaxUint64}, MaxKeys)
			var applied Cursor
			var due []int
			var answered time.Time
			lost := true
			t.Repeat(map[string]func(*rapid.T){
				"announce": func(t *rapid.T) {
					for range rapid.IntRange(1, 20).Draw(t, "notices") {
						keys := rapid.SampledFrom([]int{0, 1, MaxKeys}).Draw(t, "keys")
						testenv.Must(h.Announce(t.Context(), Notice{Keys: many[:keys]}))
						due = append(due, keys)
					}
				},
				"restart": func(*rapid.T) { h, lost = NewHub(), true },
				"absence": func(*rapid.T) { time.Sleep(maxAbsence + 1) },
				"poll": func(t *rapid.T) {
					lost = lost || time.Since(answered) > maxAbsence
					news := testenv.Must(h.Poll(t.Context(), Poll{"follower", applied}))
					var got []int
					for _, notice := range news.Notices {
						got = append(got, len(notice.Keys))
					}
					if news.Missed && !lost && len(due) < 20 || !news.Missed && (lost || !slices.Equal(got, due)) {
						t.Fatalf("got %v (missed: %v) for %v (lost: %v)", got, news.Missed, due, lost)
					}
					if rapid.Bool().Draw(t, "the answer arrives") {
						applied, due, lost, answered = news.Next, nil, false, time.Now()
					}
				},
			})
		})
	})
}

func TestTheBacklogFitsAReply(t *testing.T) {
	h, many := NewHub(), slices.Repeat([]shm.KeyDigest{math.MaxUint64}, MaxKeys)
	for range 100 {
		testenv.Must(h.Announce(t.Context(), Notice{Keys: many}))
	}
	if size := len(testenv.Must(json.Marshal(h.backlog))); size > maxBacklog || maxBacklog > protocol.MaxMessage {
		t.Errorf("the backlog has %d bytes", size)
	}
	if _, err := h.Announce(t.Context(), Notice{Keys: append(many, 0)}); err == nil {
		t.Error("too many keys were taken")
	}
}
