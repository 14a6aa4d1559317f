package cluster

import (
	"errors"
	"net"
	"net/http"
	"syscall"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
)

func TestListingsCoverTheSystem(t *testing.T) {
	t.Parallel()
	c := newCluster(t, systemtest.Options{Plain: true})
	equal(t, c.order("instances", "--json"), "[]\n")
	a, b := c.add("a"), c.add("b")
	const central, ofA, ofB = "/controller:running /central:running", "a/controller:running a/icm:running a/subject/1:running", "b/controller:running b/icm:running b/subject/1:running"
	reader := c.NewToken("viewer", "read")
	awaitSummary(t, func() string { return c.remote(reader, "ps", "--json").Exits(0) }, central+" "+ofA+" "+ofB)
	awaitSummary(t, func() string { return c.Run("ps", "--json") }, central+" "+ofA+" "+ofB)
	awaitSummary(t, func() string { return b.Run("ps", "--json") }, ofB+" "+central+" "+ofA)
	a.AwaitListing("ps", "INSTANCE", "\nb ")

	listed := decode[[]server.InstanceStatus](t, a.Run("instances", "--json"))
	equal(t, len(listed), 2)
	equal(t, listed[1].Name+" "+listed[1].FunctionAddress, "b "+b.Calls)
	equal(t, listed[1].Workers[0].PID, b.Running("worker"))
	contains(t, c.remote(reader, "instances").Exits(0), a.Calls, b.Addr, "subject")

	contains(t, c.remote(reader, "drain", "a").Exits(1), "needs the scope admin")
	contains(t, systemtest.Start(t, a.Command("instance", "stop", "b")).Exits(1), "needs the scope admin")
	contains(t, c.remote(c.Token("admin"), "resume", "aa").Exits(1), `there is no instance "aa" (did you mean a`)

	b.Signal(syscall.SIGSTOP)
	defer b.Signal(syscall.SIGCONT)
	awaitSummary(t, func() string { return c.order("ps", "--json") }, central+" "+ofA+" b/controller:unreachable")
}

func TestStoppedInstanceKeepsOnlyItsController(t *testing.T) {
	t.Parallel()
	c := newCluster(t, systemtest.Options{App: subject, Flags: []string{"--workers", "2"}})
	for range 2 {
		c.order("instance", "stop", "home")
	}
	awaitSummary(t, func() string { return c.order("ps", "--json") }, "home/controller:running home/central:running home/icm:stopped home/subject/1:stopped home/subject/2:stopped")
	equal(t, c.member("home").State+"|"+c.offered(), "stopped|")
	for _, address := range []string{c.Addr, c.Calls} {
		if _, err := net.Dial("tcp", address); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("a connection to %s got %v", address, err)
		}
	}
	contains(t, systemtest.Start(t, c.Command("restart", "icm")).Exits(1), "weft instance start home")

	squatter, err := net.Listen("tcp", c.Calls)
	must(t, err)
	contains(t, c.remote(c.Token("admin"), "instance", "start", "home").Exits(1), c.Calls+" is already in use")
	squatter.Close()

	for range 2 {
		c.order("instance", "start", "home")
	}
	equal(t, c.offered(), "home")
	expectHTTP(t, c.URL, http.StatusOK, "home")
	icm := c.Running("icm")
	c.order("instance", "restart", "home")
	c.Running("icm", icm)
	c.expectAnswer(c.Calls, "work", "home")

	c.Run("instance", "stop", "home")
	c.Run("stop")
	equal(t, c.Wait(), 0)
}

func TestDrainedInstanceStaysDrained(t *testing.T) {
	t.Parallel()
	c := newCluster(t, systemtest.Options{})
	a := c.add("a")
	c.add("b")
	expectDrained := func() {
		t.Helper()
		equal(t, c.offered(), "b")
		expectHTTP(t, a.URL+"/_weft/ready", http.StatusServiceUnavailable, "drained")
		pool, err := client.NewPool([]string{a.Calls}, client.PoolOptions{Token: c.Token("client"), MaxWait: protocol.DefaultTTL / 50})
		must(t, err)
		defer pool.Close()
		if _, err := pool.Call(t.Context(), "work", nil); !errors.Is(err, client.ErrDidNotRun) {
			t.Errorf("a call got %v", err)
		}
	}
	hold(t, a, 1)
	contains(t, c.remote(c.Token("admin"), "drain", "a", "--timeout", "100ms").Exits(1), "a is drained, but not quiet after 100ms: 1 active")
	patient := c.remote(c.Token("admin"), "drain", "a")
	expectDrained()
	equal(t, patient.Exited(), false)
	expectHTTP(t, a.URL+"/release", http.StatusOK, "")
	patient.Exits(0)

	c.Run("restart", "central")
	c.order("instance", "restart", "a")
	expectDrained()

	a.Signal(syscall.SIGKILL)
	a.Wait()
	again := c.options("a")
	again.Home = a.Home
	a = c.up("a", again)
	a.AwaitText("still drained")
	expectDrained()

	c.order("resume", "a")
	equal(t, c.offered(), "a b")
	expectHTTP(t, a.URL+"/_weft/ready", http.StatusOK, "ready")
	c.expectAnswer(a.Calls, "work", "a")
}
