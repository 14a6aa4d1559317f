package calls

import (
	"maps"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
)

func TestRoundRobinIsExact(t *testing.T) {
	t.Parallel()
	ports := fakePorts(t, 3)
	pool := poolOver(t, client.PoolOptions{Policy: client.RoundRobin}, ports...)
	awaitConnected(t, pool)
	for _, callers := range []int{1, 30} {
		if got, each := shares(t, pool, callers, 30), 10*callers; !maps.Equal(got, map[string]int{"a": each, "b": each, "c": each}) {
			t.Errorf("%d callers: %v", callers, got)
		}
	}
	if open := ports[0].connections(); open != 1 {
		t.Errorf("30 callers take %d connections", open)
	}
}

func TestSessionBalancingAvoidsTheBusy(t *testing.T) {
	t.Parallel()
	ports := fakePorts(t, 3)
	pool := poolOver(t, client.PoolOptions{}, ports...)
	awaitConnected(t, pool)
	var held []*client.Conn
	for range 6 {
		conn, err := pool.Hold(t.Context())
		testenv.Check(t, err)
		if got := shares(t, conn, 2, 5); got[conn.Instance()] != 10 {
			t.Errorf("a connection to %s reached %v", conn.Instance(), got)
		}
		held = append(held, conn)
	}
	for _, e := range pool.Endpoints() {
		if e.Active != 2 {
			t.Errorf("%s has %d of 6 held connections", e.Instance, e.Active)
		}
	}
	held[0].Close()
	if got := shares(t, pool, 1, 10); got[held[0].Instance()] != 10 {
		t.Errorf("%s is the least busy, but calls went to %v", held[0].Instance(), got)
	}
	wantError(t, <-inBackground(t.Context(), held[0], "who", nil), "closed", client.ErrDidNotRun)
}

func TestASlowedInstanceGetsLessUntilItRecovers(t *testing.T) {
	t.Parallel()
	for _, callers := range []int{1, 16} {
		ports := fakePorts(t, 3)
		var extra atomic.Int64
		for _, port := range ports {
			port.onCall(func(call *fakeCall) {
				if time.Sleep(time.Millisecond); port == ports[0] {
					time.Sleep(time.Duration(extra.Load()))
				}
				call.sign()
			})
		}
		pool := poolOver(t, client.PoolOptions{Policy: client.PerformanceBalanced}, ports...)
		fairShare := func() bool { return shares(t, pool, callers, 60)["a"] >= 60*callers/5 }
		testenv.Eventually(t, "a fair share at first", fairShare)
		extra.Store(int64(100 * time.Millisecond))
		// A stall can make the others look as slow for a while.
		testenv.Eventually(t, "the slowed instance to get under a tenth", func() bool { return shares(t, pool, callers, 100)["a"] < 10*callers })
		extra.Store(0)
		testenv.Eventually(t, "a fair share again", fairShare)
	}
}

func TestAnInstanceThatFailsFastIsNotTheFastest(t *testing.T) {
	t.Parallel()
	ports := fakePorts(t, 2)
	for _, port := range ports {
		port.onCall(func(call *fakeCall) {
			time.Sleep(5 * time.Millisecond)
			call.sign()
		})
	}
	pool := poolOver(t, client.PoolOptions{Policy: client.PerformanceBalanced}, ports...)
	awaitConnected(t, pool)
	ports[0].onCall(func(call *fakeCall) { call.fail(protocol.MaybeRun(protocol.CallFailed, "no database")) })
	testenv.Eventually(t, "the failing instance to get at most 30 calls of 100", func() bool {
		failed := 0
		for range 100 {
			if _, err := pool.Call(t.Context(), "who", nil); err != nil {
				failed++
			}
		}
		return failed <= 30
	})
}

func TestAPoolGrowsWithinItsLimitsAndShrinks(t *testing.T) {
	t.Parallel()
	port := newFakePort(t, "a")
	kept := keepCalls(port)
	pool := poolOver(t, client.PoolOptions{MaxConnections: 2, MaxWaiting: 2 * protocol.MaxCalls, MaxWait: time.Minute, MaxIdle: 100 * time.Millisecond}, port)
	const room = 2 * protocol.MaxCalls
	var (
		results []<-chan error
		calls   []*fakeCall
	)
	for range room {
		results = append(results, inBackground(t.Context(), pool, "keep", nil))
	}
	for range room {
		calls = append(calls, <-kept)
	}
	overflow := make(chan error, room+1)
	for range room + 1 {
		go func() { overflow <- <-inBackground(t.Context(), pool, "who", nil) }()
	}
	wantError(t, <-overflow, "2048 calls wait already", client.ErrDidNotRun, client.ErrCallUnavailable)
	if open := port.connections(); open != 2 {
		t.Errorf("%d connections are open", open)
	}
	for _, call := range calls {
		call.sign()
	}
	for _, result := range results {
		testenv.Check(t, <-result)
		testenv.Check(t, <-overflow)
	}
	testenv.Eventually(t, "idle connections to close", func() bool { return port.connections() == 0 })
	mustCall(t, pool, "who")
}

func TestAFullPoolStillFindsTheFunction(t *testing.T) {
	t.Parallel()
	ports := fakePorts(t, 3)
	for _, port := range ports {
		port.onCall(func(call *fakeCall) {
			if call.Function == port.server.Instance {
				call.sign()
			} else {
				call.fail(protocol.NotRun(protocol.CallUnknown, "there is no function %s", call.Function))
			}
		})
	}
	pool := poolOver(t, client.PoolOptions{MaxConnections: 1}, ports...)
	for _, name := range []string{"a", "b", "c", "a"} {
		if got := mustCall(t, pool, name); got != name {
			t.Errorf("%s answered for %s", got, name)
		}
	}
	wantError(t, <-inBackground(t.Context(), pool, "d", nil), "there is no function d", client.ErrCallUnknown, client.ErrDidNotRun)
}

func TestAReferralIsFollowedAndRemembered(t *testing.T) {
	t.Parallel()
	ports := fakePorts(t, 3)
	var asked atomic.Int64
	ports[0].onCall(func(call *fakeCall) {
		asked.Add(1)
		refusal := protocol.NotRun(protocol.CallUnknown, "not here")
		refusal.Elsewhere = []string{ports[1].address, ports[2].address}
		call.fail(refusal)
	})
	if got := shares(t, poolOver(t, client.PoolOptions{}, ports[0]), 1, 100); got["b"] == 0 || got["c"] == 0 || asked.Load() > 20 {
		t.Errorf("the calls went to %v, and %d to the instance that lacks the function", got, asked.Load())
	}
	if got := shares(t, poolOver(t, client.PoolOptions{}, ports[0], ports[2]), 1, 20); got["c"] != 20 {
		t.Errorf("the calls went to %v, although c is a member", got)
	}
	conn, err := poolOver(t, client.PoolOptions{}, ports[0]).Hold(t.Context())
	testenv.Check(t, err)
	wantError(t, <-inBackground(t.Context(), conn, "who", nil), "not here", client.ErrCallUnknown)
}
