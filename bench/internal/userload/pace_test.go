package userload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/protocol"
)

func measure(ctx context.Context, t *testing.T, p pace, do operation) Result {
	t.Helper()
	result, err := (&options{pace: p, quiet: true}).measure(ctx, target{do: do})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestOperationsBeginWhileEarlierOnesWait(t *testing.T) {
	const all = 50
	var begun atomic.Int64
	allBegun := make(chan struct{})
	result := measure(t.Context(), t, pace{rate: 1000, length: all * time.Millisecond, timeout: time.Minute, concurrency: all}, func(ctx context.Context, _ int64) error {
		if begun.Add(1) == all {
			close(allBegun)
		}
		select {
		case <-allBegun:
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	if result.Succeeded != all || result.Failed != 0 {
		t.Errorf("got %+v", result)
	}
}

func TestAStallCountsForAllThatItHeldUp(t *testing.T) {
	// The last is due at 100 ms, so each waits for 100 ms or more. A closed loop would see one slow operation.
	result := measure(t.Context(), t, pace{rate: 1000, length: 100 * time.Millisecond, timeout: time.Minute, concurrency: 1}, func(_ context.Context, number int64) error {
		if number == 0 {
			time.Sleep(200 * time.Millisecond)
		}
		return nil
	})
	if result.Succeeded != 100 || result.Late < 99 || result.P50 < 100 {
		t.Errorf("got %+v", result)
	}
	if len(result.Warnings) != 1 || !strings.Contains(result.Warnings[0], "the rate was not kept") {
		t.Errorf("warnings: %q", result.Warnings)
	}
}

func TestTimeoutsCountAsLatency(t *testing.T) {
	result := measure(t.Context(), t, pace{rate: 1000, length: 10 * time.Millisecond, timeout: 30 * time.Millisecond, concurrency: 2}, func(ctx context.Context, _ int64) error {
		<-ctx.Done()
		return ctx.Err()
	})
	if result.Failed != 10 || !(result.P50 >= 29) {
		t.Errorf("got %+v", result)
	}
}

func TestAnInterruptionLeavesAResult(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	result := measure(ctx, t, pace{rate: 100, length: time.Hour, timeout: time.Hour, concurrency: 1}, func(ctx context.Context, number int64) error {
		if number == 3 {
			interrupt()
			<-ctx.Done()
		}
		return ctx.Err()
	})
	if !result.Interrupted || result.Succeeded != 3 || result.Failed != 0 || result.Unfinished < 1 {
		t.Errorf("got %+v", result)
	}
}

func TestErrorsAreCountedByKind(t *testing.T) {
	errs := []error{
		nil, statusError(503), statusError(503), fmt.Errorf("dial: %w", syscall.ECONNREFUSED), io.EOF, errors.New("odd"),
		protocol.NotRun(protocol.CallUnknown, "no such function"),
	}
	result := measure(t.Context(), t, pace{rate: 1000, length: 7 * time.Millisecond, timeout: time.Minute, concurrency: 1}, func(_ context.Context, number int64) error {
		return errs[number]
	})
	var kinds []string
	for _, failure := range result.Failures {
		kinds = append(kinds, fmt.Sprint(failure.Count, " ", failure.Kind))
	}
	for _, want := range []string{"2 HTTP 503 Service Unavailable;", "1 connection refused", "1 connection closed", "1 other", "did not run"} {
		if got := strings.Join(kinds, ";"); !strings.Contains(got, want) || result.Failed != 6 {
			t.Errorf("%d failed as %q, which lacks %q", result.Failed, got, want)
		}
	}
}
