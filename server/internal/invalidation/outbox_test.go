package invalidation

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/shm"
)

func TestAnOutboxIsBoundedAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var keyed, clearings atomic.Int64
		resumed := make(chan struct{})
		o := NewOutbox(func(keys []shm.KeyDigest) error {
			if <-resumed; len(keys) == 0 {
				clearings.Add(1)
			} else {
				keyed.Add(1)
			}
			return nil
		})
		ended, end := context.WithCancel(t.Context())
		end()
		for i := range 2 * maxUnanswered {
			if err := o.Send(ended, []shm.KeyDigest{1}); err == nil || errors.Is(err, context.Canceled) != (i < maxUnanswered) {
				t.Fatalf("invalidation %d: %v", i, err)
			}
		}
		close(resumed)
		if synctest.Wait(); keyed.Load() != maxUnanswered || clearings.Load() != 1 {
			t.Errorf("%d invalidations of keys, and %d clearings", keyed.Load(), clearings.Load())
		}
		if testenv.Check(t, o.Send(t.Context(), make([]shm.KeyDigest, MaxKeys+1))); clearings.Load() != 2 {
			t.Error("too many keys did not become a clearing")
		}
	})
}
