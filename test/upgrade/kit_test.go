// Package upgrade_test replaces the binary and the configuration under running systems.
package upgrade_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

func TestMain(m *testing.M) { systemtest.MainPlain(m) }

var (
	check    = testenv.Check
	contains = systemtest.Contains
)

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

// site is a "weft up" that was started from a file of its own.
type site struct {
	*systemtest.System
	t         *testing.T
	installed string
	config    string // as at the start
}

// startingFrom is the Prefix with which a system runs another weft binary.
func startingFrom(weft string) string { return fmt.Sprintf(`shift && set -- '%s' "$@"`, weft) }

func up(t *testing.T, options systemtest.Options) site {
	t.Helper()
	s := site{t: t, installed: filepath.Join(t.TempDir(), "weft")}
	s.install(realWeft(t))
	options.Prefix = startingFrom(s.installed)
	s.System = systemtest.Up(t, options)
	s.config = string(testenv.Must(os.ReadFile(filepath.Join(s.Home, "weft.toml"))))
	return s
}

func realWeft(t *testing.T) []byte { return testenv.Must(os.ReadFile(systemtest.Build(t, "cmd/weft"))) }

// install replaces the binary as dpkg does.
func (s site) install(content []byte) os.FileInfo {
	testenv.WriteProgram(s.t, s.installed+".new", content)
	check(s.t, os.Rename(s.installed+".new", s.installed))
	return testenv.Must(os.Stat(s.installed))
}

// installRelease installs a weft that has its answer to a reload edited by sed, and runs a command before it becomes an ICM.
func (s site) installRelease(edit, beforeICM string) {
	s.install(fmt.Appendf(nil, "#!/bin/sh\nif [ $1 = icm ]; then %s; exec '%s' icm; fi\n'%[2]s' $1 | sed '%s'\n", beforeICM, systemtest.Build(s.t, "cmd/weft"), edit))
}

// configure puts lines before what the file had at the start.
func (s site) configure(lines ...string) {
	check(s.t, os.WriteFile(filepath.Join(s.Home, "weft.toml"), []byte(strings.Join(append(lines, s.config), "\n")), 0o600))
}

// reload spares the test the start of a command.
func (s site) reload() (server.Reloaded, error) {
	return server.Instance{Dir: s.Dir}.Reload(s.t.Context(), server.ReloadOrder{})
}

func (s site) mustReload() int {
	s.t.Helper()
	done, err := s.reload()
	check(s.t, err)
	return done.PID
}

func (s site) icms() []server.ProcessStatus {
	return slices.DeleteFunc(s.Processes(), func(row server.ProcessStatus) bool { return row.Role != "icm" })
}

func (s site) awaitExit(pid int) {
	s.t.Helper()
	testenv.Eventually(s.t, "an old ICM to exit", func() bool {
		return !slices.ContainsFunc(s.icms(), func(row server.ProcessStatus) bool { return row.PID == pid })
	})
}

func (s site) expectBinary(pid int, want os.FileInfo) {
	s.t.Helper()
	if !os.SameFile(testenv.Must(os.Stat(fmt.Sprintf("/proc/%d/exe", pid))), want) {
		s.t.Errorf("process %d runs another binary", pid)
	}
}

// stream returns the body of a reply that ends when a gate is opened.
func (s site) stream(gate string) io.Reader {
	response := testenv.Must((&http.Client{Transport: systemtest.Web.Transport}).Get(s.URL + "/stream?" + gate)) //nolint:bodyclose // below
	s.t.Cleanup(func() { response.Body.Close() })
	return response.Body
}

func (s site) open(gate string) {
	equal(s.t, systemtest.Get(s.URL+"/open?"+gate).Status, http.StatusOK)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	check(t, json.Unmarshal([]byte(text), &value))
	return value
}

// behindHAProxy returns the URL of a proxy that shares its connections to a server and never tries twice.
func behindHAProxy(t *testing.T, address string) string {
	listener := testenv.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	socket := testenv.Must(listener.(*net.TCPListener).File())
	defer socket.Close()
	config := filepath.Join(t.TempDir(), "haproxy.cfg")
	check(t, os.WriteFile(config, []byte(`global
    maxconn 100
listen weft
    mode http
    bind fd@3
    timeout connect 5m
    timeout client 5m
    timeout server 5m
    retries 0
    http-reuse always
    server one `+address+"\n"), 0o600))
	cmd := exec.Command(testenv.Program(t, "haproxy"), "-db", "-f", config)
	cmd.ExtraFiles = []*os.File{socket}
	systemtest.Start(t, cmd)
	return "http://" + listener.Addr().String()
}

// load repeats steps side by side, and fails the test at the first error of each.
type load struct {
	t       *testing.T
	done    []atomic.Int64
	stopped atomic.Bool
	running sync.WaitGroup
}

func startLoad(t *testing.T, steps ...func() error) *load {
	l := &load{t: t, done: make([]atomic.Int64, len(steps))}
	for i, step := range steps {
		l.running.Go(func() {
			for ; !l.stopped.Load(); l.done[i].Add(1) {
				if err := step(); err != nil {
					t.Errorf("step %d of the load: %v", i, err)
					l.stopped.Store(true)
				}
			}
		})
	}
	t.Cleanup(func() { l.stop() })
	return l
}

// advance waits until each step has been taken a few more times.
func (l *load) advance() {
	l.t.Helper()
	for i := range l.done {
		goal := l.done[i].Load() + 3
		testenv.Eventually(l.t, "the load to go on", func() bool { return l.done[i].Load() >= goal || l.stopped.Load() })
	}
}

// stop returns how often each step was taken.
func (l *load) stop() (counts []int64) {
	l.stopped.Store(true)
	l.running.Wait()
	for i := range l.done {
		counts = append(counts, l.done[i].Load())
	}
	return counts
}

// posting is a step on a connection that is kept alive. Go repeats no POST.
func posting(t *testing.T, url string) func() error {
	web := &http.Client{Transport: new(http.Transport), Timeout: testenv.Patience}
	t.Cleanup(web.CloseIdleConnections)
	return func() error {
		if reply := systemtest.Post(web, url+"/echo", strings.NewReader("ping")); reply.Text() != "ping" {
			return fmt.Errorf("a POST got %v", reply)
		}
		return nil
	}
}

func (s site) connector() *client.Pool {
	pool := testenv.Must(client.NewPool([]string{s.Calls}, client.PoolOptions{Token: s.Token("client"), MaxSilence: testenv.Patience}))
	s.t.Cleanup(func() { pool.Close() })
	return pool
}

func calling(t *testing.T, pool *client.Pool) func() error {
	return func() error {
		_, err := pool.Call(t.Context(), "echo", nil)
		return err
	}
}
