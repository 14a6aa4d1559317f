// Package locks_test uses locks through real processes: applications, commands and the HTTP API.
package locks_test

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

const locker = "test/locks/locker"

func TestMain(m *testing.M) {
	// Children inherit an ignored signal, as under nohup, but not a handled one.
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	_ = flag.Set("test.parallel", "4") // several tests mostly wait; the command line overrides it
	systemtest.Main(m)
}

// system is a running system and a client of its central services.
type system struct {
	*systemtest.System
	t *testing.T
	c *client.Client
}

func start(t *testing.T, options systemtest.Options) system {
	t.Helper()
	t.Parallel()
	s := system{System: systemtest.Up(t, options), t: t}
	var err error
	s.c, err = client.Dial(t.Context(), s.Central, client.WithToken(s.Token("client")), client.WithLabel("the test"))
	must(t, err)
	t.Cleanup(func() { s.c.Close() })
	return s
}

func central(t *testing.T) system { return start(t, systemtest.Options{}) }

// plainCentral is for tests of what commands say, and of other languages' clients.
func plainCentral(t *testing.T) system { return start(t, systemtest.Options{Plain: true}) }

var must, contains = testenv.Check, systemtest.Contains

func number(t *testing.T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(strings.TrimSpace(text))
	must(t, err)
	return n
}

func (s system) write(name, content string) {
	testenv.WriteProgram(s.t, filepath.Join(s.Home, name), []byte(content))
}

func (s system) remove(name string) { must(s.t, os.Remove(filepath.Join(s.Home, name))) }

func (s system) lock(request client.Request) *client.Lock {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), testenv.Patience)
	defer cancel()
	l, err := s.c.Lock(ctx, request)
	must(s.t, err)
	return l
}

func (s system) rows() (rows []client.Row) {
	s.t.Helper()
	for row, err := range s.c.Locks(s.t.Context(), client.Filter{}) {
		must(s.t, err)
		rows = append(rows, row)
	}
	return rows
}

// held gives the held locks as sorted text.
func (s system) held() string {
	s.t.Helper()
	var locks []string
	for _, row := range s.rows() {
		locks = append(locks, fmt.Sprint(row.Mode, " ", row.Key))
	}
	slices.Sort(locks)
	return strings.Join(locks, ", ")
}

func (s system) expectHeld(want string) {
	s.t.Helper()
	if got := s.held(); got != want {
		s.t.Errorf("held: %s; want %s", got, want)
	}
}

func (s system) awaitHeld(want string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the held locks to be "+want, func() bool { return s.held() == want })
}

func (s system) stats() client.Stats {
	s.t.Helper()
	stats, err := s.c.Stats(s.t.Context())
	must(s.t, err)
	return stats
}

func (s system) awaitWaiters(count uint64) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprint(count, " waiters"), func() bool { return s.stats().Waiters == count })
}

// expectNoExpiry shows that locks were freed by someone's doing, not by time.
func (s system) expectNoExpiry() {
	s.t.Helper()
	if expired := s.stats().ExpiredLeases; expired != 0 {
		s.t.Errorf("%d leases ran out", expired)
	}
}

func (s system) signal(pid int, signal syscall.Signal) {
	s.t.Helper()
	if pid == 0 {
		s.t.Fatal("no process to signal")
	}
	must(s.t, syscall.Kill(pid, signal))
}

// outage keeps central services from starting, as a lost disk would, until the function is called.
func (s system) outage() (end func()) {
	s.t.Helper()
	claim := filepath.Join(s.Dir, "central.lock")
	must(s.t, os.Remove(claim))
	must(s.t, os.Mkdir(claim, 0o700))
	s.signal(s.Running("central"), syscall.SIGKILL)
	s.AwaitOutput(`msg=ended process=central reason="cannot use the state directory`)
	return func() { must(s.t, os.Remove(claim)) }
}

func expectOneLine(t *testing.T, p *systemtest.Process, parts ...string) {
	t.Helper()
	p.Exits(1, parts...)
	if output := p.Output(); strings.Count(output, "\n") != 1 || !strings.HasPrefix(output, "weft: ") {
		t.Errorf("not one line: %q", output)
	}
}

func expectGone(t *testing.T, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		if systemtest.Alive(pid) {
			t.Errorf("process %d is still there", pid)
		}
	}
}

// send returns "STATUS BODY", or the error.
func send(ctx context.Context, web *http.Client, method, url string, header http.Header) string {
	request := testenv.Must(http.NewRequestWithContext(ctx, method, url, nil))
	request.Header = header
	return systemtest.Fetch(web, request).String()
}

func (s system) post(path string) string {
	return send(s.t.Context(), systemtest.Web, http.MethodPost, s.URL+path, nil)
}
