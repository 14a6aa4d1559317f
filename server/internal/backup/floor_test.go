package backup

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/store"
	"github.com/weft/weft/server/internal/store/storetest"
)

// The model is a system that runs at any rate, restarts, and is restored from any of its backups, on new hosts too.
func TestTokensRiseThroughAnyHistoryOfRestores(t *testing.T) {
	t.Parallel()
	db := storetest.Open(t, store.Location{Dir: t.TempDir()})
	type snapshot struct {
		token uint64
		at    time.Time
		floor string
	}
	rapid.Check(t, func(t *rapid.T) {
		const reservedByAStart = 1 << 24
		now, backups := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), []snapshot{}
		var token, ceiling, highest uint64
		start := func() {
			token = max(ceiling, testenv.Must(Floor(t.Context(), db, now)))
			ceiling, now = token+reservedByAStart, now.Add(HeadStart(token, now)+time.Microsecond)
			if token < highest {
				t.Fatalf("a start at %d, after %d was given out", token, highest)
			}
		}
		change := func(work func(*store.Tx) error) {
			if err := db.Change(t.Context(), work); err != nil {
				t.Fatal(err)
			}
		}
		change(func(tx *store.Tx) error { return tx.SetConstant(floorConstant, "") })
		start()
		for range 12 {
			switch rapid.IntRange(0, 3).Draw(t, "step") {
			case 0:
				micros := rapid.Uint64Range(1, 1e12).Draw(t, "microseconds")
				token += micros * rapid.Uint64Range(0, tokensPerMicrosecond).Draw(t, "rate")
				if now, highest = now.Add(time.Duration(micros)*time.Microsecond), token; token > ceiling {
					ceiling = token + reservedByAStart
				}
			case 1:
				start()
			case 2:
				backups = append(backups, snapshot{token, now, testenv.Must(db.Constant(t.Context(), floorConstant))})
			case 3:
				if len(backups) == 0 {
					continue
				}
				from := rapid.SampledFrom(backups).Draw(t, "backup")
				change(func(tx *store.Tx) error {
					_ = tx.SetConstant(floorConstant, from.floor) // a failure ends the transaction
					return raiseFloor(tx, from.token, from.at, now)
				})
				if rapid.Bool().Draw(t, "new host") {
					ceiling = 0
				}
				start()
			}
		}
	})
}

func TestAWrongClockDelaysNoStart(t *testing.T) {
	t.Parallel()
	for _, now := range []time.Time{time.Unix(0, 0), time.Now()} {
		if wait := HeadStart(line(now.Add(time.Hour)), now); wait != 0 {
			t.Error(wait)
		}
	}
}
