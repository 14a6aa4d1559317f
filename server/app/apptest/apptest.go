// Package apptest runs an application in a test's own process: its one-time steps, data sources, services,
// queues, daemons and handler, against real central services that last as long as the test.
//
//	func TestOrder(t *testing.T) {
//		shop := apptest.Start(t, routes, apptest.Fake[Payments](acceptAll{}))
//		reply, err := http.Post(shop.URL+"/orders", "application/json", order)
//		...
//	}
//
// Central services need Linux. Elsewhere, a test uses those at $WEFT_CENTRAL, if that is set.
package apptest

import (
	"context"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	_ "modernc.org/sqlite" // for data sources that the test does not name

	_ "github.com/weft/weft/server/app" // which sets apphook.Launch
	"github.com/weft/weft/server/internal/apphook"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/servicegraph"
)

const (
	startTimeout  = time.Minute
	sqliteOptions = "_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)&_pragma=foreign_keys(on)"
)

// Option changes what Start runs.
type Option func(*settings)

type settings struct {
	fakes       map[servicegraph.Key]servicegraph.Value
	dataSources map[string]control.DataSource
}

// Fake makes value the service that provides T, in place of the application's, whose functions are not called.
func Fake[T any](value T) Option {
	return func(s *settings) { s.fakes[servicegraph.KeyOf[T]()] = value }
}

// DataSource gives a data source its database. Without it, that is an empty SQLite database.
func DataSource(name, driver, dsn string) Option {
	return func(s *settings) { s.dataSources[name] = control.DataSource{Driver: driver, DSN: dsn} }
}

// Server is an application that serves. The test reaches it over its ports, and through package app.
type Server struct {
	URL string // "http://127.0.0.1:PORT"

	tb          testing.TB
	application apphook.Application
	stop        func()
}

// Start returns when the application is ready, and stops it at the end of the test.
//
// setup does what main does before it serves, and returns the handler or nil. What it registers is withdrawn
// at the end of the test; what was registered before, as by init, is part of every test. Since registrations
// belong to the process, parallel tests take turns.
func Start(tb testing.TB, setup func() http.Handler, options ...Option) *Server {
	tb.Helper()
	s := settings{fakes: map[servicegraph.Key]servicegraph.Value{}, dataSources: map[string]control.DataSource{}}
	for _, option := range options {
		option(&s)
	}
	dir := tb.TempDir() // first, so that it is removed last
	endTurn := takeTurn(tb)
	log := &testLog{tb: tb}
	tb.Cleanup(log.close)
	ctx, cancel := context.WithTimeout(tb.Context(), startTimeout)
	defer cancel()
	application, err := apphook.Launch(ctx, apphook.Test{
		Setup: setup, Fakes: s.fakes, Dial: startCentral(tb, log), Problem: func(err error) { log.print(err.Error()) },
		DataSource: func(name string) control.DataSource {
			if source, given := s.dataSources[name]; given {
				return source
			}
			dsn := url.URL{Scheme: "file", Path: filepath.Join(dir, name+".db"), RawQuery: sqliteOptions}
			return control.DataSource{Driver: "sqlite", DSN: dsn.String()}
		},
	})
	if err != nil {
		tb.Fatalf("apptest: the application did not start: %v", err)
	}
	server := &Server{tb: tb, application: application, stop: sync.OnceFunc(func() {
		defer endTurn()
		if err := application.Stop(); err != nil {
			tb.Errorf("apptest: %v", err)
		}
	})}
	tb.Cleanup(server.stop)
	server.URL = "http://" + server.Addr("")
	return server
}

// Addr returns "host:port" of the app.Listen with that name, which has been given a free port.
func (s *Server) Addr(listener string) string {
	s.tb.Helper()
	address, err := s.application.Addr(listener)
	if err != nil {
		s.tb.Fatalf("apptest: %v", err)
	}
	return address
}

// StopService does what "weft service stop" does.
func (s *Server) StopService(name string) error {
	return s.application.Obey(servicegraph.Order{Service: name, Stop: true})
}

// StartService does what "weft service start" does.
func (s *Server) StartService(name string) error {
	return s.application.Obey(servicegraph.Order{Service: name})
}

// Stop drains and stops the application before the test ends. It fails the test if a core service has failed.
func (s *Server) Stop() { s.stop() }

var (
	turn   sync.Mutex
	inTurn atomic.Pointer[string] // the name of the test that has it
)

func takeTurn(tb testing.TB) (end func()) {
	tb.Helper()
	if name := inTurn.Load(); name != nil && strings.HasPrefix(tb.Name()+"/", *name+"/") {
		tb.Fatalf("apptest: a process runs one application at a time, and %s has not stopped its own", *name)
	}
	turn.Lock()
	inTurn.Store(new(tb.Name()))
	end = sync.OnceFunc(func() {
		inTurn.Store(nil)
		turn.Unlock()
	})
	tb.Cleanup(end)
	return end
}

// testLog drops what comes after the test, at which package testing would panic.
type testLog struct {
	mu sync.Mutex
	tb testing.TB
}

func (l *testLog) print(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tb != nil {
		l.tb.Log("weft:", line)
	}
}

func (l *testLog) Write(line []byte) (int, error) {
	l.print(strings.TrimSpace(string(line)))
	return len(line), nil
}

func (l *testLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tb = nil
}
