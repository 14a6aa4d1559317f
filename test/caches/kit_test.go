// Package caches tests caches with real workers and instances.
package caches

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"syscall"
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

// ask returns the answer, or the error's text.
func (w worker) ask(path string) string {
	reply, err := (&http.Client{Timeout: testenv.Patience}).Get(w.url + path)
	if err != nil {
		return err.Error()
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return string(text)
}

func (w worker) askLater(path string) <-chan string {
	answer := make(chan string, 1)
	go func() { answer <- w.ask(path) }()
	return answer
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

func pause(t *testing.T, pid int) (resume func()) {
	t.Helper()
	testenv.Check(t, syscall.Kill(pid, syscall.SIGSTOP))
	testenv.Eventually(t, "the pause", func() bool { return systemtest.EveryThread(pid, "T") })
	return func() { testenv.Check(t, syscall.Kill(pid, syscall.SIGCONT)) }
}

func listed(t *testing.T, s *systemtest.System) (rows []server.CacheStatus) {
	t.Helper()
	testenv.Check(t, json.Unmarshal([]byte(s.Run("caches", "--json")), &rows))
	return rows
}

func refused(t *testing.T, s *systemtest.System, args []string, parts ...string) {
	t.Helper()
	output, err := s.Command(args...).CombinedOutput()
	if systemtest.Contains(t, string(output), parts...); err == nil {
		t.Errorf("weft %v has succeeded", args)
	}
}
