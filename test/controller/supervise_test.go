package controller_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

func TestPS(t *testing.T) {
	t.Parallel()
	s := upPlain(t, "number = 7\napp.workers = 2")
	worker := s.number("/pid")
	s.awaitCounter("worker", "requests", 1)
	s.awaitCounter("icm", "requests", 1)

	var rows []map[string]json.RawMessage
	must(t, json.Unmarshal([]byte(s.Run("ps", "--json")), &rows))
	var got []string
	for _, row := range rows {
		got = append(got, fmt.Sprintf("%s %s %s %s %s", row["name"], row["role"], row["app"], row["state"], row["restarts"]))
		if !strings.HasSuffix(string(row["instance"]), `_07"`) || row["pid"] == nil {
			t.Errorf("row %s", row)
		}
	}
	contains(t, strings.Join(got, "\n"), `"controller" "controller" "" "running" 0`, `"icm" "icm" "" "running" 0`,
		`"subject/1" "worker" "subject" "running" 0`, `"subject/2" "worker" "subject" "running" 0`)
	contains(t, strings.Join(strings.Fields(s.Run("ps")), " "), "NAME ROLE PID STATE", fmt.Sprintf("worker %d running", worker))
}

func TestCrashIsExplainedAndRepaired(t *testing.T) {
	t.Parallel()
	s := up(t, "")
	old, child := s.Running("worker"), s.number("/child")
	s.expect("/crash", "502")
	if s.number("/pid") == old || systemtest.Alive(child) {
		t.Error("the old worker or its child is still there")
	}
	if row := s.awaitEnd("worker"); row.Restarts != 1 {
		t.Errorf("%d restarts", row.Restarts)
	}
	contains(t, s.Run("ps"), "subject/1 ended", "exit status 2: panic: out of yarn")
}

func TestCrashLoopBacksOff(t *testing.T) {
	t.Parallel()
	s := launch(t, "", "fail-start")
	began := s.awaitState("controller", "running").Started
	row := s.Await("worker", "to fail five times", func(row server.ProcessStatus) bool { return row.Restarts >= 4 && row.State == "backoff" })
	if waits := (0 + 100 + 200 + 400) * time.Millisecond; time.Since(began) < waits || row.PID != 0 {
		t.Errorf("after %v: %+v", time.Since(began), row)
	}
	contains(t, s.Run("ps"), "exit status 1 before it served", "  | first line\n  | the database is \\x1b[31mgone\n")
	s.remove("fail-start")
	s.Running("worker")
}

func TestOnlyBegunRequestsFailWithTheirWorker(t *testing.T) {
	t.Parallel()
	s := up(t, "")
	worker, begun := s.Running("worker"), s.hold()
	systemtest.Pause(t, worker)
	untaken := s.begin("/pid")
	s.awaitCounter("icm", "active", 2)
	signal(t, worker, syscall.SIGKILL)
	contains(t, <-begun, "502 ")
	if got, want := <-untaken, fmt.Sprint("200 ", s.Running("worker", worker)); got != want {
		t.Errorf("the untaken request got %q, want %q", got, want)
	}
	contains(t, s.awaitEnd("worker").LastExit.Reason, "killed by SIGKILL")
	s.Run("stop")
	if s.Wait(); strings.Count(s.Output(), "holding first") != 1 {
		t.Error("the begun request was replayed")
	}
}

func TestDeadICMRefusesNoConnection(t *testing.T) {
	t.Parallel()
	s := up(t, "")
	worker, icm := s.Running("worker"), 0
	for range 3 {
		icm = s.Running("icm", icm)
		systemtest.Pause(t, s.PID()) // so that there is no ICM at all for a while
		signal(t, icm, syscall.SIGKILL)
		awaitGone(t, icm)
		reply := s.begin("/pid")
		s.Signal(syscall.SIGCONT)
		if got := <-reply; got != fmt.Sprint("200 ", worker) {
			t.Fatalf("got %q", got)
		}
	}
}

