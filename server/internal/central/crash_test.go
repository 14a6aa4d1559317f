package central_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/journal"
)

// load has callers contend for a few keys, and checks each grant against the one before it.
type load struct {
	tb      testing.TB
	allowed error // the one error that callers may get
	holders [3]atomic.Pointer[client.Lock]
	cycles  atomic.Int64
	stopped atomic.Bool
	running sync.WaitGroup
}

func (l *load) add(c *client.Client, callers int) {
	for caller := range callers {
		l.running.Go(func() {
			for turn := caller; !l.stopped.Load(); turn++ {
				if err := l.cycle(c, turn%len(l.holders)); err != nil && !errors.Is(err, l.allowed) {
					l.tb.Error(err)
					return
				}
			}
		})
	}
}

func (l *load) cycle(c *client.Client, key int) error {
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
	defer cancel()
	lock, err := c.Lock(ctx, client.Exclusive("contended", fmt.Sprint(key)))
	if err != nil {
		return err
	}
	if before := l.holders[key].Swap(lock); before != nil {
		if rival := before.Context().Err() == nil || before.Token() >= lock.Token(); rival && lock.Context().Err() == nil {
			return fmt.Errorf("token %d is held beside or below token %d", lock.Token(), before.Token())
		}
	}
	l.cycles.Add(1)
	return lock.Unlock(ctx)
}

func (l *load) advance(cycles int64) {
	goal := l.cycles.Load() + cycles
	testenv.Eventually(l.tb, "the callers to go on", func() bool { return l.cycles.Load() >= goal || l.stopped.Load() || l.tb.Failed() })
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.running.Wait()
}

func snapshots(dir string) []string {
	return testenv.Must(filepath.Glob(filepath.Join(dir, central.JournalName, "*.snapshot")))
}

func TestKillUnderLoadAndCompactionLosesNothing(t *testing.T) {
	t.Parallel()
	m, ctx, random := boot(t, central.Options{CompactAbove: 1}), patient(t), rand.New(rand.NewPCG(1, 1))
	l, keeper := &load{tb: t}, m.dial()
	defer l.stop()
	for range 3 {
		l.add(m.dial(), 4)
	}
	var kept []*client.Lock
	l.running.Go(func() {
		for ; !l.stopped.Load(); l.advance(10) {
			kept = append(kept, testenv.Must(keeper.Lock(ctx, client.ExclusiveOnce("kept", fmt.Sprint(len(kept))))))
		}
	})
	for round := range 8 {
		if before := fmt.Sprint(snapshots(m.options.Dir)); round%2 == 0 {
			testenv.Eventually(t, "a compaction", func() bool { return fmt.Sprint(snapshots(m.options.Dir)) != before })
		}
		l.advance(1 + random.Int64N(300))
		m.kill()
		m.start()
	}
	l.advance(100)
	l.stop()
	if rows := held(t, keeper); len(rows) != len(kept) {
		t.Fatalf("%d locks were acknowledged and %d are held", len(kept), len(rows))
	}
	for _, lock := range kept {
		check(t, lock.Unlock(ctx))
	}
}

func TestPowerCutsUnderLoadNeverMakeTwoHolders(t *testing.T) {
	t.Parallel()
	m, random := boot(t, central.Options{CompactAbove: 1}), rand.New(rand.NewPCG(2, 2))
	l, long := &load{tb: t, allowed: client.ErrLeaseEnded}, m.dial(client.WithTTL(time.Hour))
	defer l.stop()
	l.add(m.dial(client.WithTTL(500*time.Millisecond)), 4)
	l.add(m.dial(client.WithTTL(300*time.Millisecond)), 4)
	l.add(m.dial(client.WithTTL(time.Hour)), 2)
	const cuts = 5
	for cut := range cuts {
		l.advance(1 + random.Int64N(500))
		testenv.Must(long.Lock(patient(t), client.Exclusive("kept", fmt.Sprint(cut))))
		m.cutPower(random)
		m.start()
	}
	l.advance(100)
	if page := testenv.Must(long.List(patient(t), client.Filter{Key: client.Shared("kept").Key})); len(page.Rows) != cuts {
		t.Fatalf("%d of a long lease's %d locks are left", len(page.Rows), cuts)
	}
}

