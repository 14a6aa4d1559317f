package queues_test

import (
	"context"
	"encoding/json"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

func (s system) expectInOrder(lines ...string) {
	s.t.Helper()
	for i, line := range lines {
		lines[i] = regexp.QuoteMeta(line)
	}
	s.AwaitOutput(`(?s)` + strings.Join(lines, ".*"))
}

func TestAFullQueueShedsTheLowestAndStarvesNoOther(t *testing.T) {
	s := up(t, "[app.queues.reports]\ncallers = ['admin high']")
	running := s.get("/reports/?gate=a")
	s.awaitCounts("reports", 1, 0)
	gone := s.get("/reports/urgent?id=gone")
	s.awaitCounts("reports", 1, 1)
	gone.leave()
	s.awaitCounts("reports", 1, 0)

	bulk := s.get("/reports/bulk?id=bulk", "Priority", "u=0", "X-Priority", "high")
	s.awaitCounts("reports", 1, 1)
	normal := s.get("/reports/?id=normal")
	s.awaitCounts("reports", 1, 2)
	byToken := s.call(s.pool(s.Token("admin"), s.Calls), "report", "")
	s.awaitCounts("reports", 1, 3)
	urgent := s.get("/reports/urgent?id=urgent")
	if bulk.expect("503 the queue is full").header.Get("Retry-After") == "" {
		t.Error("a refusal has no Retry-After")
	}
	s.get("/reports/").expect("503 the queue is full")
	s.get("/").expect("200 one")
	s.Await("icm", "to report load", func(row server.ProcessStatus) bool { return row.Load >= 1000 })

	s.open("a")
	for _, p := range []*pending{running, normal, urgent} {
		p.expect("200 one slot 1, one slot 1, <nil>")
	}
	byToken.expect("one slot 1")
	s.expectInOrder("began call.", "began call.", "began urgent.", "began normal.")
	if output := s.Output(); strings.Contains(output, "began gone") || strings.Contains(output, "began bulk") {
		t.Errorf("a request ran that had left or was refused:\n%s", output)
	}
}

func TestQueuedRequestsOutliveEveryWorkerAndDrainAtAStop(t *testing.T) {
	s := up(t, "")
	lost := s.get("/reports/?gate=never&id=lost")
	s.AwaitOutput("began lost")
	survivor := s.get("/reports/?gate=a&id=survivor")
	s.awaitCounts("reports", 1, 1)
	testenv.Check(t, syscall.Kill(s.Running("worker"), syscall.SIGKILL))
	lost.expect("502")
	s.AwaitOutput("began survivor")

	queued := s.get("/reports/?id=queued")
	s.awaitCounts("reports", 1, 1)
	stop := systemtest.Start(t, s.Command("stop", "subject"))
	testenv.Eventually(t, "the queues to close", func() bool { return strings.Contains(s.get("/").wait(), "503 the application subject is stopped") })
	s.open("a")
	survivor.expect("200")
	queued.expect("200")
	s.expectInOrder("began queued.", "removed 1.")
	if stop.Wait() != 0 {
		t.Error(stop.Output())
	}
}

func TestHoldsOutliveTheICMAndTheController(t *testing.T) {
	s := up(t, "")
	s.refuses(`there is no queue "report" (did you mean reports?)`, "queue", "hold", "report", "--at", "exit")
	s.refuses("entrance, exit or both", "queue", "hold", "reports", "--at", "door")
	s.Run("queue", "hold", "reports", "--at", "exit")
	held := s.get("/reports/")
	s.awaitCounts("reports", 0, 1)
	s.Run("queue", "hold", "reports", "--at", "both")
	s.get("/reports/urgent").expect("503 the queue is held")
	systemtest.Contains(t, s.Run("queues"), "held:both", "0/1", "1/3")
	s.Run("queue", "hold", "reports", "--at", "entrance")
	held.expect("200")

	icm := s.Running("icm")
	testenv.Check(t, syscall.Kill(icm, syscall.SIGKILL))
	s.Running("icm", icm)
	s.get("/reports/").expect("503 the queue is held")
	s.AwaitListing("audit", "queue hold", "reports at both")

	s.Run("queue", "hold", "reports", "--at", "exit")
	held = s.get("/reports/")
	s.awaitCounts("reports", 0, 1)
	s.Run("stop")
	held.expect("503 the server is stopping")
	s = start(t, s.gates, "one", systemtest.Options{Home: s.Home})
	held = s.get("/reports/")
	s.awaitCounts("reports", 0, 1)
	s.Run("queue", "release", "reports")
	held.expect("200")
}

func TestSetResizesLiveOrNotAtAll(t *testing.T) {
	s := up(t, "")
	worker := s.Running("worker")
	s.Run("queue", "set", "reports", "--parallel", "3", "--length", "0")
	all := []*pending{s.get("/reports/?gate=a"), s.get("/reports/?gate=a"), s.get("/reports/?gate=a")}
	s.awaitCounts("reports", 3, 0)
	s.get("/reports/").expect("503 the queue is full")
	s.Run("queue", "set", "reports", "--parallel", "2")
	if strings.Contains(s.Output(), "removed") {
		t.Error("a slot was removed while it was in use")
	}
	s.open("a")
	systemtest.Contains(t, all[0].wait()+all[1].wait()+all[2].wait(), "one slot 1, one slot 1", "one slot 2, one slot 2", "one slot 3, one slot 3")
	s.AwaitOutput(`removed \d`)

	s.refuses("app.queues.reports.parallel is 0", "queue", "set", "reports", "--parallel", "0")
	s.refuses(`no queue "nothing"`, "queue", "set", "nothing", "--length", "1")
	s.open("no-connections")
	s.refuses("creating slot 3 of the queue reports: the ledger refuses connections", "queue", "set", "reports", "--parallel", "5", "--length", "9")
	s.awaitQueue("reports", "to keep its limits", func(q server.QueueStatus) bool { return q.Slots == 2 && q.Length == 0 })
	s.refuses("the ledger refuses connections", "restart", "subject")
	if s.Running("worker") != worker {
		t.Error("the worker was replaced")
	}
}

func TestAResizeThatHangsIsUndone(t *testing.T) {
	s := upPlain(t, "[deploy]\nprobation = '0s'")
	s.Run("config", "set", "deploy.ready_timeout", "3s")
	s.open("silent-ledger")
	s.refuses("is still creating the slots of a queue", "queue", "set", "reports", "--parallel", "2")
	s.Run("queue", "set", "reports", "--length", "9")
	s.get("/reports/").expect("200 one slot 1")
}

func TestAWorkerThatCannotAttachFailsToStart(t *testing.T) {
	s := upPlain(t, "[http]\nloops = 4\n[deploy]\nprobation = '0s'")
	worker := s.Running("worker")
	s.refuses("cannot attach to the ICM: out of file descriptors", "deploy", systemtest.BuildPlain(t, subject), s.gates, "cramped")
	if s.Running("worker") != worker {
		t.Error("the old worker was replaced")
	}
}

func TestMisspeltNamesArePointedOut(t *testing.T) {
	s := upPlain(t, "[app.queues.flakey]\nparallel = 1\n[deploy]\nprobation = '0s'")
	s.AwaitOutput(`app.queues.flakey has no effect`)
	p := systemtest.Start(t, s.Command("config", "set", "--app", "subject", "app.queues.reports.functions", "reprot"))
	p.Wait()
	systemtest.Contains(t, p.Output(), `there is no function "reprot" (did you mean report?)`, "(did you mean flaky?)", "the settings are stored")
	s.refuses("the priority low stands alone", "config", "set", "--app", "subject", "app.queues.reports.routes", "/reports", "low")
	s.refuses("(did you mean reports?)", "requests", "--queue", "reprots")
	s.refuses("(did you mean subject?)", "requests", "--app", "subjetc")
	s.Run("requests", "--app", "subject", "--queue", "reports")
}

func TestAReplacedICMRefusesWhatItCannotRun(t *testing.T) {
	s := up(t, "[app]\nshutdown_timeout = '6s'")
	s.Run("queue", "hold", "reports", "--at", "exit")
	request := s.get("/reports/")
	s.awaitCounts("reports", 0, 1)
	s.Run("restart", "icm")
	request.expect("503 the server is stopping")
}

func TestTimeoutsTripAQueueAndEventsArePublished(t *testing.T) {
	s := up(t, "[app.queues.flaky]\nprobe_every = '1s'\n[app.queues.reports]\nstall_after = '100ms'")
	events := testenv.Must(s.dial().Subscribe(t.Context(), server.QueueTopic))
	expectEvent := func(queue, what string) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
		defer cancel()
		var event server.QueueEvent
		testenv.Check(t, json.Unmarshal(testenv.Must(events.Next(ctx)).Data, &event))
		if event.Queue != queue || string(event.Event) != what {
			t.Fatalf("got %+v, want %s %s", event, queue, what)
		}
		s.AwaitOutput(`msg="a queue is ` + what + `" queue=` + queue)
	}
	for _, p := range []*pending{s.get("/flaky?gate=never&id=slow"), s.get("/flaky?gate=never")} {
		p.expect("504 it ran for longer than the timeout of its queue")
	}
	s.AwaitOutput("cancelled slow")
	expectEvent("flaky", "tripped")
	testenv.Eventually(t, "a probe to succeed", func() bool { return s.get("/flaky").wait() == "200 one" })
	expectEvent("flaky", "restored")

	s.get("/reports/?gate=a")
	s.get("/reports/?gate=a")
	expectEvent("reports", "stalled")
	s.open("a")
	expectEvent("reports", "draining")
}

