package lockload

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/weft/weft/bench/internal/rig"
)

// attemptEvery bounds the error of TimeOutage. An attempt that went to a dead leader may never be answered, so none waits for another.
const attemptEvery = 5 * time.Millisecond

// TimeOutage connects, calls crash, and returns the time from then until a lock that is asked for afterwards is granted.
func TimeOutage(ctx context.Context, target Target, crash func() error) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, rig.Patience)
	defer cancel()
	var a agent
	if err := a.connect(ctx, Order{Target: target}); err != nil {
		return 0, err
	}
	defer a.library.Close()
	attempts, giveUp := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer giveUp()
	cycle, err := a.library.caller(attempts)
	if err != nil {
		return 0, err
	}
	newID := func() string { return strconv.FormatInt(time.Now().UnixNano(), 10) }
	if err := cycle(newID(), func() {}); err != nil {
		return 0, err
	}
	crashedAt, granted := time.Now(), make(chan time.Time, 1)
	if err := crash(); err != nil {
		return 0, err
	}
	report := sync.OnceFunc(func() { granted <- time.Now() })
	for ticks := time.Tick(attemptEvery); ; {
		select {
		case <-ticks:
			running.Go(func() { _ = cycle(newID(), report) }) // attempts fail until there is a leader
		case at := <-granted:
			return at.Sub(crashedAt), nil
		case <-ctx.Done():
			return 0, errors.Join(fmt.Errorf("no lock was granted %v after the crash", time.Since(crashedAt)), context.Cause(ctx))
		}
	}
}
