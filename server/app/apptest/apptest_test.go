//go:build linux

package apptest_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/app"
	"github.com/weft/weft/server/app/apptest"
)

var must = testenv.Check

type (
	greeter interface{ Greet() string }
	names   interface{ Name() string }
	text    string
)

func (t text) Greet() string { return string(t) }
func (t text) Name() string  { return string(t) }

// visits is declared for the process, as an application would.
var visits = app.Database("visits")

type events struct {
	mu   sync.Mutex
	list []string
}

func (e *events) add(event string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.list = append(e.list, event)
}

func (e *events) expect(t *testing.T, want ...string) {
	t.Helper()
	e.mu.Lock()
	defer e.mu.Unlock()
	if !slices.Equal(e.list, want) {
		t.Errorf("got %q, want %q", e.list, want)
	}
}

func (e *events) setup() http.Handler {
	app.Provide(app.Service[greeter]{
		Name: "greeter", Needs: []app.Dependency{app.Need[names]()},
		Start: func(ctx context.Context) (greeter, error) {
			e.add("start greeter")
			n, err := app.Find[names](ctx)
			if err != nil {
				return nil, err
			}
			return text("hello, " + n.Name()), nil
		},
		Stop: func(context.Context, greeter) error { e.add("stop greeter"); return nil },
	})
	app.Provide(app.Service[names]{
		Name:  "names",
		Start: func(context.Context) (names, error) { e.add("start names"); return text("world"), nil },
		Stop:  func(context.Context, names) error { e.add("stop names"); return nil },
	})
	app.OnRelease(func(ctx context.Context) error {
		e.add("step")
		_, err := visits.ExecContext(ctx, "CREATE TABLE visits (n INTEGER)") // it fails on another test's database
		return err
	})
	app.ReadyWhen("always", func(context.Context) error { e.add("ready"); return nil })
	app.OnDrain(func(context.Context) { e.add("drain") })
	app.Register("test.greet", func(context.Context, []byte) ([]byte, error) { return nil, nil })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g, err := app.Find[greeter](r.Context())
		if err == nil {
			_, err = app.TryLock(r.Context(), client.Exclusive("greeting"))
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprint(w, g.Greet())
	})
}

func expectPage(t *testing.T, url, want string) {
	t.Helper()
	reply, err := http.Get(url)
	must(t, err)
	defer reply.Body.Close()
	if got := strings.TrimSpace(string(testenv.Must(io.ReadAll(reply.Body)))); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEachTestHasALifeOfItsOwn(t *testing.T) {
	for i := range 3 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			var e events
			server := apptest.Start(t, e.setup)
			_, err := app.TryLock(t.Context(), client.Exclusive("left behind"))
			must(t, err)
			expectPage(t, server.URL, "hello, world")
			expectPage(t, server.URL, "hello, world")
			server.Stop()
			e.expect(t, "step", "start names", "start greeter", "ready", "drain", "stop greeter", "stop names")
		})
	}
}

func TestFakesAndStoppedServices(t *testing.T) {
	var e events
	server := apptest.Start(t, e.setup, apptest.Fake[names](text("fake")), apptest.Fake[fmt.Stringer](net.IPv4zero))
	expectPage(t, server.URL, "hello, fake")
	if found, err := app.Find[fmt.Stringer](t.Context()); err != nil || found.String() != "0.0.0.0" {
		t.Errorf("a fake of what nothing provides: %v, %v", found, err)
	}
	must(t, server.StopService("names"))
	expectPage(t, server.URL, "the service is not available: greeter is waiting: it needs names")
	if _, err := app.Find[names](t.Context()); !errors.Is(err, app.ErrServiceUnavailable) {
		t.Errorf("a stopped service: %v", err)
	}
	must(t, server.StartService("names"))
	expectPage(t, server.URL, "hello, fake")
	e.expect(t, "step", "start greeter", "ready", "stop greeter", "start greeter")
}

func TestServicesOutlastTheLastRequest(t *testing.T) {
	var e events
	began, draining, answered := make(chan struct{}), make(chan struct{}), make(chan struct{})
	server := apptest.Start(t, func() http.Handler {
		handler := e.setup()
		app.OnDrain(func(context.Context) { close(draining) })
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			close(began)
			<-draining
			handler.ServeHTTP(w, r)
		})
	})
	go func() {
		<-began
		server.Stop()
		close(answered)
	}()
	expectPage(t, server.URL, "hello, world")
	<-answered
}

func TestListenerGetsAFreePortAndWaitsForReadiness(t *testing.T) {
	var e events
	var early net.Conn
	server := apptest.Start(t, func() http.Handler {
		l, err := app.Listen("echo", "127.0.0.1:1")
		must(t, err)
		if _, err := app.Listen("echo", ":0"); err == nil || !strings.Contains(err.Error(), "open already") {
			t.Errorf("the same name again: %v", err)
		}
		early = testenv.Must(net.Dial("tcp", l.Addr().String()))
		attempts := 0
		app.ReadyWhen("the third attempt", func(context.Context) error {
			if attempts++; attempts < 3 {
				panic("not yet")
			}
			e.add("ready")
			return nil
		})
		go func() {
			for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
				e.add("accepted")
				fmt.Fprintln(conn, "hi")
				conn.Close()
			}
		}()
		return nil
	})
	defer early.Close()
	if line, _ := bufio.NewReader(early).ReadString('\n'); line != "hi\n" || server.Addr("echo") != early.RemoteAddr().String() {
		t.Errorf("got %q from %v", line, early.RemoteAddr())
	}
	e.expect(t, "ready", "accepted")
}