func TestSystemWorkGetsThroughWhileEverySlotIsBusy(t *testing.T) {
	s := up(t, "[app]\nslots = 1")
	worker := s.Running("worker")
	running := s.get("/slow/path?gate=never&id=slow&password=hunter2", "Authorization", "Bearer hunter2")
	s.AwaitOutput("began slow")
	call := s.call(s.pool(s.Token("client"), s.Calls), "report", "never")
	s.AwaitOutput("began call")
	waiting := s.get("/waits?id=waits")
	s.awaitCounts("subject", 1, 1)
	s.get("/_weft/ready").expect("200 ready")

	table := s.Run("requests", "--waiting")
	systemtest.Contains(t, table, "GET "+s.Addr+"/slow/path", "subject/1", "call report", "client", "waiting")
	if strings.Contains(table+s.Run("requests", "--json"), "hunter2") {
		t.Error("a listing shows a secret")
	}
	if rows := systemtest.List[server.RequestStatus](s.System, "requests", "--queue", "subject"); len(rows) != 1 || rows[0].PID != worker {
		t.Errorf("got %+v", rows)
	}
	ids := map[string]string{}
	for _, row := range systemtest.List[server.RequestStatus](s.System, "requests", "--waiting") {
		ids[row.Queue+" "+row.State] = row.ID
	}
	s.Run("requests", "cancel", ids["subject waiting"])
	waiting.expect("503 an operator cancelled it")
	s.Run("requests", "cancel", ids["subject running"])
	running.expect("502 an operator cancelled it")
	s.Run("requests", "cancel", ids["reports running"])
	call.expect("an operator cancelled it; the call may have run")
	s.AwaitText("cancelled slow.", "cancelled call.")
	s.refuses("there is no request", "requests", "cancel", ids["subject waiting"])
}

