package locks_test

import (
	"context"
	"encoding/json"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
)

// alone starts the application without a controller, and makes it the system's.
func (s *system) alone(env ...string) {
	cmd := exec.Command(systemtest.Build(s.t, locker))
	cmd.Dir, cmd.Env = s.Home, append(cmd.Environ(), env...)
	s.Process = systemtest.Start(s.t, cmd)
	s.URL = "http://" + s.AwaitOutput(`listening on (\S+)\n`)[1]
}

func TestRequestsLocksEndWithTheirHandler(t *testing.T) {
	t.Parallel()
	t.Run("under Weft", func(t *testing.T) { checkRequests(t, start(t, systemtest.Options{App: locker})) })
	t.Run("alone", func(t *testing.T) {
		s := central(t)
		s.alone("WEFT_CENTRAL="+s.Central, "WEFT_TOKEN="+s.Token("client"))
		checkRequests(t, s)
	})
}

func checkRequests(t *testing.T, s system) {
	for range 20 {
		contains(t, s.post("/try?1"), "200 locked")
	}
	contains(t, s.post("/nested?1"), "409 ", `"orders" "1" is held`)
	contains(t, s.post("/promote?1"), "200 promoted")
	s.post("/panic?1")
	s.AwaitOutput("out of yarn")
	s.awaitHeld("")

	// A client that leaves ends the request's context, but not the handler's lock.
	s.write("hold", "")
	ctx, leave := context.WithCancel(t.Context())
	go send(ctx, systemtest.Web, http.MethodPost, s.URL+"/hold?2", nil)
	s.AwaitOutput("holding 2")
	leave()
	s.AwaitOutput("context ended 2")
	contains(t, s.post("/try?2"), "409 ", `by "locker`)
	s.remove("hold")
	s.awaitHeld("")

	heir := strings.TrimPrefix(s.post("/handover?3"), "200 ")
	s.awaitHeld(`E "orders" "3"`)
	contains(t, s.post("/adopt?"+heir), "200 adopted")
	s.awaitHeld("")

	blocker := s.lock(client.Exclusive("orders", "4"))
	contains(t, s.post("/late?4"), "200 left")
	must(t, blocker.Unlock(t.Context()))
	s.AwaitOutput("late: the request's handler has returned")
	s.awaitHeld("")
	s.expectNoExpiry()
}

func TestProgramAloneGetsAnErrorForALock(t *testing.T) {
	s := central(t)
	s.alone()
	contains(t, s.post("/plain"), "200 plain")
	contains(t, s.post("/try?1"), "409 ", "weft up", "$WEFT_CENTRAL")
	s.alone("WEFT_CENTRAL=" + s.Central)
	contains(t, s.post("/try?1"), "409 ", "$WEFT_TOKEN")
}

func TestLocksWorkBeforeAndAfterServing(t *testing.T) {
	s := start(t, systemtest.Options{App: locker, Args: []string{"setup"}})
	s.expectHeld(`E "setup" "before"`)
	s.c.Close()
	s.Run("stop")
	s.Exits(0, "locked before serving: <nil>", "locked after serving: <nil>")

	// The stop has freed them, so they do not outlast it in the journal.
	s.Begin("central").AwaitOutput("central services are up")
	contains(t, s.Run("locks", "--json"), "[]")
}

func TestDeadWorkersLocksAreFreedAfterItsChildren(t *testing.T) {
	s := start(t, systemtest.Options{App: locker, Config: "app.workers = 2"})
	child, inherited, _ := strings.Cut(strings.TrimPrefix(s.post("/keep?1"), "200 "), " ")
	if strings.Contains(inherited, "weft1.") || strings.Contains(inherited, " 4") {
		t.Errorf("a child inherits the credential: %s", inherited)
	}
	holder := s.rows()[0]
	contains(t, holder.Label, "locker/")
	granted := systemtest.InBackground(func() string {
		if _, err := s.c.Lock(t.Context(), client.Exclusive("orders", "1")); err != nil {
			return err.Error()
		}
		return "granted"
	})
	s.awaitWaiters(1)
	s.signal(int(holder.PID), syscall.SIGKILL)
	contains(t, <-granted, "granted")
	expectGone(t, int(holder.PID), number(t, child))
	s.expectNoExpiry()
	contains(t, s.post("/try?2"), "200 locked")
}

func TestWorkerThatDiesDuringAnOutageLosesItsLocks(t *testing.T) {
	s := start(t, systemtest.Options{App: locker})
	contains(t, s.post("/keep?1"), "200 ")
	end := s.outage()
	worker := s.Running("worker")
	s.signal(worker, syscall.SIGKILL)
	s.Running("worker", worker)
	contains(t, s.post("/plain"), "200 plain")
	waiting := systemtest.InBackground(func() string { return s.post("/hold?1") })
	end()
	contains(t, <-waiting, "200 held")
	s.expectNoExpiry()
}

func TestRequestKeepsItsLockWhileCentralServicesRestart(t *testing.T) {
	s := start(t, systemtest.Options{App: locker})
	s.write("hold", "")
	holding := systemtest.InBackground(func() string { return s.post("/hold?1") })
	s.AwaitOutput("holding 1")
	s.Crash("central")
	contains(t, s.post("/try?1"), "409 ")
	contains(t, s.Run("restart", "central"), "restarted central")
	contains(t, s.post("/try?1"), "409 ")

	// The reply does not wait for central services; the release does.
	end := s.outage()
	s.remove("hold")
	contains(t, <-holding, "200 held")
	end()
	s.awaitHeld("")
	s.expectNoExpiry()
}

func TestShopsWorkersLoseNoChangeOfStock(t *testing.T) {
	s := start(t, systemtest.Options{App: "examples/shop", PlainWeft: true, Config: "app.workers = 3"})
	var clerks sync.WaitGroup
	for range 8 {
		clerks.Go(func() {
			for range 25 {
				contains(t, s.post("/stock/reed?change=1"), "200 ")
			}
		})
	}
	clerks.Wait()
	contains(t, s.post("/stock/reed?change=-201"), "409 ")
	var counts map[string]int
	listed := send(t.Context(), systemtest.Web, http.MethodGet, s.URL+"/stock", nil)
	if must(t, json.Unmarshal([]byte(strings.TrimPrefix(listed, "200 ")), &counts)); counts["reed"] != 200 {
		t.Errorf("the stock is %v", counts)
	}
}
