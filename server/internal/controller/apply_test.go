package controller

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/catalog"
)

func TestNoNewWorkerServesUntilAllAreReady(t *testing.T) {
	r := newRig(t, shop(1))
	r.set("shop", "app.workers", "2")
	r.must("shop", shop(1))
	done := r.begin(t.Context(), 0, "shop", shop(2, "-gate", r.write("gate", ""), "-pass", r.write("pass", "")))
	r.await(func() bool { return slices.ContainsFunc(r.children, (*child).ready) })
	for range 20 {
		r.expectAnswer("/", "r1 ")
	}
	r.awaitWorkers("shop/1 1 running", "shop/2 1 running", "shop/1 2 starting", "shop/2 2 starting")
	r.erase("gate")
	testenv.Check(t, <-done)
	for range 20 {
		r.expectAnswer("/", "r2 ")
	}
	r.awaitWorkers("shop/1 2 running", "shop/2 2 running")
	if got := r.running(); !slices.Equal(got, []catalog.Running{{App: "shop", Release: 2, Wanted: 2, Serving: 2}}) {
		t.Errorf("the report is %+v", got)
	}
}

func TestFailedChangeLeavesTheOldWorkers(t *testing.T) {
	r := newRig(t, shop(1))
	old, stuck := r.pids(), shop(3, "-gate", r.write("gate", ""))
	undone := func(err error, parts ...string) {
		t.Helper()
		r.expectError(err, parts...)
		r.awaitWorkers("shop/1 1 running")
		r.expectAnswer("/", fmt.Sprint("r1 ", old[0]))
	}
	undone(r.try("shop", shop(2, "-fail-while", "/")), "shop/1 (release 2)", "the old one serves on: exit status 1", "r2 has no database")

	ctx, cancel := context.WithCancelCause(t.Context())
	done := r.begin(ctx, 0, "shop", stuck)
	r.awaitSaid("r3 waits", 1)
	cancel(lateError{time.Minute})
	undone(<-done, "was not ready after 1m0s", "did not call app.ListenAndServe", "r3 waits at the gate", "stacks: ")
	undone(<-r.begin(t.Context(), time.Millisecond, "shop", stuck), "was not ready after 1ms")

	ctx, cancel = context.WithCancelCause(t.Context())
	done = r.begin(ctx, 0, "shop", stuck)
	cancel(nil)
	undone(<-done, "called off")

	missing := shop(4)
	missing.Release.Binary.Digest = "00"
	undone(r.try("shop", missing), "its binary has not reached this instance")
	r.set("shop", "app.slots", "0")
	undone(r.try("shop", shop(1)), "app.slots is 0")
	if got := r.running(); got[0].Failures != 0 {
		t.Errorf("the old release is blamed: %+v", got)
	}
}

func TestLaterApplySupersedesAndAnEqualOneJoins(t *testing.T) {
	r := newRig(t, shop(1))
	gate := r.write("gate", "")
	second := r.begin(t.Context(), 0, "shop", shop(2, "-gate", gate))
	impatient, cancel := context.WithCancel(t.Context())
	third := r.begin(impatient, 0, "shop", shop(3, "-gate", gate))
	if err := <-second; !errors.Is(err, errSuperseded) {
		t.Errorf("the earlier apply returned %v", err)
	}
	again := r.begin(t.Context(), 0, "shop", shop(3, "-gate", gate))
	cancel()
	r.expectError(<-third, "called off")
	r.awaitSaid("r3 waits", 1)
	r.erase("gate")
	testenv.Check(t, <-again)
	r.expectAnswer("/", "r3 ")
	if started := strings.Count(r.said.String(), "r3 waits"); started != 1 {
		t.Errorf("release 3 was started %d times", started)
	}
}