func TestStandingOverloadIsShedAndImportantRequestsAreServed(t *testing.T) {
	s := up(t, "[app.queues.reports]\nlength = 1000")
	var shed atomic.Bool
	var clients sync.WaitGroup
	defer clients.Wait()
	// Each request takes at least 20 ms, and one comes every 5 ms.
	ticks := time.Tick(5 * time.Millisecond)
	for deadline := time.Now().Add(testenv.Patience); !shed.Load() && time.Now().Before(deadline); <-ticks {
		p := s.get("/reports/?takes=20ms")
		time.AfterFunc(time.Second, p.leave)
		clients.Go(func() { shed.CompareAndSwap(false, strings.HasPrefix(p.wait(), "503 the queue is overloaded")) })
	}
	s.get("/reports/urgent").expect("200")
	s.expectInOrder("a queue is overloaded", "a queue is relieved")
}

func TestQueuesWorkInAProgramStartedAlone(t *testing.T) {
	t.Parallel()
	address := systemtest.FreeAddress(t)
	s := system{System: &systemtest.System{URL: "http://" + address}, t: t, gates: t.TempDir()}
	cmd := exec.Command(systemtest.Build(t, subject), s.gates, "alone")
	cmd.Env = append(cmd.Environ(), "ADDR="+address)
	s.Process = systemtest.Start(t, cmd)
	testenv.Eventually(t, "the program to serve", func() bool { return s.get("/").wait() == "200 alone" })

	outcomes := make(chan string)
	for range 5 {
		go func() { outcomes <- s.get("/reports/?gate=a").wait() }()
	}
	systemtest.Contains(t, <-outcomes, "503 the queue is full")
	s.open("a")
	for range 4 {
		systemtest.Contains(t, <-outcomes, "200 alone slot 1, alone slot 1, <nil>")
	}
	s.Signal(syscall.SIGTERM)
	s.AwaitOutput("removed 1")
}
