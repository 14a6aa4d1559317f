package sessionhost

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/statedir"
)

var must = testenv.Check

// system is real central services, for hosts in this process.
type system struct {
	*central.Server
	t       *testing.T
	options central.Options
}

func start(t *testing.T, options central.Options) *system {
	options.Dir, options.Logger = t.TempDir(), slog.New(slog.DiscardHandler)
	s := &system{testenv.Must(central.Open(options)), t, options}
	t.Cleanup(func() { s.Close() })
	return s
}

func (s *system) restart() {
	must(s.t, s.Close())
	s.Server = testenv.Must(central.Open(s.options))
}

func (s *system) token(file string) string {
	return testenv.Must(client.TokenFile(filepath.Join(s.options.Dir, file))()).Text()
}

type worker struct {
	Site
	client *client.Client
	latest atomic.Pointer[net.Conn]
	// passes, if it is set before the first visit, decides whether a request is sent.
	passes func(*protocol.SessionRequest) bool
}

type filteredLink struct {
	Link
	worker *worker
}

func (l filteredLink) Send(frame interface{ Append([]byte) []byte }) {
	if l.worker.passes == nil || l.worker.passes(frame.(*protocol.SessionRequest)) {
		l.Link.Send(frame)
	}
}

// worker has the token of one of an application. It asks for the sessions of "shop" whichever that is.
func (s *system) worker(app string) *worker {
	admin := testenv.Must(protocol.ParseToken(s.token(credentials.AdminFile)))
	return s.workerWith(credentials.WorkerToken(admin, credentials.NewWorkerName(admin.Name, app)).Text())
}

func (s *system) workerWith(token string) *worker {
	w := new(worker)
	w.client = testenv.Must(client.Dial(s.t.Context(), "unix:"+filepath.Join(s.options.Dir, central.SocketName), client.WithToken(token),
		client.WithDialer(func(ctx context.Context, address string) (net.Conn, error) {
			conn, err := statedir.DialAddress(ctx, address)
			if err == nil {
				w.latest.Store(&conn)
			}
			return conn, err
		})))
	s.t.Cleanup(func() { w.client.Close() })
	w.Policy = Policy{Idle: time.Hour, Lifetime: time.Hour, MaxBytes: 1000}
	w.Host = New(20*entryWeight, func() {
		go w.client.HostSessions(context.Background(), "shop", func(link *client.ServiceLink) error { return w.Host.Serve(filteredLink{link, w}) }, w.Host.Failed)
	})
	return w
}

func (w *worker) visit(cookie string) *Visit {
	v := new(Visit)
	v.Begin(&w.Site, cookie)
	return v
}

func (w *worker) begin(t *testing.T, value string) (cookie string) {
	t.Helper()
	v := w.visit("")
	must(t, v.Set(t.Context(), "n", value))
	return v.Reply().ID
}

func (w *worker) expect(t *testing.T, cookie, want string) {
	t.Helper()
	if got, err := w.visit(cookie).Get(t.Context(), "n"); got != want || err != nil {
		t.Errorf("the value is %q, %v; want %q", got, err, want)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v; want %v", err, want)
	}
}

func TestNothingIsLostOrStaleWhileConnectionsBreak(t *testing.T) {
	pgtest.Both(t, func(t *testing.T, url string) {
		s := start(t, central.Options{Database: url})
		workers := []*worker{s.worker("shop"), s.worker("shop"), s.worker("shop")}
		cookie := workers[0].begin(t, "0")
		var acknowledged, failed atomic.Int64
		var running sync.WaitGroup
		for i := range 6 {
			running.Go(func() {
				for turn := range 40 {
					w := workers[(i+turn)%len(workers)]
					if turn%10 == 9 {
						time.AfterFunc(time.Duration(i)*200*time.Microsecond, func() { (*w.latest.Load()).Close() })
					}
					err := w.visit(cookie).Update(t.Context(), "n", func(n string) (string, error) { return strconv.Itoa(testenv.Must(strconv.Atoi(n)) + 1), nil })
					if err != nil {
						is(t, err, errOvertaken)
						failed.Add(1)
						continue
					}
					least := acknowledged.Add(1)
					read, err := workers[turn%len(workers)].visit(cookie).Get(t.Context(), "n")
					if n, _ := strconv.ParseInt(read, 10, 64); err != nil || n < least {
						t.Errorf("read %q, %v after %d updates", read, err, least)
					}
				}
			})
		}
		testenv.Eventually(t, "some updates", func() bool { return acknowledged.Load() > 50 })
		s.restart()
		running.Wait()
		total := testenv.Must(strconv.ParseInt(testenv.Must(workers[1].visit(cookie).Get(t.Context(), "n")), 10, 64))
		if total < acknowledged.Load() || total > acknowledged.Load()+failed.Load() {
			t.Errorf("the total is %d, after %d acknowledged and %d failed updates", total, acknowledged.Load(), failed.Load())
		}
	})
}