func TestApplicationsDoNotWaitForEachOther(t *testing.T) {
	r := newRig(t, shop(1))
	r.set("blog", "app.routes", `["/blog"]`)
	blog := func(release int, args ...string) catalog.Application {
		return catalog.Application{Name: "blog", Release: releaseOf(release, args...)}
	}
	broken := blog(7, "-fail-while", r.write("broken", ""))
	r.expectError(r.try("blog", shop(1), broken), "blog/1 (release 7) did not start: exit status 1", "r7 has no database")
	r.must("shop", shop(2), broken)
	r.expectAnswer("/_weft/ready", "ready")
	if got := r.running()[0]; got.Serving != 0 || got.Failures == 0 || !strings.Contains(got.Problem, "r7 has no database") {
		t.Errorf("the report is %+v", got)
	}
	r.erase("broken")
	r.awaitWorkers("blog/1 7 running", "shop/1 2 running")

	slow := blog(8, "-gate", r.write("gate", ""))
	done := r.begin(t.Context(), 0, "blog", shop(2), slow)
	r.must("shop", shop(3), slow)
	testenv.Must(r.restart("shop"))
	r.expectAnswer("/", "r3 ")
	r.expectAnswer("/blog/1", "r7 ")
	r.erase("gate")
	testenv.Check(t, <-done)
	r.expectAnswer("/blog/1", "r8 ")

	// Another application's change does not try a failed release again.
	r.expectError(r.try("blog", shop(3), blog(9, "-fail-while", "/")), "r9 has no database")
	r.must("shop", shop(4), blog(9, "-fail-while", "/"))
	if tries := strings.Count(r.said.String(), "[blog/1] r9 has no database"); tries != 1 {
		t.Errorf("release 9 was tried %d times", tries)
	}

	r.must("blog", shop(4))
	r.expectAnswer("/blog/1", "r4 ")
	r.awaitWorkers("shop/1 4 running")
}

func TestLiveChangesKeepTheWorkers(t *testing.T) {
	r := newRig(t, catalog.Application{Name: "shop", Default: true, Release: catalog.Release{Args: shop(1).Release.Args}})
	first := r.pids()[0]
	r.must("shop", shop(1)) // the same binary, now from the database
	r.set("shop", "app.workers", "3")
	r.set("shop", "app.routes", `["/shop"]`)
	r.must("shop", shop(1))
	r.awaitWorkers("shop/1 1 running", "shop/2 1 running", "shop/3 1 running")
	r.expectAnswer("/", "404")
	r.set("shop", "app.workers", "1")
	r.must("shop", shop(1))
	r.expectAnswer("/shop", fmt.Sprint("r1 ", first))

	r.set("shop", "app.env.REGION", `"west"`)
	r.must("shop", shop(1))
	r.expectAnswer("/shop?do=env&it=REGION", "west")
}

func TestStoppedApplicationFinishesItsRequests(t *testing.T) {
	r := newRig(t, shop(1))
	reply, stopped := make(chan string), shop(1)
	hold := r.write("hold", "")
	go func() { reply <- r.get("/?do=hold&it=" + hold) }()
	r.awaitSaid("holds a request", 1)
	stopped.Stopped = true
	r.must("shop", stopped)
	r.expectAnswer("/", "503")
	if r.erase("hold"); <-reply != "" {
		t.Error("the open request failed")
	}
	r.awaitWorkers("shop/1 1 stopped")
	_, err := r.restart("shop")
	r.expectError(err, "weft start shop")
	r.must("shop", shop(1))
	r.expectAnswer("/", "r1 ")
}

func TestCanaryRunsBesideFullCapacity(t *testing.T) {
	r := newRig(t, shop(1))
	r.set("shop", "app.workers", "2")
	trial := shop(1)
	trial.Canary, trial.CanaryPercent = new(releaseOf(2, "-gate", r.path("gate"))), 30
	r.must("shop", trial)
	r.awaitWorkers("shop/1 1 running", "shop/2 1 running", "shop/canary-1 2 running")
	answers := map[string]int{}
	for range 200 {
		answers[r.get("/")[:2]]++
	}
	if answers["r1"]+answers["r2"] != 200 || answers["r2"] < 20 || answers["r2"] > 100 {
		t.Errorf("the answers were %v", answers)
	}
	if got := r.running(); !slices.Equal(got, []catalog.Running{{App: "shop", Release: 1, Wanted: 2, Serving: 2}, {App: "shop", Release: 2, Wanted: 1, Serving: 1}}) {
		t.Errorf("the report is %+v", got)
	}

	promoted := r.begin(t.Context(), 0, "shop", shop(2, "-gate", r.write("gate", "")))
	r.awaitWorkers("shop/1 1 running", "shop/2 1 running", "shop/canary-1 2 running", "shop/1 2 starting", "shop/2 2 starting")
	r.erase("gate")
	testenv.Check(t, <-promoted)
	r.awaitWorkers("shop/1 2 running", "shop/2 2 running")
}

func (r *rig) openSocket() *bufio.Reader {
	socket := testenv.Must(net.Dial("tcp", strings.TrimPrefix(r.url, "http://")))
	r.t.Cleanup(func() { socket.Close() })
	testenv.Check(r.t, socket.SetDeadline(time.Now().Add(testenv.Patience)))
	fmt.Fprint(socket, "GET /?do=socket HTTP/1.1\r\nHost: shop\r\nConnection: Upgrade\r\nUpgrade: lines\r\n\r\n")
	reader := bufio.NewReader(socket)
	response, err := http.ReadResponse(reader, nil)
	testenv.Check(r.t, err)
	response.Body.Close()
	return reader
}