// doomed is a test that is expected to fail.
type doomed struct {
	*testing.T
	complaint string
}

func (d *doomed) Errorf(format string, args ...any) { d.complaint = fmt.Sprintf(format, args...) }

func (d *doomed) Fatalf(format string, args ...any) {
	d.Errorf(format, args...)
	runtime.Goexit()
}

func TestFailuresFailTheTest(t *testing.T) {
	broken := errors.New("broken")
	start := func(service app.Service[names]) func(testing.TB) {
		return func(tb testing.TB) {
			apptest.Start(tb, func() http.Handler { app.Provide(service); return nil })
		}
	}
	fine := func(context.Context) (names, error) { return text(""), nil }
	for want, test := range map[string]func(testing.TB){
		"the service a did not start: broken": start(app.Service[names]{Name: "a", Core: true, Start: func(context.Context) (names, error) { return nil, broken }}),
		"a cycle: a -> a":                     start(app.Service[names]{Name: "a", Needs: []app.Dependency{app.Need[names]()}, Start: fine}),
		"needs apptest_test.greeter, which":   start(app.Service[names]{Name: "a", Needs: []app.Dependency{app.Need[greeter]()}, Start: fine}),
		"step 1 of 1 failed: broken": func(tb testing.TB) {
			apptest.Start(tb, func() http.Handler { app.OnRelease(func(context.Context) error { return broken }); return nil })
		},
		"the data source visits: the program does not import its driver": func(tb testing.TB) {
			apptest.Start(tb, nothing, apptest.DataSource("visits", "oracle", "x"))
		},
		"one application at a time": func(tb testing.TB) {
			apptest.Start(tb, nothing)
			apptest.Start(tb, nothing)
		},
		"the core service a failed: broken": func(tb testing.TB) {
			fail, drained := make(chan struct{}), make(chan struct{})
			server := apptest.Start(tb, func() http.Handler {
				app.Provide(app.Service[names]{Name: "a", Core: true, Start: fine, Run: func(context.Context, names) error { <-fail; return broken }})
				app.OnDrain(func(context.Context) { close(drained) })
				return nil
			})
			close(fail)
			<-drained
			server.Stop()
		},
	} {
		t.Run(want, func(t *testing.T) {
			d := &doomed{T: t}
			var testing sync.WaitGroup
			testing.Go(func() { test(d) })
			if testing.Wait(); !strings.Contains(d.complaint, want) {
				t.Errorf("got %q", d.complaint)
			}
		})
	}
}

func nothing() http.Handler { return nil }

func TestCallJSON(t *testing.T) {
	type sum struct{ Total int }
	apptest.Start(t, func() http.Handler {
		app.Register("test.sum", client.JSON(func(_ context.Context, terms [2]int) (sum, error) { return sum{terms[0] + terms[1]}, nil }))
		return nil
	})
	if got, err := app.CallJSON[sum](t.Context(), "test.sum", []int{40, 2}); err != nil || got.Total != 42 {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := app.CallJSON[sum](t.Context(), "test.sum", "words"); !errors.Is(err, client.ErrCallBadInput) {
		t.Errorf("input of another type: %v", err)
	}
	if _, err := app.CallJSON[string](t.Context(), "test.sum", []int{1, 1}); !errors.Is(err, client.ErrMayHaveRun) {
		t.Errorf("output of another type: %v", err)
	}
	if _, err := app.CallJSON[sum](t.Context(), "test.sun", 0); !errors.Is(err, client.ErrCallUnknown) || !strings.Contains(err.Error(), "test.sum") {
		t.Errorf("an unknown function: %v", err)
	}
}

func TestSend(t *testing.T) {
	apptest.Start(t, nothing)
	ctx := t.Context()
	if receivers, err := app.Send(ctx, client.ToTopic("news"), []byte("unheard")); err != nil || receivers != 0 {
		t.Errorf("without subscribers: %d, %v", receivers, err)
	}
	news, err := app.Subscribe(ctx, "news")
	must(t, err)
	inbox, name, err := app.Inbox(ctx)
	must(t, err)
	for subscription, to := range map[*client.Subscription]client.Address{news: client.ToTopic("news"), inbox: client.ToMember(name)} {
		if receivers, err := app.Send(ctx, to, []byte("heard")); err != nil || receivers != 1 {
			t.Errorf("to %v: %d, %v", to, receivers, err)
		}
		if message, err := subscription.Next(ctx); err != nil || string(message.Data) != "heard" {
			t.Errorf("to %v: %q, %v", to, message.Data, err)
		}
	}
}

func TestOwnerClose(t *testing.T) {
	a, b := client.Exclusive("a"), client.Shared("b").In(client.ScopeTransaction)
	server := apptest.Start(t, func() http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx := r.Context()
			owner := testenv.Must(app.NewOwner(ctx, "editor"))
			held := testenv.Must(owner.Lock(ctx, a, b))
			_, before := app.TryLock(ctx, a)
			closed := owner.Close(ctx)
			_, after := app.TryLock(ctx, a, client.Exclusive("b"))
			_, again := owner.TryLock(ctx, client.Exclusive("c"))
			fmt.Fprint(w, errors.Is(before, client.ErrConflict), closed, held.Context().Err() != nil, after, errors.Is(again, client.ErrOwnerEnded), owner.Close(ctx))
		})
	})
	expectPage(t, server.URL, "true <nil> true <nil> true <nil>")
}