func TestHungProcessIsReplacedAndItsStacksAreKept(t *testing.T) {
	t.Parallel()
	for role, frame := range map[string]string{"worker": "main.main", "icm": "icm.Run"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			s := up(t, `app.hang_timeout = "4s"`)
			hung := s.Running(role)
			systemtest.Pause(t, hung)
			exit := s.awaitEnd(role).LastExit
			s.Running(role, hung)
			contains(t, exit.Reason, "hung for 4s (app.hang_timeout)")
			contains(t, readFile(t, exit.Stacks), "goroutine ", frame)
			contains(t, s.Run("ps"), "stacks: "+exit.Stacks)
			if s.expect("/pid", "200"); systemtest.Alive(hung) {
				t.Error("it is still there")
			}
		})
	}
}

func TestWorkerWithAStuckHandlerIsReplaced(t *testing.T) {
	t.Parallel()
	s := up(t, "app.shutdown_timeout = '1s'\nhttp.reply_timeout = '1s'")
	stuck := s.Running("worker")
	contains(t, <-s.hold(), "504 ")
	s.Running("worker", stuck)
	exit := s.awaitEnd("worker").LastExit
	contains(t, exit.Reason, "a handler still ran 1s after its client had gone")
	contains(t, readFile(t, exit.Stacks), "main.waitWhile")
}

func TestWorkerThatNeverServesIsKilled(t *testing.T) {
	t.Parallel()
	s := instance{systemtest.Launch(t, systemtest.Options{App: subject, Plain: true, Config: `app.start_timeout = "3s"`, Prefix: "touch hold-start"}), t}
	exit := s.awaitEnd("worker").LastExit
	contains(t, exit.Reason, "did not call app.ListenAndServe or app.Serve within 3s (app.start_timeout)")
	contains(t, readFile(t, exit.Stacks), "main.waitWhile")
}

func TestWorkerDrainsOnItsOwnSIGTERM(t *testing.T) {
	t.Parallel()
	s := up(t, "")
	old, reply := s.Running("worker"), s.hold()
	signal(t, old, syscall.SIGTERM)
	if successor := s.Running("worker", old); s.number("/pid") != successor {
		t.Error("the draining worker got a request")
	}
	s.release(reply)
	contains(t, s.awaitEnd("worker").LastExit.Reason, "shut down by itself or on a signal")
}

func TestRestartReplacesWhatIsNamed(t *testing.T) {
	t.Parallel()
	s := up(t, "app.workers = 2")
	descriptors := systemtest.Descriptors(s.PID())
	for target, want := range map[string][]string{
		"": {"central", "icm", "subject/1", "subject/2"}, "central": {"central"}, "icm": {"icm"},
		"subject": {"subject/1", "subject/2"}, "subject/2": {"subject/2"},
	} {
		before := s.pids()
		output := s.Run(strings.Fields("restart " + target)...)
		s.AwaitRunning()
		var replaced []string
		for _, row := range s.Processes() {
			if !slices.Contains(before, row.PID) {
				replaced = append(replaced, row.Name)
			}
			if row.LastExit != nil {
				t.Errorf("%s is blamed for %s", row.Name, row.LastExit.Reason)
			}
		}
		if !slices.Equal(replaced, want) || output != "restarted "+strings.Join(want, "\nrestarted ")+"\n" {
			t.Errorf("weft restart %s replaced %v and said %q", target, replaced, output)
		}
	}
	testenv.Eventually(t, "the controller to close what it opened", func() bool { return systemtest.Descriptors(s.PID()) <= descriptors })
	contains(t, s.Refused("restart", "imc"), `no process is named "imc"; did you mean icm?`)
	contains(t, s.Refused("restart", "controller"), "use weft stop and weft up")
}

func TestRestartDropsNoRequest(t *testing.T) {
	t.Parallel()
	s := up(t, "")
	reply := s.hold()
	pooling := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 8}, Timeout: testenv.Patience}
	defer pooling.CloseIdleConnections()
	finishFresh, finishPooled := s.load(systemtest.Web), s.load(pooling)
	for range 4 {
		s.Run("restart")
	}
	if failures := append(finishFresh(), finishPooled()...); len(failures) > 0 {
		t.Errorf("failures: %q", failures)
	}
	s.release(reply)
}

func TestFailedRestartLeavesTheOldWorker(t *testing.T) {
	t.Parallel()
	s := up(t, "")
	old := s.Running("worker")
	s.create("fail-start")
	contains(t, s.Refused("restart", "subject"), "the old one serves on: exit status 1 before it served", "first line")
	if s.number("/pid") != old {
		t.Error("another worker serves")
	}
}