func TestSocketIsToldAndGetsItsGrace(t *testing.T) {
	r := newRig(t)
	r.set("shop", "app.stream_grace", `"3s"`)
	r.must("shop", shop(1))
	socket, began := r.openSocket(), time.Now()
	r.must("shop", shop(2))
	if last, err := io.ReadAll(socket); string(last) != "r1 is closing\n" || time.Since(began) < 3*time.Second {
		t.Errorf("after %v the socket ended with %q, %v", time.Since(began), last, err)
	}
}

func TestOldGenerationsAreBoundedAndNoneIsCutShort(t *testing.T) {
	r := newRig(t)
	r.set("shop", "app.stream_grace", `"1h"`)
	r.set("shop", "app.shutdown_timeout", `"2h"`)
	hold, replies := r.write("hold", ""), make(chan string, maxDraining+1)
	for release := 1; release <= cap(replies); release++ {
		r.must("shop", shop(release))
		go func() { replies <- r.get("/?do=hold&it=" + hold) }()
		r.awaitSaid("holds a request", release)
	}
	r.expectError(<-r.begin(t.Context(), 50*time.Millisecond, "shop", shop(20)), "waits for one of 8 earlier workers")
	done := r.begin(t.Context(), 0, "shop", shop(21))
	if living := r.rows(func(row Status) bool { return row.PID != 0 }); len(living) != cap(replies) {
		t.Errorf("the workers are %+v", living)
	}
	r.erase("hold")
	for range cap(replies) {
		if got := <-replies; got != "" {
			t.Errorf("a held request got %q", got)
		}
	}
	testenv.Check(t, <-done)
	r.awaitWorkers("shop/1 21 running")
}

func TestStoredSettingsReplaceTheICM(t *testing.T) {
	r := newRig(t, shop(1))
	worker := r.get("/")
	r.set("", "http.liveness_path", `"/alive"`)
	r.must("", shop(1))
	r.expectAnswer("/_weft/live", worker)
	if got := r.get("/alive"); got == worker {
		t.Error("the ICM has the old settings")
	}
	r.set("", "http.access_log", `"/no/such/log"`)
	r.expectError(r.try("", shop(1)), "the ICM keeps its settings", "http.access_log")
	r.must("shop", shop(2))
	r.expectAnswer("/", "r2 ")
}

func TestStoppedInstanceKeepsThePlanForItsStart(t *testing.T) {
	r := newRig(t, shop(1))
	done := r.begin(t.Context(), 0, "shop", shop(2, "-gate", r.write("gate", "")))
	r.stopInstance()
	r.expectError(<-done, "the instance is stopping")
	if outcome, err := r.adopt(r.planOf(shop(3)), "shop")(t.Context(), 0); outcome.Skipped != "is stopped" || err != nil {
		t.Errorf("%+v, %v", outcome, err)
	}
	r.awaitWorkers("shop/1 3 stopped")
	testenv.Check(t, r.startInstance())
	r.expectAnswer("/", "r3 ")
}

func TestInstanceThatIsBehindServesButIsNotReady(t *testing.T) {
	r := newRig(t, shop(1))
	r.locked(func() { r.behind = true })
	r.must("shop", shop(1))
	r.expectAnswer("/_weft/ready", "503")
	r.expectAnswer("/", "r1 ")
	r.locked(func() { r.behind = false })
	r.must("shop", shop(1))
	r.expectAnswer("/_weft/ready", "ready")
}

func TestTaskGetsItsInputAndExplainsItsEnd(t *testing.T) {
	r := newRig(t)
	input := strings.Repeat("more than a pipe holds ", 50_000)
	if output, err := r.runTask(t.Context(), "copier", "copy", []byte(input)); string(output) != input || err != nil {
		t.Errorf("got %d bytes, %v", len(output), err)
	}
	if _, err := r.runTask(t.Context(), "flier", "fly", nil); err == nil || err.Error() != "cannot fly" {
		t.Errorf("got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		for !slices.ContainsFunc(r.status(), func(row Status) bool { return row.Name == "sleeper" && row.Role == RoleTask }) && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
	}()
	if _, err := r.runTask(ctx, "sleeper", "sleep", nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	step := catalog.Step{Application: shop(2, "-fail-while", "/")}
	r.expectError(r.runStep(t.Context(), step, subjectPath), "exit status 1", "r2 has no database")
	step = catalog.Step{Application: shop(3, "-gate", "/"), Timeout: time.Millisecond}
	r.expectError(r.runStep(t.Context(), step, subjectPath), "had not finished after 1ms (deploy.step_timeout)")
}
