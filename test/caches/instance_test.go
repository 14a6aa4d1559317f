package caches

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func TestWorkersShareACache(t *testing.T) {
	t.Parallel()
	s := systemtest.Up(t, systemtest.Options{App: subject, Flags: []string{"--workers", "2"}})
	w := workers(t, s, "", "subject", 2)
	w[0].fill("v")
	w[1].holds("v", "v")
	gate := filepath.Join(t.TempDir(), "gate")
	open := func() { testenv.Check(t, os.WriteFile(gate, nil, 0o600)) }
	// loading has the first worker load a key, and the second wait for that.
	loading := func(key string) (loader, waiter <-chan string) {
		_ = os.Remove(gate)
		loader = w[0].askLater("/plain/load/" + key + "?gate=" + gate)
		s.AwaitOutput(w[0].id() + " loads " + key)
		misses := listed(s)[1].Misses
		waiter = w[1].askLater("/plain/load/" + key)
		testenv.Eventually(t, "the miss", func() bool { return listed(s)[1].Misses > misses })
		return loader, waiter
	}
	expect := func(what string, answer <-chan string, from worker) {
		t.Helper()
		if got := <-answer; got != from.id() {
			t.Fatalf("%s has %q, want %s", what, got, from.id())
		}
	}

	loader, waiter := loading("shared")
	open()
	expect("the loader", loader, w[0])
	expect("its waiter", waiter, w[0])

	loader, waiter = loading("invalidated")
	w[1].expect("/plain/invalidate/invalidated", "ok")
	expect("the waiter of an invalidated load", waiter, w[1])
	open()
	expect("its loader", loader, w[0])
	w[0].expect("/plain/get/invalidated", w[1].id())

	loader, waiter = loading("paused")
	resume := systemtest.Pause(t, w[0].pid)
	expect("the waiter of a paused loader", waiter, w[1])
	resume()
	open()
	expect("that loader", loader, w[0])
	w[0].expect("/plain/get/paused", w[1].id())

	_, waiter = loading("killed")
	testenv.Check(t, syscall.Kill(w[0].pid, syscall.SIGKILL))
	expect("the waiter of a dead loader", waiter, w[1])

	testenv.Check(t, syscall.Kill(w[1].pid, syscall.SIGKILL))
	testenv.Eventually(t, "the death", func() bool { return !systemtest.Alive(w[1].pid) })
	workers(t, s, "", "subject", 2)[0].holds("v", "v")
	s.Run("restart", "subject")
	last := workers(t, s, "", "subject", 2)[0]
	last.holds("v", "v")

	if row := listed(s)[1]; row.App != "subject" || row.Name != "plain" || row.Size != 1<<20 || row.Memory == 0 || row.Workers != 2 || row.Hits != 5 || row.Loads != 7 {
		t.Errorf("listed %+v", row)
	}
	systemtest.Contains(t, s.Run("caches"), "EVICTIONS", "1.0 MiB", "100.0%")
	s.Begin("caches", "clear", "subject", "plane").Exits(1, "subject/plain")
	systemtest.Contains(t, s.Run("caches", "clear", "subject", "plain"), "cleared subject/plain on ")
	last.holds("", "v")
	s.Run("caches", "clear", "subject")
	last.holds("", "")
	s.AwaitListing("audit", "caches clear")
}

func TestReleasesAndTheBudget(t *testing.T) {
	t.Parallel()
	s := systemtest.Up(t, systemtest.Options{App: subject, Plain: true, Config: quickDeploys + "[cache]\nbudget = \"3MiB\"\n"})
	binary := systemtest.BuildPlain(t, subject)
	deploy := func(args ...string) worker {
		t.Helper()
		s.Run(append([]string{"deploy", binary, "--"}, args...)...)
		return workers(t, s, "", "subject", 1)[0]
	}
	workers(t, s, "", "subject", 1)[0].fill("first")
	deploy("-label=2").holds("", "first")
	changed := filepath.Join(t.TempDir(), "subject") // only a new binary runs its step
	testenv.WriteProgram(t, changed, append(testenv.Must(os.ReadFile(binary)), 0))
	binary = changed
	deploy("-label=3", "-step=k").holds("", "")
	workers(t, s, "", "subject", 1)[0].fill("third")
	stable := deploy("-size=2097152") // the whole budget, beside the old release
	stable.holds("", "")
	stable.fill("large")
	if rows := listed(s); len(rows) != 2 || rows[0].Size != 2<<20 {
		t.Errorf("listed %+v", rows)
	}

	s.Begin("deploy", binary, "--", "-size=3145728").Exits(1, "the cache kept", "4MiB", "cache.budget")
	s.Begin("deploy", "--create", "--name", "other", binary).Exits(1, "the cache plain", "cache.budget")
	stable.holds("large", "large")
	s.Run("config", "set", "cache.budget", "5MiB")
	// A release that has failed keeps no share.
	s.Begin("deploy", binary, "--", "-size=2097152", "-extra=3145728").Exits(1, "gives up with a third cache: <nil>")
	s.Run("deploy", "--create", "--name", "other", binary)
	other := workers(t, s, "", "other", 1)[0]
	other.holds("", "")
	other.expect("/kept/clear/all", "ok")
	stable.holds("large", "large")

	s.Run("deploy", "--canary", "10", binary, "--", "-size=2097152", "-label=canary")
	for _, canary := range workers(t, s, "", "subject", 2) {
		if canary.pid != stable.pid {
			canary.holds("", "")
			canary.fill("canary")
			stable.holds("large", "large")
			stable.expect("/plain/invalidate/k", "ok")
			canary.holds("", "canary")
		}
	}
	s.Run("rollback", "subject")
	s.Run("stop", "other")
	testenv.Eventually(t, "the end of their memory", func() bool {
		maps, _ := os.ReadFile("/proc/" + worker{pid: s.PID()}.id() + "/maps")
		return strings.Count(string(maps), "weft-cache") == 2
	})
	stable.holds("", "large")

	s.Run("config", "set", "cache.budget", "1MiB") // takes nothing from those who have it
	testenv.Check(t, syscall.Kill(stable.pid, syscall.SIGKILL))
	testenv.Eventually(t, "the death", func() bool { return !systemtest.Alive(stable.pid) })
	workers(t, s, "", "subject", 1)[0].holds("", "large")
}

func TestARestartedApplicationGetsNothingFromDrainingWorkers(t *testing.T) {
	t.Parallel()
	s := systemtest.Up(t, systemtest.Options{App: subject, Plain: true, Config: quickDeploys})
	old := workers(t, s, "", "subject", 1)[0]
	gate := filepath.Join(t.TempDir(), "gate")
	busy := worker{t, old.pid, s.URL}.askLater("/kept/load/busy?gate=" + gate)
	s.AwaitOutput(old.id() + " loads busy")
	old.fill("v")
	stop := s.Command("stop", "subject")
	testenv.Check(t, stop.Start())
	old.awaitMiss("/kept/get/k")
	testenv.Eventually(t, "a value in the emptied copy", func() bool {
		return old.ask("/kept/set/k?value=late") == "ok" && old.ask("/kept/get/k") == "late"
	})
	s.Run("start", "subject")
	worker{t, 0, s.URL}.holds("", "")
	testenv.Check(t, os.WriteFile(gate, nil, 0o600))
	<-busy
	_ = stop.Wait() // it may say that the start has overtaken it
}
