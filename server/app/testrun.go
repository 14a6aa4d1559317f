package app

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/server/internal/apphook"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/servicegraph"
)

// This file is the application's side of package apptest.

const freePort = "127.0.0.1:0"

var errOnlyApplication = errors.New("no other application runs under apptest, so register a stand-in in the test's setup")

// underTest is the application while a test runs it.
type underTest struct {
	apphook.Test
	undo    registry[func()]
	life    *life
	address string
	stop    context.CancelFunc
	stopped chan error
}

var testRun atomic.Pointer[underTest]

func init() { apphook.Launch = launchTest }

// untilTestEnds has a registration withdrawn at the end of the test that made it. Outside apptest it does nothing.
func untilTestEnds(withdraw func()) {
	if test := testRun.Load(); test != nil {
		test.undo.keep(withdraw)
	}
}

func launchTest(ctx context.Context, test apphook.Test) (_ apphook.Application, err error) {
	t := &underTest{Test: test}
	resetProcess()
	testRun.Store(t)
	defer func() {
		if t.stopped == nil { // also if Setup panics or ends the test
			t.cleanUp()
		}
	}()
	handler := test.Setup()
	if handler == nil {
		handler = http.NotFoundHandler()
	}
	serving.Store(true)
	if t.life, err = newLife(control.Assignment{App: "apptest"}, t.withFakes(services.all()), test.Problem); err != nil {
		return nil, err
	}
	socket, err := net.Listen("tcp", freePort)
	if err != nil {
		return nil, err
	}
	if err := t.life.startAlone(ctx); err != nil {
		socket.Close()
		return nil, err
	}
	t.life.Enter()
	running, stop := context.WithCancel(context.Background())
	t.address, t.stop, t.stopped = socket.Addr().String(), stop, make(chan error, 1)
	server := &http.Server{Handler: withQueues(WithLocks(handler)), ReadHeaderTimeout: time.Minute}
	go func() { t.stopped <- t.life.serveUntil(running, server, socket) }()
	return t, nil
}

// withFakes keeps the name of a service that is replaced, and whether it is core.
func (t *underTest) withFakes(declared []servicegraph.Service) []servicegraph.Service {
	for key := range t.Fakes {
		i := slices.IndexFunc(declared, func(s servicegraph.Service) bool { return s.Key == key })
		if i < 0 {
			i, declared = len(declared), append(declared, servicegraph.Service{Name: key.String()})
		}
		declared[i] = servicegraph.Service{
			Name: declared[i].Name, Key: key, Core: declared[i].Core, StartTimeout: defaultStartTimeout, StopTimeout: defaultStopTimeout,
			Start: func(context.Context) (servicegraph.Value, error) { return t.Fakes[key], nil },
		}
	}
	return declared
}

func (t *underTest) Addr(listener string) (string, error) {
	if listener == "" {
		return t.address, nil
	}
	var names []string
	for _, l := range listeners.all() {
		if names = append(names, l.name); l.name == listener {
			return l.Addr().String(), nil
		}
	}
	return "", errors.New(nearmatch.Unknown("listener", listener, names))
}

func (t *underTest) Obey(order servicegraph.Order) error { return t.life.services.Obey(order) }

func (t *underTest) Stop() error {
	defer t.cleanUp()
	t.stop()
	if err := <-t.stopped; !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("the application stopped by itself: %w", err)
	}
	return nil
}

func (t *underTest) cleanUp() {
	flushPublished()
	resetProcess()
	testRun.Store(nil)
	for _, withdraw := range slices.Backward(t.undo.all()) {
		withdraw()
	}
}

// resetProcess drops all that outlasts a life.
func resetProcess() {
	listeners.reset()
	for _, source := range dataSources.all() {
		source.forget()
	}
	destinations.Range(func(name, opened any) bool {
		opened.(*shared[*client.Destination]).drop(func(d *client.Destination) { d.Close() })
		destinations.Delete(name)
		return true
	})
	public.drop(func(pool *client.Pool) { pool.Close() })
	membership.Store(nil)
	published.Store(nil)
	connection.drop(func(c *client.Client) { c.Close() })
	current.Store(nil)
	serving.Store(false)
}
