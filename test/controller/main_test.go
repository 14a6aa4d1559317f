// Package controller_test runs the weft command and its processes as an operator does.
package controller_test

import (
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

const subject = "test/controller/subject"

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // several tests mostly wait; the command line overrides it
	systemtest.Main(m)
}

// instance is a system that runs the subject.
type instance struct {
	*systemtest.System
	t *testing.T
}

func up(t *testing.T, config string) instance {
	t.Helper()
	return instance{systemtest.Up(t, systemtest.Options{App: subject, Config: config}), t}
}

// upPlain is for tests of what is said or shown, in which little happens at once.
func upPlain(t *testing.T, config string) instance {
	t.Helper()
	return instance{systemtest.Up(t, systemtest.Options{App: subject, Config: config, Plain: true}), t}
}

// launch starts a system in which one of the subject's files exists from the beginning.
func launch(t *testing.T, config, file string) instance {
	t.Helper()
	return instance{systemtest.Launch(t, systemtest.Options{App: subject, Config: config, Prefix: "touch " + file}), t}
}

var must, contains = testenv.Check, systemtest.Contains

func inOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		var found bool
		if _, text, found = strings.Cut(text, part); !found {
			t.Fatalf("%q is missing or out of order", part)
		}
	}
}

func (s instance) create(file string) {
	must(s.t, os.WriteFile(filepath.Join(s.Home, file), nil, 0o600))
}
func (s instance) remove(file string) { must(s.t, os.Remove(filepath.Join(s.Home, file))) }

// fetch posts, so that the client never retries.
func fetch(client *http.Client, url string) string { return systemtest.Post(client, url, nil).String() }

func (s instance) fetch(path string) string { return fetch(systemtest.Web, s.URL+path) }

func (s instance) expect(path, prefix string) {
	s.t.Helper()
	if got := s.fetch(path); !strings.HasPrefix(got, prefix) {
		s.t.Errorf("%s: got %q, want %q", path, got, prefix)
	}
}

func (s instance) number(path string) int {
	s.t.Helper()
	number, err := strconv.Atoi(strings.TrimPrefix(s.fetch(path), "200 "))
	must(s.t, err)
	return number
}

func (s instance) begin(path string) <-chan string {
	return systemtest.InBackground(func() string { return s.fetch(path) })
}

// hold begins a request that stays in its handler until release.
func (s instance) hold() <-chan string {
	s.create("hold-request")
	reply := s.begin("/hold?first")
	s.AwaitOutput("holding first")
	return reply
}

func (s instance) release(reply <-chan string) {
	s.t.Helper()
	s.remove("hold-request")
	if got := <-reply; got != "200 released" {
		s.t.Errorf("the open request got %q", got)
	}
}

// load sends requests until finish, which returns the replies that were not 200.
func (s instance) load(client *http.Client) (finish func() []string) {
	var (
		clients  sync.WaitGroup
		over     atomic.Bool
		served   atomic.Int64
		failures = make(chan string, 4)
	)
	for range cap(failures) {
		clients.Go(func() {
			for pace := time.Tick(5 * time.Millisecond); !over.Load(); served.Add(1) {
				<-pace
				if reply := fetch(client, s.URL+"/pid"); !strings.HasPrefix(reply, "200 ") {
					failures <- reply
					return
				}
			}
		})
	}
	s.t.Cleanup(func() { over.Store(true) })
	testenv.Eventually(s.t, "the load to begin", func() bool { return served.Load() > 20 })
	return func() (all []string) {
		over.Store(true)
		clients.Wait()
		for len(failures) > 0 {
			all = append(all, <-failures)
		}
		return all
	}
}

func (s instance) awaitState(role, state string) server.ProcessStatus {
	s.t.Helper()
	return s.Await(role, "to be "+state, func(row server.ProcessStatus) bool { return string(row.State) == state })
}

// awaitEnd waits for a process that has ended unplanned.
func (s instance) awaitEnd(role string) server.ProcessStatus {
	s.t.Helper()
	return s.Await(role, "to end", func(row server.ProcessStatus) bool { return row.LastExit != nil })
}

func (s instance) awaitCounter(role, name string, value int64) {
	s.t.Helper()
	s.Await(role, fmt.Sprint("to count ", value, " ", name), func(row server.ProcessStatus) bool { return row.Counters[name] == value })
}

func (s instance) pids() (pids []int) {
	for _, row := range s.Processes() {
		pids = append(pids, row.PID)
	}
	return pids
}

// expectNothingLeft checks at once that processes are gone and that the port is free.
func (s instance) expectNothingLeft(pids []int) {
	s.t.Helper()
	for _, pid := range pids {
		if systemtest.Alive(pid) {
			s.t.Errorf("process %d is still there", pid)
		}
	}
	// The last thread of a killed process may hold the port for a moment longer.
	testenv.Eventually(s.t, "the port to be free", func() bool {
		listener, err := net.Listen("tcp", s.Addr)
		return err == nil && listener.Close() == nil
	})
}

func (s instance) expectCleanExit() {
	s.t.Helper()
	if code := s.Wait(); code != 0 {
		s.t.Errorf("weft up exited with %d", code)
	}
}

func signal(t *testing.T, pid int, signal syscall.Signal) {
	t.Helper()
	if pid == 0 {
		t.Fatal("no process to signal")
	}
	must(t, syscall.Kill(pid, signal))
}

func awaitGone(t *testing.T, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		testenv.Eventually(t, fmt.Sprint("process ", pid, " to end"), func() bool { return !systemtest.Alive(pid) })
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}
