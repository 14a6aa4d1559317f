// Package components tests services, data sources, one-time steps, readiness and listeners with real processes.
package components

import (
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

const (
	subject = "test/components/subject"
	// withHandler gives the subject a handler; under Weft the address is unused.
	withHandler = "-addr=127.0.0.1:0"
	// quickDeploys leaves out the probation.
	quickDeploys = "[deploy]\nprobation = \"0s\"\n"
)

var (
	must     = testenv.Check
	contains = systemtest.Contains
)

func TestMain(m *testing.M) { systemtest.Main(m) }

// plant makes a file that the subject looks for, whole at once, and returns what removes it.
func plant(t *testing.T, dir, name, text string) (remove func()) {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path+".new", []byte(text), 0o600))
	must(t, os.Rename(path+".new", path))
	return func() { must(t, os.Remove(path)) }
}

// fetch returns a reply's body, or the error's text.
func fetch(method, url string, body io.Reader) string {
	reply, err := (&http.Client{Timeout: testenv.Patience}).Do(testenv.Must(http.NewRequest(method, url, body)))
	if err != nil {
		return err.Error()
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return strings.TrimSpace(string(text))
}

func get(url string) string { return fetch(http.MethodGet, url, nil) }

func inBackground(do func() string) <-chan string {
	result := make(chan string, 1)
	go func() { result <- do() }()
	return result
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// refused runs a weft command, which must fail, and returns its output.
func refused(t *testing.T, s *systemtest.System, args ...string) string {
	t.Helper()
	p := systemtest.Start(t, s.Command(args...))
	if p.Wait() == 0 {
		t.Errorf("weft %v succeeded: %s", args, p.Output())
	}
	return p.Output()
}

func freeAddress(t *testing.T) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	return l.Addr().String()
}

func accepts(address string) bool {
	conn, err := net.Dial("tcp", address)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// alone starts the subject without Weft.
func alone(t *testing.T, dir string, env []string, args ...string) *systemtest.Process {
	t.Helper()
	cmd := exec.Command(systemtest.Build(t, subject), args...)
	cmd.Dir, cmd.Env = dir, slices.Concat(os.Environ(), env)
	return systemtest.Start(t, cmd)
}

var event = regexp.MustCompile(`(?m)\b((start|stop) (core|search|pages)|request (begun|ended)|draining|main returns)$`)

func events(p *systemtest.Process) string {
	return strings.Join(event.FindAllString(p.Output(), -1), ", ")
}
