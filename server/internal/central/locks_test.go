package central_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/credentials"
)

var order = client.Exclusive("orders", "42")

func TestLockWaitAndUnlock(t *testing.T) {
	s, ctx := start(t), patient(t)
	a, b := s.dial(client.WithLabel("first")), s.dial()
	before := time.Now().Truncate(time.Millisecond)
	first := testenv.Must(a.Lock(ctx, order))
	r := refusal(t, errOf(b.TryLock(ctx, order)), client.ErrConflict)
	who := protocol.Identity{Label: "first", Host: testenv.Must(os.Hostname()), PID: uint32(os.Getpid())}
	if r.Own || r.Holder.Identity != who || r.Holder.Token != first.Token() || r.Holder.Since.Before(before.Add(-time.Second)) {
		t.Fatalf("the refusal is %+v", r.Holder)
	}
	refused(t, errOf(a.TryLock(ctx, order)), client.ErrConflict)
	waiting := queue(ctx, t, a, b, order)
	<-first.Wanted()
	check(t, first.Unlock(ctx))
	ended(t, first, client.ErrUnlocked)
	if second := granted(t, waiting); second.Token() <= first.Token() || second.Context().Err() != nil {
		t.Fatalf("token %d follows %d, and its context says %v", second.Token(), first.Token(), second.Context().Err())
	}
	refused(t, first.Unlock(ctx), client.ErrNotHeld)
}

func TestTheContextOfACallBoundsOnlyTheWait(t *testing.T) {
	s := start(t)
	ctx, cancel := context.WithCancel(patient(t))
	a, b := s.dial(), s.dial()
	lock := testenv.Must(a.Lock(ctx, order))
	waiting := queue(ctx, t, a, b, order)
	cancel()
	err := (<-waiting).err
	if refused(t, err, client.ErrConflict); !errors.Is(err, context.Canceled) || lock.Context().Err() != nil {
		t.Fatalf("the waiter got %v, and the holder's context says %v", err, lock.Context().Err())
	}
	_ = lock.Unlock(ctx) // it may give up on the answer, but not on the release
	awaitLocks(t, b, 0)
}

func TestGrantsFollowArrival(t *testing.T) {
	reader, wildcard := client.Shared("orders", "42"), client.Exclusive("orders").Any()
	for _, writer := range []client.Request{order, wildcard} {
		s, ctx := start(t), patient(t)
		c := s.dial()
		holders := []*client.Lock{testenv.Must(c.Lock(ctx, reader)), testenv.Must(c.Lock(ctx, reader))}
		var waiting []<-chan outcome
		for _, request := range []client.Request{writer, reader, writer} {
			waiting = append(waiting, queue(ctx, t, c, s.dial(), request))
		}
		for served, next := range waiting {
			for _, holder := range holders {
				check(t, holder.Unlock(ctx))
			}
			holders = []*client.Lock{granted(t, next)}
			if stats := testenv.Must(c.Stats(ctx)); stats.Locks != 1 || int(stats.Waiters) != len(waiting)-served-1 {
				t.Fatalf("%v: after %d turns, %+v", writer.Key, served+1, stats)
			}
		}
	}
}

func TestAskingUnderOnesOwnLock(t *testing.T) {
	s, ctx := start(t), patient(t)
	a, b := s.dial(), s.dial()
	outer := testenv.Must(a.Lock(ctx, order))
	inner := testenv.Must(a.Lock(outer.Context(), client.Exclusive("stock")))
	if r := refusal(t, errOf(a.Lock(inner.Context(), client.Shared("orders"))), client.ErrDeadlock); !r.Own {
		t.Fatalf("%v does not blame the caller", r)
	}
	other := testenv.Must(b.Lock(ctx, client.Exclusive("prices")))
	waiting := queue(other.Context(), t, a, b, order)
	refused(t, errOf(a.Lock(inner.Context(), client.Exclusive("prices"))), client.ErrDeadlock)
	check(t, outer.Unlock(ctx))
	granted(t, waiting)
}

func TestOwnersReenterRollBackAndHandOver(t *testing.T) {
	s, ctx := start(t), patient(t)
	a, b := s.dial(), s.dial()
	o := a.NewOwner("checkout")
	kept, again := testenv.Must(o.Lock(ctx, order)), testenv.Must(o.Lock(ctx, order.In(client.ScopeTransaction)))
	if n := testenv.Must(o.Rollback(ctx)); n != 1 || kept.Context().Err() != nil {
		t.Fatalf("the rollback touched %d locks, and the other scope's context says %v", n, kept.Context().Err())
	}
	ended(t, again, client.ErrUnlocked)
	stock := testenv.Must(o.Lock(ctx, client.Exclusive("stock").In(client.ScopeTransaction)))
	waiting := queue(ctx, t, a, b, client.Shared("stock", "bolt"))
	heir := testenv.Must(o.HandOver(ctx, time.Minute))
	ended(t, stock, client.ErrUnlocked)
	check(t, a.Close())
	ended(t, kept, client.ErrClosed)
	s.restart()

	adopted := testenv.Must(b.Adopt(ctx, heir))
	refused(t, errOf(b.Adopt(ctx, heir)), client.ErrOwnerEnded)
	if rows := held(t, b); len(rows) != 1 || rows[0].Label != "checkout" || adopted.Token() <= stock.Token() {
		t.Fatalf("token %d adopted %+v", adopted.Token(), rows)
	}
	<-adopted.Wanted()
	check(t, adopted.Unlock(ctx))
	granted(t, waiting)
}

