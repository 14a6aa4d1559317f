package calls

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
)

// refer makes a port lack every function and name another. It counts the calls.
func refer(from, to *fakePort) *atomic.Int64 {
	asked := new(atomic.Int64)
	from.onCall(func(call *fakeCall) {
		asked.Add(1)
		call.fail(&protocol.CallError{Reason: protocol.CallUnknown, Message: "not here", Elsewhere: []string{to.address}})
	})
	return asked
}

func TestAReferredCallWaitsAndAsksAgain(t *testing.T) {
	t.Parallel()
	ports := fakePorts(t, 3)
	ports[1].drain(true)
	asked := refer(ports[0], ports[1])
	result := inBackground(t.Context(), poolOver(t, client.PoolOptions{MaxWait: testenv.Patience}, ports[0]), "who", nil)
	testenv.Eventually(t, "more questions than a call has attempts", func() bool { return asked.Load() > 12 || len(result) > 0 })
	refer(ports[0], ports[2])
	testenv.Check(t, <-result)
}

func TestAReferralToTheDeadEndsWithTheObstacle(t *testing.T) {
	t.Parallel()
	ports := fakePorts(t, 11)
	dead := ports[10]
	dead.kill()
	for _, port := range ports[:10] {
		refer(port, dead)
	}
	pool := poolOver(t, client.PoolOptions{MaxWait: 2500 * time.Millisecond}, ports[:10]...) // it outlasts the pool's detour
	wantError(t, <-inBackground(t.Context(), pool, "who", nil), "within 2.5s: not here; cannot connect to "+dead.address, client.ErrCallUnavailable, client.ErrDidNotRun)
}

func TestAPoolNeverLeavesAGroupOtherThanPublic(t *testing.T) {
	t.Parallel()
	s := newFakeSystem(t, 2)
	asked, outside := refer(s.ports[0], s.ports[1]), keepCalls(s.ports[1])
	s.change(t, protocol.GroupSet, "a")
	open := func(options client.PoolOptions) *client.Pool {
		pool, err := s.admin.Pool(t.Context(), "BATCH", options)
		testenv.Check(t, err)
		t.Cleanup(func() { pool.Close() })
		return pool
	}
	for name, policy := range policies {
		err := <-inBackground(t.Context(), open(client.PoolOptions{Policy: policy, MaxWait: 1500 * time.Millisecond}), "keep", nil)
		wantError(t, err, "not here; the call may not leave the logon group BATCH", client.ErrCallUnavailable, client.ErrDidNotRun)
		if len(outside) > 0 || s.ports[1].connections() > 0 {
			t.Fatalf("%s: the pool went to an instance outside its group", name)
		}
	}

	before := asked.Load()
	result := inBackground(t.Context(), open(client.PoolOptions{MaxWait: testenv.Patience}), "who", nil)
	testenv.Eventually(t, "the referral", func() bool { return asked.Load() > before })
	s.change(t, protocol.GroupSet, "a", "b")
	testenv.Check(t, <-result)
}

func TestAHostListTurnsIntoPublic(t *testing.T) {
	t.Parallel()
	s := newFakeSystem(t, 2)
	pool := poolOver(t, client.PoolOptions{Token: s.Token("admin")}, s.ports[0])
	awaitAnswersFrom(t, pool, "a")
	testenv.Check(t, pool.Follow(t.Context(), s.admin))
	awaitAnswersFrom(t, pool, "a", "b")
	testenv.Check(t, s.memberships[0].Leave(t.Context()))
	awaitAnswersFrom(t, pool, "b")
	if pool.Follow(t.Context(), s.admin) == nil {
		t.Error("the pool follows its group twice")
	}
}