func TestParallelRequests(t *testing.T) {
	s, ctx := start(t, central.Options{}), t.Context()
	a, b := s.worker("shop"), s.worker("shop")
	cookie := a.begin(t, "1")

	slow := a.visit(cookie)
	must(t, slow.Update(ctx, "n", func(string) (string, error) {
		a.expect(t, cookie, "1") // a reader does not wait for a writer
		return "2", nil
	}))
	must(t, b.visit(cookie).Set(ctx, "n", "3"))
	is(t, slow.Set(ctx, "n", "4"), ErrConflict)
	is(t, slow.Set(ctx, "big", strings.Repeat("x", 1000)), ErrTooLarge)

	login := b.visit(cookie)
	must(t, login.Login(ctx, "alice"))
	renewed := login.Reply().ID
	a.expect(t, cookie, "")
	a.expect(t, renewed, "3")
	is(t, slow.Set(ctx, "other", "1"), ErrEnded)
	is(t, a.visit(cookie).Set(ctx, "other", "1"), ErrEnded)
	is(t, a.visit(cookie).Logout(ctx), ErrEnded)
	is(t, a.visit(cookie).Login(ctx, "alice"), ErrEnded)
	is(t, a.visit(cookie).Ensure(ctx), ErrEnded)
	is(t, slow.Unlock(ctx, client.Exclusive("orders", "1")), ErrEnded)
	is(t, login.Login(ctx, "alice"), ErrReplyBegun)
	must(t, login.Set(ctx, "n", "5")) // as a stream would

	other := a.visit(renewed)
	must(t, other.Login(ctx, "bob"))
	b.expect(t, other.Reply().ID, "")
	b.expect(t, renewed, "")
	is(t, login.Set(ctx, "other", "1"), ErrEnded)
}

func TestTokensReachOnlyTheirOwnSessions(t *testing.T) {
	s := start(t, central.Options{})
	cookie := s.worker("shop").begin(t, "1")
	stranger := s.worker("blog")
	stranger.expect(t, cookie, "")
	must(t, stranger.visit(cookie).Logout(t.Context()))
	for _, err := range stranger.client.Sessions(t.Context(), client.SessionFilter{}) {
		is(t, err, client.ErrCallForbidden)
	}
	_, err := s.workerWith(s.token(credentials.ClientFile)).visit(cookie).Get(t.Context(), "n")
	is(t, err, client.ErrForbidden)
	s.workerWith(s.token(credentials.AdminFile)).expect(t, cookie, "1")
}

func TestSessionsAreBounded(t *testing.T) {
	const most = 50
	s := start(t, central.Options{MaxSessions: most})
	w := s.worker("shop")
	var cookies []string
	for i := range most {
		cookies = append(cookies, w.begin(t, strconv.Itoa(i)))
	}
	s.restart()
	refused := w.visit("")
	if err := refused.Set(t.Context(), "n", "1"); !errors.Is(err, client.ErrLimit) || refused.Reply().Failure == nil {
		t.Errorf("one session too many: %v", err)
	}
	s.worker("blog").begin(t, "1")
	for i, cookie := range cookies {
		w.expect(t, cookie, strconv.Itoa(i))
	}
	if held := s.Stats().Locks; held > 21 {
		t.Errorf("%d sessions are held", held)
	}
	must(t, w.visit(cookies[0]).Logout(t.Context()))
	w.begin(t, "1")
	if w.Host.Leave(); s.Stats().Locks != 1 {
		t.Errorf("%d sessions are held after leaving, with the blog's", s.Stats().Locks)
	}
}

func TestLocksLastAsLongAsTheirSession(t *testing.T) {
	pgtest.Both(t, func(t *testing.T, url string) {
		s, ctx := start(t, central.Options{Database: url}), t.Context()
		a, b := s.worker("shop"), s.worker("shop")
		lock := func(w *worker, cookie string) (string, uint64, error) {
			v := w.visit(cookie)
			token, err := v.Lock(ctx, order, "editor")
			return cmp.Or(v.Reply().ID, cookie), token, err
		}
		alice, token, err := lock(a, "")
		must(t, err)
		login := b.visit(alice)
		must(t, login.Login(ctx, "alice"))
		alice = login.Reply().ID
		must(t, a.client.Close())
		s.restart()
		if _, again, err := lock(b, alice); again != token || err != nil {
			t.Errorf("the token was %d, and is %d, %v", token, again, err)
		}
		bob := b.begin(t, "1")
		_, _, err = lock(b, bob)
		if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.Holder == nil || refusal.Holder.Label != "editor" {
			t.Fatalf("a second editor got %v", err)
		}
		free := func() bool { _, _, err := lock(b, bob); return err == nil }
		must(t, b.visit(alice).Unlock(ctx, order))
		if !free() {
			t.Error("one unlock has not freed the lock")
		}
		must(t, b.visit(bob).Logout(ctx))

		brief := s.worker("shop")
		brief.Idle = time.Second
		expiring, _, err := lock(brief, "")
		must(t, err)
		bob = b.begin(t, "1")
		testenv.Eventually(t, "expiry to free the lock", free)
		if user, _ := b.Host.Read(ctx, parseID(expiring).key); user != nil {
			t.Error("the lock has ended before its session")
		}
	})
}

func TestWritesFailWhileTheDatabaseIsAway(t *testing.T) {
	postgres := pgtest.Private(t)
	w := start(t, central.Options{Database: postgres.URL(t)}).worker("shop")
	cookie := w.begin(t, "1")
	postgres.Stop(t)
	is(t, w.visit(cookie).Set(t.Context(), "n", "2"), ErrUnavailable)
	w.expect(t, cookie, "1")
	postgres.Start(t)
	testenv.Eventually(t, "a write to succeed", func() bool { return w.visit(cookie).Set(t.Context(), "n", "3") == nil })
	w.expect(t, cookie, "3")
}
