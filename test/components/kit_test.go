// Package components tests services, data sources, one-time steps, readiness and listeners with real processes.
package components

import (
	"io"
	"net"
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
	// subject is large, and with the race detector its upload takes seconds. Tests of mere settings and refusals do without.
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

func get(url string) string { return strings.TrimSpace(systemtest.Get(url).Body) }

func post(url string, body io.Reader) string {
	return strings.TrimSpace(systemtest.Post(systemtest.Web, url, body).Body)
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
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
