// Package levels tests how instances start and catch up, with real processes.
package levels

import (
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
	"github.com/weft/weft/test/levels/program"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "3") // the tests wait much; the command line overrides it
	systemtest.MainPlain(m)
}

const (
	plain, stepped = "test/levels/plain", "test/levels/stepped"
	noProbation    = "[deploy]\nprobation = '0s'\n"
)

var (
	must     = testenv.Check
	contains = systemtest.Contains
)

// host is a working directory, and what last ran in it.
type host struct {
	*systemtest.System
	t       *testing.T
	options systemtest.Options
}

// newHost does without the race detector, which makes an upload take ten times as long.
func newHost(t *testing.T) *host {
	return &host{t: t, options: systemtest.Options{Home: t.TempDir(), Config: noProbation, Deployed: true, Plain: true, Flags: []string{"--instance", "home"}}}
}

// newRacedHost is for the tests in which several things happen to a controller at once.
func newRacedHost(t *testing.T) *host {
	h := newHost(t)
	h.options.Plain = false
	return h
}

// joiner returns a host whose instance joins h's system.
func (h *host) joiner(name string) *host {
	other := newHost(h.t)
	other.options.Join, other.options.Token, other.options.Flags = h.Central, h.NewToken(name, "instance"), []string{"--instance", name}
	return other
}

func (h *host) path(name string) string { return filepath.Join(h.options.Home, name) }

func binary(t *testing.T, pkg, version string) []byte {
	t.Helper()
	content, err := os.ReadFile(systemtest.BuildPlain(t, pkg))
	must(t, err)
	return append(content, program.Trailer+version...)
}

// put replaces a file in one step.
func (h *host) put(name string, content []byte) string {
	h.t.Helper()
	path := h.path(name)
	must(h.t, os.MkdirAll(filepath.Dir(path), 0o700))
	testenv.WriteProgram(h.t, path+".new", content)
	must(h.t, os.Rename(path+".new", path))
	return path
}

func (h *host) build(name, version string) string { return h.put(name, binary(h.t, plain, version)) }

func (h *host) remove(name string) { must(h.t, os.RemoveAll(h.path(name))) }

// launch runs "weft up" or "weft instance" with more arguments, after it has stopped the last one.
func (h *host) launch(args ...string) {
	h.t.Helper()
	h.stop()
	options := h.options
	options.Args = args
	h.System = systemtest.Launch(h.t, options)
}

// start is launch, and waits until an application serves.
func (h *host) start(args ...string) {
	h.t.Helper()
	h.launch(args...)
	h.AwaitServing()
}

// settle waits until the instance goes by the database, and has that on its disk.
func (h *host) settle(parts ...string) {
	h.t.Helper()
	if h.options.Join == "" {
		h.Central = h.AwaitOutput(`msg="central services are up" at=(\S+) `)[1]
	}
	testenv.Eventually(h.t, "the local copy to be up to date", func() bool {
		stored, _ := os.ReadFile(h.path(".weft/instance.json"))
		for _, part := range parts {
			if !strings.Contains(string(stored), part) {
				return false
			}
		}
		return len(stored) > 0 && h.problem() == ""
	})
}

func (h *host) stop() {
	h.t.Helper()
	if h.System != nil && !h.Exited() {
		h.Signal(syscall.SIGTERM)
		equal(h.t, h.Wait(), 0)
	}
}

func (h *host) problem() string {
	h.t.Helper()
	return h.Await("controller", "to answer", func(server.ProcessStatus) bool { return true }).Problem
}

// deploy deploys a version of the plain application.
func (h *host) deploy(app, version string, flags ...string) {
	h.t.Helper()
	h.Run(append(append([]string{"deploy", "--name", app}, flags...), h.build("upload", version))...)
}

// pauseCentral makes central services slow to no end.
func (h *host) pauseCentral() (resume func()) { return systemtest.Pause(h.t, h.Running("central")) }

// get returns the body, or the status if that is not 200.
func (h *host) get(path string) string {
	reply := systemtest.Get(h.URL + path)
	if reply.Status > http.StatusOK {
		return strconv.Itoa(reply.Status)
	}
	return reply.Body
}

func (h *host) awaitAnswer(path, want string) {
	h.t.Helper()
	testenv.Eventually(h.t, path+" to answer "+want, func() bool { return h.get(path) == want })
}

func (h *host) ready() bool { return h.get("/_weft/ready") != "503" }

// rows has "name:state" for each process of this controller.
func (h *host) rows() string {
	var rows []string
	for _, row := range h.Processes() {
		rows = append(rows, row.Name+":"+string(row.State))
	}
	return strings.Join(rows, " ")
}

func (h *host) awaitRows(want string) {
	h.t.Helper()
	testenv.Eventually(h.t, "the processes "+want, func() bool { return h.rows() == want })
}

func (h *host) binaries() []string {
	paths, _ := filepath.Glob(h.path(".weft/binaries/*/@binary")) // the pattern is valid
	return paths
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}
