// Package caches tests caches with real workers and instances.
package caches

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

const (
	subject      = "test/caches/subject"
	quickDeploys = "[deploy]\nprobation = \"0s\"\n"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // they mostly wait; the command line overrides it
	systemtest.Main(m)
}

// worker is one process of the subject.
type worker struct {
	t   *testing.T
	pid int
	url string
}

// workers waits until an application runs n workers, and no others.
func workers(t *testing.T, s *systemtest.System, instance, app string, n int) (found []worker) {
	t.Helper()
	var rows []server.ProcessStatus
	testenv.Eventually(t, "the workers of "+app, func() bool {
		rows = slices.DeleteFunc(s.Processes(), func(p server.ProcessStatus) bool {
			return p.Role != "worker" || p.App != app || instance != "" && p.Instance != instance
		})
		return len(rows) == n && !slices.ContainsFunc(rows, func(p server.ProcessStatus) bool { return p.State != "running" || !systemtest.Alive(p.PID) })
	})
	for _, p := range rows {
		found = append(found, worker{t, p.PID, "http://" + s.AwaitOutput(fmt.Sprintf(`worker %d of \S+ is at (\S+)\n`, p.PID))[1]})
	}
	return found
}

func (w worker) id() string { return strconv.Itoa(w.pid) }

func (w worker) ask(path string) string { return systemtest.Get(w.url + path).Body }

func (w worker) askLater(path string) <-chan string {
	return systemtest.InBackground(func() string { return w.ask(path) })
}

func (w worker) expect(path, want string) {
	w.t.Helper()
	if got := w.ask(path); got != want {
		w.t.Fatalf("%s is %q, want %q", path, got, want)
	}
}

func (w worker) awaitMiss(path string) {
	w.t.Helper()
	testenv.Eventually(w.t, "a miss of "+path, func() bool { return w.ask(path) == "" })
}

// fill gives the key k a value in both caches.
func (w worker) fill(value string) {
	w.t.Helper()
	w.expect("/plain/set/k?value="+value, "ok")
	w.expect("/kept/set/k?value="+value, "ok")
}

func (w worker) holds(plain, kept string) {
	w.t.Helper()
	w.expect("/plain/get/k", plain)
	w.expect("/kept/get/k", kept)
}

func listed(s *systemtest.System) []server.CacheStatus {
	return systemtest.List[server.CacheStatus](s, "caches")
}
