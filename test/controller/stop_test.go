package controller_test

import (
	"fmt"
	"os"
	ossignal "os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func TestStartsTheICMAndThenWorkers(t *testing.T) {
	t.Parallel()
	s := launch(t, "app.workers = 2", "hold-start")
	s.Running("icm")
	s.awaitState("worker", "starting")
	s.remove("hold-start")
	s.AwaitOutput("msg=serving")
	inOrder(t, s.Output(), "msg=running process=icm", "msg=running process=subject/", "msg=serving app=subject at=http://127.0.0.1:")
}

func TestStopDrainsWorkersAndThenTheICM(t *testing.T) {
	t.Parallel()
	for name, ask := range map[string]func(instance){
		// A terminal signals the whole foreground group.
		"Ctrl-C":  func(s instance) { signal(s.t, -s.PID(), syscall.SIGINT) },
		"SIGTERM": func(s instance) { s.Signal(syscall.SIGTERM) },
		"weft stop, and one signal": func(s instance) {
			systemtest.Start(s.t, s.Command("stop"))
			s.AwaitOutput("msg=.stopping")
			s.Signal(syscall.SIGTERM)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := instance{systemtest.Up(t, systemtest.Options{App: subject, Plain: name != "SIGTERM"}), t}
			pids, icm := append(s.pids(), s.number("/child")), s.Running("icm")
			s.create("hold-exit")
			reply := s.hold()
			ask(s)
			s.awaitState("worker", "draining")
			s.expect("/_weft/ready", "503")
			s.expect("/pid", "503")
			s.release(reply)

			s.AwaitOutput(`\[subject/1\] returned: http: Server closed`)
			if s.Running("icm") != icm {
				t.Error("the ICM did not outlast the worker")
			}
			s.remove("hold-exit")
			s.expectCleanExit()
			s.expectNothingLeft(pids)
			inOrder(t, s.Output(), "[subject/1] cleaned up", "msg=stopped")
			if output := s.Output(); strings.Contains(output, "got the signal") || strings.Contains(output, "ERROR") {
				t.Error("the stop was not clean")
			}
		})
	}
}

func TestHangUpStopsUnlessItIsIgnored(t *testing.T) {
	t.Parallel()
	// A handled signal has its default action in children, even if the tests run under nohup.
	ossignal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	nohup := instance{systemtest.Up(t, systemtest.Options{App: subject, Plain: true, Prefix: "trap '' HUP"}), t}
	nohup.Signal(syscall.SIGHUP)
	s := upPlain(t, "")
	s.Signal(syscall.SIGHUP)
	s.expectCleanExit()
	nohup.expect("/_weft/ready", "200")
}

func TestChildrenAreOutOfTheTerminalsReach(t *testing.T) {
	t.Parallel()
	s := upPlain(t, "")
	for _, pid := range []int{s.Running("icm"), s.Running("worker")} {
		_, stat, _ := strings.Cut(readFile(t, fmt.Sprintf("/proc/%d/stat", pid)), ") ")
		// The process group, the session and the controlling terminal.
		if got := strings.Join(strings.Fields(stat)[2:5], " "); got != fmt.Sprint(pid, pid, 0) {
			t.Errorf("process %d has %s", pid, got)
		}
	}
}

func TestWeftStopReturnsWhenAllIsDown(t *testing.T) {
	t.Parallel()
	s := upPlain(t, "app.workers = 2")
	pids, reply := s.pids(), s.hold()
	stop := systemtest.Start(t, s.Command("stop"))
	s.awaitState("worker", "draining")
	if stop.Exited() {
		t.Error("weft stop returned during the drain")
	}
	s.release(reply)
	if code := stop.Wait(); code != 0 {
		t.Errorf("weft stop exited with %d", code)
	}
	s.expectNothingLeft(pids)
	s.expectCleanExit()
	contains(t, s.Refused("stop"), "no instance is running in .weft")
}

func TestReadinessFailsWhileRequestsAreStillServed(t *testing.T) {
	t.Parallel()
	s := upPlain(t, `http.drain_delay = "1h"`)
	s.expect("/_weft/ready", "200")
	s.Signal(syscall.SIGTERM)
	testenv.Eventually(t, "readiness to fail", func() bool { return strings.HasPrefix(s.fetch("/_weft/ready"), "503") })
	s.expect("/_weft/live", "200")
	s.expect("/pid", "200")
	contains(t, s.Refused("restart"), "the instance is stopping")
}

func TestQueuedRequestsAreServedBeforeAStop(t *testing.T) {
	t.Parallel()
	s := up(t, "app.slots = 1")
	reply := s.hold()
	queued := s.begin("/pid")
	s.awaitCounter("icm", "queued", 1)
	s.Signal(syscall.SIGTERM)
	s.awaitState("controller", "draining")
	s.release(reply)
	contains(t, <-queued, "200 ")
	s.expectCleanExit()
}

func TestWhatOutlastsTheShutdownTimeoutIsKilled(t *testing.T) {
	t.Parallel()
	s := up(t, `app.shutdown_timeout = "1s"`)
	pids, reply := append(s.pids(), s.number("/child")), s.hold()
	s.Run("stop")
	s.expectNothingLeft(pids)
	s.expectCleanExit()
	contains(t, <-reply, "502 ")
	contains(t, s.Output(), "did not exit within 1s (app.shutdown_timeout)")
	stacks, _ := filepath.Glob(filepath.Join(s.Dir, "stacks", "*-subject-1.txt"))
	if len(stacks) != 1 {
		t.Fatalf("stacks: %v", stacks)
	}
	contains(t, readFile(t, stacks[0]), "main.waitWhile")
}

func TestRepeatedSignalStopsAtOnce(t *testing.T) {
	t.Parallel()
	s := up(t, "app.shutdown_timeout = '1h'\nhttp.drain_delay = '1h'")
	pids := s.pids()
	s.hold()
	testenv.Eventually(t, "Ctrl-C to work", func() bool {
		s.Signal(syscall.SIGINT)
		return s.Exited()
	})
	s.expectNothingLeft(pids)
	contains(t, s.Output(), "was cut short by a second signal")
}

func TestStopNeedsNoServingWorker(t *testing.T) {
	t.Parallel()
	for file, state := range map[string]string{"hold-start": "starting", "fail-start": "backoff"} {
		s := launch(t, `app.shutdown_timeout = "1h"`, file)
		s.Running("icm")
		s.awaitState("worker", state)
		s.Run("stop")
		s.expectCleanExit()
	}
}

func TestChildrenDieWithTheController(t *testing.T) {
	t.Parallel()
	s := up(t, "app.workers = 2")
	pids := append(s.pids(), s.number("/child"))
	finish := s.load(systemtest.Web)
	systemtest.Pause(t, s.Running("worker")) // it needs to do nothing itself
	s.Signal(syscall.SIGKILL)
	awaitGone(t, pids...)
	s.Wait()
	finish()
	s.expectNothingLeft(pids)

	contains(t, s.Refused("ps"), "no instance is running")
	again := systemtest.Start(t, s.Command("up", systemtest.Build(t, subject)))
	again.AwaitOutput("msg=serving")
}