func TestAfterAPowerCutAHolderThatIsCutOffIsWaitedOut(t *testing.T) {
	t.Parallel()
	m, ctx, far := boot(t, central.Options{}), patient(t), new(network)
	a, b := m.dial(client.WithTTL(3*time.Second), far.option()), m.dial(client.WithTTL(time.Hour))
	update := a.NewOwner("")
	testenv.Must(update.Lock(ctx, client.Exclusive("handed over").In(client.ScopeTransaction)))
	heir := testenv.Must(update.HandOver(ctx, time.Hour))
	first := testenv.Must(a.Lock(ctx, client.Exclusive("orders")))
	far.down.Store(true)
	m.cutPower(rand.New(rand.NewPCG(0, 0)))
	m.start()
	m.AwaitOutput("went down with locks in use")

	second := testenv.Must(b.Lock(ctx, client.Exclusive("orders")))
	if first.Context().Err() == nil || second.Token() <= first.Token() {
		t.Fatalf("token %d was granted while the context of token %d says %v", second.Token(), first.Token(), first.Context().Err())
	}
	check(t, testenv.Must(b.Adopt(ctx, heir)).Unlock(ctx))
	far.reset()
	refused(t, first.Unlock(ctx), client.ErrLeaseEnded)
}

func TestARebootAfterACleanStopNeedsNoWait(t *testing.T) {
	s, ctx := start(t), patient(t)
	c := s.dial()
	lock := testenv.Must(c.Lock(ctx, client.Exclusive("orders")))
	s.options.Boot[0]++
	s.restart()
	check(t, lock.Unlock(ctx))
	testenv.Must(c.TryLock(ctx, client.Exclusive("orders")))
}

func TestAPausedServerEndsNoLiveLease(t *testing.T) {
	t.Parallel()
	const ttl = 4 * time.Second
	m, ctx := boot(t, central.Options{}), patient(t)
	a, b := m.dial(client.WithTTL(ttl)), m.dial(client.WithTTL(ttl))
	lock := testenv.Must(a.Lock(ctx, client.Exclusive("orders")))
	waiting := queue(ctx, t, a, b, client.Exclusive("orders"))
	m.Signal(syscall.SIGSTOP)
	ended(t, lock, client.ErrLapsed)
	time.Sleep(ttl / 2) // the length of the pause is what is tested
	m.Signal(syscall.SIGCONT)
	check(t, lock.Unlock(ctx))
	if next := granted(t, waiting); next.Context().Err() != nil || testenv.Must(a.Stats(ctx)).ExpiredLeases != 0 {
		t.Fatalf("the waiter's context says %v, and %+v", next.Context().Err(), testenv.Must(a.Stats(ctx)))
	}
}

// A limit on the size of files refuses new segments as a full disk does.
func TestAFullDiskIsReportedAndLosesNothing(t *testing.T) {
	t.Parallel()
	m, ctx := boot(t, central.Options{}), patient(t)
	c := m.dial()
	first, second := testenv.Must(c.Lock(ctx, client.Exclusive("kept", "1"))), testenv.Must(c.Lock(ctx, client.Exclusive("kept", "2")))
	testenv.Eventually(t, "a spare segment", func() bool {
		return len(testenv.Must(filepath.Glob(filepath.Join(m.options.Dir, central.JournalName, "*.tmp")))) > 0
	})
	allow := func(bytes uint64) {
		check(t, unix.Prlimit(m.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
	}
	allow(4096)
	large := client.Exclusive("filler", strings.Repeat("x", 1000))
	var err error
	for err == nil {
		var l *client.Lock
		if l, err = c.Lock(ctx, large); err == nil {
			check(t, l.Unlock(ctx))
		}
	}
	if r := refusal(t, err, client.ErrUnavailable); !strings.Contains(r.Message, "cannot extend the lock journal") {
		t.Fatalf("the refusal says %q", r.Message)
	}
	m.AwaitOutput("refused until the lock journal has room")
	check(t, first.Unlock(ctx))
	allow(unix.RLIM_INFINITY)
	testenv.Eventually(t, "grants to resume", func() bool { return errOf(c.Lock(ctx, large)) == nil })
	check(t, second.Unlock(ctx))
}

func TestADamagedJournalStopsTheStart(t *testing.T) {
	s := start(t)
	testenv.Must(s.dial().Lock(patient(t), client.Exclusive("orders")))
	check(t, s.Close())
	path := testenv.Must(filepath.Glob(filepath.Join(s.options.Dir, central.JournalName, "*.log")))[0]
	whole := testenv.Must(os.ReadFile(path))
	check(t, os.WriteFile(path, []byte(strings.Replace(string(whole), "orders", "orderz", 1)), 0o600))
	_, err := central.Open(s.options)
	if damage, ok := errors.AsType[*journal.DamageError](err); !ok || damage.Path != path {
		t.Fatalf("got %v", err)
	}
	check(t, os.WriteFile(path, whole, 0o600))
	if s.Server = testenv.Must(central.Open(s.options)); s.Stats().Locks != 1 {
		t.Fatal("the failed start changed the journal")
	}
}