func TestAPromotionEndsTheOthersContexts(t *testing.T) {
	s, ctx := start(t), patient(t)
	draft := client.Optimistic("orders", "42")
	winner, loser := testenv.Must(s.dial().Lock(ctx, draft)), testenv.Must(s.dial().Lock(ctx, draft))
	promoted := testenv.Must(winner.Owner().TryLock(ctx, client.Promote("orders", "42")))
	ended(t, loser, client.ErrLost)
	refused(t, errOf(loser.Owner().TryLock(ctx, client.Promote("orders", "42"))), client.ErrNotHeld)
	check(t, promoted.Unlock(ctx))
	awaitLocks(t, s.dial(), 0)
}

func TestAWaiterWhoseLeaseEndedIsPassedOver(t *testing.T) {
	t.Parallel()
	s, ctx, far := start(t), patient(t), new(network)
	a, b, c := s.dial(), s.dial(client.WithTTL(3*time.Second), far.option()), s.dial()
	lock := testenv.Must(a.Lock(ctx, order))
	second := queue(ctx, t, a, b, order)
	third := queue(ctx, t, a, c, order)
	far.down.Store(true)
	awaitStats(t, a, func(s client.Stats) bool { return s.ExpiredLeases == 1 })
	check(t, lock.Unlock(ctx))
	granted(t, third)
	far.reset()
	refused(t, (<-second).err, client.ErrLeaseEnded)
}

func TestAHolderThatIsCutOffLearnsFirstAndCannotRenewLater(t *testing.T) {
	t.Parallel()
	s, ctx, far := start(t), patient(t), new(network)
	a, b := s.dial(client.WithTTL(3*time.Second), far.option()), s.dial()
	first := testenv.Must(a.Lock(ctx, order))
	life := first.Context()
	far.down.Store(true)
	second := testenv.Must(b.Lock(ctx, order))
	if life.Err() == nil || second.Token() <= first.Token() {
		t.Fatalf("token %d was granted while the context of token %d says %v", second.Token(), first.Token(), life.Err())
	}
	ended(t, first, client.ErrLapsed)
	check(t, second.Unlock(ctx))
	far.reset()
	refused(t, first.Unlock(ctx), client.ErrLeaseEnded)
	refused(t, errOf(first.Owner().Lock(ctx, order)), client.ErrLeaseEnded)
	if third := testenv.Must(a.Lock(ctx, order)); third.Context().Err() != nil {
		t.Fatal("the client did not go on under a new lease")
	}
}

func TestARequestWhoseReplyIsLostTakesEffectOnce(t *testing.T) {
	s, ctx, lossy := start(t), patient(t), new(network)
	o, observer := s.dial(lossy.option()).NewOwner(""), s.dial()
	loseReply := func(count uint32, request func()) {
		lossy.deaf.Store(true)
		var asking sync.WaitGroup
		asking.Go(request)
		awaitCount(t, observer, count)
		s.restart()
		lossy.reset()
		asking.Wait()
		if got := held(t, observer)[0].OwnerCount; got != count {
			t.Fatalf("the count is %d after the resend, want %d", got, count)
		}
	}
	var lock *client.Lock
	loseReply(1, func() { lock = testenv.Must(o.Lock(ctx, order)) })
	if token := held(t, observer)[0].Token; lock.Token() != token {
		t.Fatalf("the resend got token %d, and the grant had %d", lock.Token(), token)
	}
	loseReply(2, func() { testenv.Must(o.Lock(ctx, order)) })
	loseReply(1, func() { check(t, lock.Unlock(ctx)) })
}

func TestACancelThatCrossesTheGrantLeavesNoLock(t *testing.T) {
	s, lossy := start(t), new(network)
	c, observer := s.dial(lossy.option()), s.dial()
	ctx, cancel := context.WithCancel(patient(t))
	lossy.deaf.Store(true)
	result := make(chan error)
	go func() { result <- errOf(c.Lock(ctx, order)) }()
	awaitLocks(t, observer, 1)
	lossy.down.Store(true)
	if cancel(); !errors.Is(<-result, context.Canceled) {
		t.Fatal("the caller was not let go")
	}
	lossy.reset()
	awaitLocks(t, observer, 0)

	var racing sync.WaitGroup
	for caller := range 8 {
		racing.Go(func() {
			for range 300 {
				ctx, cancel := context.WithTimeout(context.Background(), rand.N(300*time.Microsecond))
				if lock, err := c.Lock(ctx, client.Exclusive("orders", fmt.Sprint(caller%3))); err == nil {
					_ = lock.Unlock(ctx) // it is sent even if ctx has ended
				}
				cancel()
			}
		})
	}
	racing.Wait()
	awaitStats(t, observer, func(s client.Stats) bool { return s.Locks+s.Waiters == 0 })
}

