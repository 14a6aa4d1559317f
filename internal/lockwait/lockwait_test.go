package lockwait

import (
	"context"
	"testing"
	"time"
)

func TestWaitsThatOverlapCountOnce(t *testing.T) {
	Begin(t.Context()).End() // nobody watches
	w := new(Watch)
	ctx := context.WithValue(t.Context(), Key{}, w)
	first, second := Begin(ctx), Begin(ctx)
	w.since = w.since.Add(-time.Hour)
	first.End()
	during := w.Total()
	second.End()
	if after := w.Total(); during/time.Hour != 1 || after/time.Hour != 1 || after != w.Total() {
		t.Errorf("the total is %v, and then %v", during, after)
	}
}