func TestCallsFailOnceThePatienceIsSpentAndWorkAgainLater(t *testing.T) {
	t.Parallel()
	s, ctx := start(t), patient(t)
	c := s.dial(client.WithPatience(2 * time.Second))
	lock := testenv.Must(c.Lock(ctx, order))
	check(t, s.Close())
	refused(t, errOf(c.Lock(ctx, client.Exclusive("stock"))), client.ErrUnavailable)
	refused(t, lock.Unlock(ctx), client.ErrUnavailable)
	s.restart()
	awaitLocks(t, s.dial(), 0)
	testenv.Must(c.TryLock(ctx, order))
}

func TestOnlyAnAdministratorRemovesALockAndItIsLogged(t *testing.T) {
	var log bytes.Buffer
	s, ctx := start(t, func(o *central.Options) { o.Logger = slog.New(slog.NewTextHandler(&log, nil)) }), patient(t)
	far := new(network)
	c, filter := s.dial(client.WithLabel("stuck"), far.option()), client.Filter{Key: order.Key}
	lock := testenv.Must(c.Lock(ctx, order))
	refused(t, errOf(c.Remove(ctx, filter)), client.ErrForbidden)
	far.down.Store(true)
	if removed := testenv.Must(s.admin().Remove(ctx, filter)); len(removed) != 1 {
		t.Fatalf("removed %v", removed)
	}
	check(t, s.Close())
	if text := log.String(); !strings.Contains(text, "removed by an administrator") || !strings.Contains(text, "stuck") {
		t.Fatalf("the log is %s", text)
	}
	s.restart()
	far.reset()
	ended(t, lock, client.ErrLost)
	refused(t, lock.Unlock(ctx), client.ErrNotHeld)
}

func TestRevokingAWorkersTokenFreesItsLocks(t *testing.T) {
	s, ctx := start(t), patient(t)
	token := credentials.WorkerToken(testenv.Must(credentials.Load(s.options.Dir)).Admin, credentials.NewWorkerName("admin", "shop"))
	admin, worker := s.admin(), s.dial(client.WithToken(token.Text()))
	lock := testenv.Must(worker.Lock(ctx, order))
	waiting := queue(ctx, t, admin, admin, order)
	refused(t, errOf(worker.Revoke(ctx, token.Name)), client.ErrForbidden)
	refused(t, errOf(admin.Revoke(ctx, "client")), client.ErrInvalid)
	if leases := testenv.Must(admin.Revoke(ctx, token.Name)); leases != 1 {
		t.Fatalf("%d leases ended", leases)
	}
	granted(t, waiting)
	<-lock.Context().Done()
	s.restart()
	if s.Authenticate(token.Text()) != nil {
		t.Fatal("a restart forgot the revocation")
	}
}

func TestLimitsAreNamed(t *testing.T) {
	s, ctx := start(t, func(o *central.Options) { o.Limits.Locks, o.Limits.LocksPerLease = 1200, 1024 }), patient(t)
	many := make([]client.Request, protocol.MaxRequestLocks+1)
	for i := range many {
		many[i] = client.Shared("orders", fmt.Sprint(i), strings.Repeat("x", 900))
	}
	greedy, other := s.dial(client.WithLabel("greedy")), s.dial()
	testenv.Must(greedy.Lock(ctx, many[1:]...))
	for limit, err := range map[string]error{
		"key_bytes":         errOf(other.Lock(ctx, client.Shared("n", strings.Repeat("x", 70000)))),
		"key_fields":        errOf(other.Lock(ctx, client.Shared("n", make([]string, 17)...))),
		"label_bytes":       errOf(other.NewOwner(strings.Repeat("x", 257)).Lock(ctx, order)),
		"locks_per_request": errOf(other.Lock(ctx, many...)),
		"locks_per_lease":   errOf(greedy.Lock(ctx, many[0])),
		"locks":             errOf(other.Lock(ctx, many[:200]...)),
	} {
		r, holders := refusal(t, err, client.ErrLimit), limit == "locks" || limit == "locks_per_lease"
		if text := r.Error(); r.Limit != limit || !strings.Contains(text, limit) || strings.Contains(text, `"greedy"`) != holders {
			t.Errorf("%s: %v", limit, r)
		}
	}
	if rows := held(t, other); len(rows) != protocol.MaxRequestLocks {
		t.Fatalf("%d locks are left", len(rows))
	}
}
