package cluster

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
)

func TestMembersSeeWorkersAndInstancesStopOrFail(t *testing.T) {
	t.Parallel()
	c := newCluster(t, systemtest.Options{App: subject, Flags: []string{"--system", "PRD"}})
	c.await("home", "to run", func(m client.Member) bool { return m.State == protocol.StateRunning })
	home := c.member("home")
	equal(t, home.FunctionAddress+" "+home.HTTPAddress, c.Calls+" "+c.Addr)
	equal(t, strings.Join(append(home.Applications, home.Functions...), " "), "subject delay lock publish relay surroundings work")

	next, first := c.watch(), c.Running("worker")
	must(t, syscall.Kill(first, syscall.SIGKILL))
	equal(t, next(protocol.WorkerName("home", first)), protocol.EventFailure)
	second := c.Running("worker", first)
	equal(t, next(protocol.WorkerName("home", second)), protocol.EventStart)
	c.Run("restart", "subject")
	equal(t, next(protocol.WorkerName("home", second)), protocol.EventStop)

	a := c.add("a")
	equal(t, next("a"), protocol.EventStart)
	pool, err := client.NewPool([]string{a.Calls}, client.PoolOptions{Token: c.Token("client"), System: "PRD"})
	must(t, err)
	defer pool.Close()
	_, err = pool.Call(t.Context(), "work", nil)
	must(t, err)

	hold(t, a, 3)
	c.await("a", "to report its load", func(m client.Member) bool { return m.Load == 3 })
	c.await(protocol.WorkerName("a", a.Running("worker")), "to report its load", func(m client.Member) bool { return m.Load == 3 })
	expectHTTP(t, a.URL+"/release", http.StatusOK, "")
	c.await("a", "to be idle", func(m client.Member) bool { return m.Load == 0 })

	a.Run("stop")
	equal(t, next("a"), protocol.EventStop)
	equal(t, a.Wait(), 0)
}

func TestRefusedInstanceEndsWithOneLine(t *testing.T) {
	t.Parallel()
	c := newCluster(t, systemtest.Options{Plain: true})
	a := c.add("a")
	forged, err := protocol.ParseToken(c.join)
	must(t, err)
	forged.Secret[0]++
	for _, refused := range []struct {
		want   string
		change func(*systemtest.Options)
	}{
		{"token", func(o *systemtest.Options) { o.Token = forged.Text() }},
		{"$WEFT_TOKEN", func(o *systemtest.Options) { o.Token = "" }},
		{"needs the scope instance", func(o *systemtest.Options) { o.Token = c.Token("client") }},
		{"the name a is taken", func(o *systemtest.Options) { o.Flags = []string{"--instance", "a"} }},
		{"the system WFT, not PRD", func(o *systemtest.Options) { o.Flags = []string{"--system", "PRD"} }},
		{"write HOST:PORT", func(o *systemtest.Options) { o.Join = "127.0.0.1" }},
		{"cannot name an instance", func(o *systemtest.Options) { o.Flags = []string{"--instance", "a b"} }},
		{"is in use by process", func(o *systemtest.Options) { o.Flags = []string{"--dir", a.Dir} }},
	} {
		options := c.options("b")
		refused.change(&options)
		output := systemtest.Launch(t, options).Exits(1)
		contains(t, output, refused.want)
		equal(t, strings.Count(output, "\n")-strings.Count(output, "serving metrics"), 1)
	}
	equal(t, int(c.member("a").PID), a.PID())
}

func TestInstanceWaitsForCentralServicesAndGivesUp(t *testing.T) {
	t.Parallel()
	c := newCluster(t, systemtest.Options{Plain: true})
	central := c.Running("central")
	must(t, syscall.Kill(central, syscall.SIGSTOP))

	hasty := c.options("hasty")
	hasty.Flags = append(hasty.Flags, "--join-timeout", "1500ms")
	givingUp, waiting, stopped := systemtest.Launch(t, hasty), systemtest.Launch(t, c.options("a")), systemtest.Launch(t, c.options("b"))
	contains(t, givingUp.Exits(1), "gave up on "+c.Central+" after 1.5s")
	waiting.AwaitOutput(`msg="waiting for central services" at=` + c.Central)
	stopped.AwaitOutput("waiting for central services")
	contains(t, summary(t, stopped.Run("ps", "--json")), "b/icm:starting", "/central:unreachable")
	stopped.Run("stop")
	equal(t, stopped.Wait(), 0)

	must(t, syscall.Kill(central, syscall.SIGCONT))
	c.await("a", "to run", func(m client.Member) bool { return m.State == protocol.StateRunning })
}

func TestCrashedInstanceGetsItsNameBack(t *testing.T) {
	t.Parallel()
	c := newCluster(t, systemtest.Options{Plain: true})
	a, next := c.add("a"), c.watch()
	a.Signal(syscall.SIGKILL)
	a.Wait()
	again := c.options("a")
	again.Home = a.Home
	a = c.up("a", again)
	equal(t, next("a"), protocol.EventFailure)
	equal(t, next("a"), protocol.EventStart)
	c.expectAnswer(a.Calls, "work", "a")
}

func TestCrashedSystemGetsItsInstanceBack(t *testing.T) {
	t.Parallel()
	c := newCluster(t, systemtest.Options{App: subject, Plain: true})
	c.Run("drain", "home")
	central := c.Running("central")
	c.Signal(syscall.SIGKILL)
	testenv.Eventually(t, "the system to die", func() bool { return c.Exited() && !systemtest.Alive(central) })
	again := systemtest.Up(t, systemtest.Options{App: subject, Plain: true, Args: []string{"home", c.ledger}, Flags: []string{"--instance", "home"}, Home: c.Home})
	contains(t, again.Run("instances"), again.Calls, ",drained")
}

func TestWorkersOfAJoinedInstance(t *testing.T) {
	t.Parallel()
	c := newCluster(t, systemtest.Options{})
	a := c.add("a")
	surroundings, err := c.call(a.Calls, "surroundings", "")
	must(t, err)
	if contains(t, surroundings, "PATH="); strings.Contains(surroundings+a.Output(), c.join) {
		t.Error("the join token reached a worker or the log")
	}

	news, err := c.admin.Subscribe(t.Context(), "news")
	must(t, err)
	_, err = c.call(a.Calls, "publish", "hello")
	must(t, err)
	message, err := news.Next(t.Context())
	must(t, err)
	equal(t, string(message.Data), "hello")

	c.add("b", "only.b")
	testenv.Eventually(t, "a's worker to call b's", func() bool {
		answer, _ := c.call(a.Calls, "relay", "only.b")
		return answer == "b"
	})

	_, err = c.call(a.Calls, "lock", "42")
	must(t, err)
	if _, err := c.admin.TryLock(t.Context(), client.Exclusive("orders", "42")); !errors.Is(err, client.ErrConflict) {
		t.Fatalf("the worker does not hold the lock: %v", err)
	}
	must(t, syscall.Kill(a.Running("worker"), syscall.SIGKILL))
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	_, err = c.admin.Lock(ctx, client.Exclusive("orders", "42"))
	must(t, err)
	equal(t, testenv.Must(c.admin.Stats(ctx)).ExpiredLeases, 0) // so the controller has freed it
}

func TestInstanceServesWhileCentralServicesAreAway(t *testing.T) {
	t.Parallel()
	c := newCluster(t, systemtest.Options{})
	a, b := c.add("a"), c.add("b", "only.b")
	named := c.NewToken("batch", "call")
	callElsewhere := func() error {
		pool, err := client.NewPool([]string{a.Calls}, client.PoolOptions{Token: named})
		must(t, err)
		defer pool.Close()
		_, err = pool.Call(t.Context(), "only.b", nil)
		return err
	}
	testenv.Eventually(t, "a to learn of b and of the token", func() bool { return callElsewhere() == nil })

	central := c.Running("central")
	must(t, syscall.Kill(central, syscall.SIGSTOP))
	icm := a.Running("icm")
	must(t, syscall.Kill(icm, syscall.SIGKILL))
	a.Running("icm", icm)
	must(t, callElsewhere())
	expectHTTP(t, a.URL, http.StatusOK, "a")
	awaitSummary(t, func() string { return a.Run("ps", "--json") },
		"a/controller:running a/icm:running a/subject/1:running /central:unreachable b/controller:unreachable")
	b.Run("drain", "b")

	must(t, syscall.Kill(central, syscall.SIGKILL))
	c.await("b", "to report what happened meanwhile", func(m client.Member) bool { return m.Drained })
	equal(t, c.offered(), "a")
}

func TestInstanceSharesADirectoryWithCentralServices(t *testing.T) {
	t.Parallel()
	c := newCluster(t, systemtest.Options{Plain: true})
	options := c.options("a")
	options.Flags = append(options.Flags, "--dir", c.Dir)
	a := systemtest.Launch(t, options)
	c.Await("worker", "to run", func(row server.ProcessStatus) bool { return row.State == "running" })
	awaitSummary(t, func() string { return c.Run("ps", "--json") }, "/controller:running /central:running a/controller:running a/icm:running a/subject/1:running")
	equal(t, c.Run("restart"), "restarted central\nrestarted icm\nrestarted subject/1\n")
	equal(t, c.Run("restart", "icm"), "restarted icm\n")
	c.Run("drain", "a")
	contains(t, c.Run("instances"), "running,drained")
	c.Run("stop")
	equal(t, a.Wait()+c.Wait(), 0)
}

func TestInstanceWhoseTokenIsRevokedSaysSoAndServesOn(t *testing.T) {
	t.Parallel()
	c := newCluster(t, systemtest.Options{})
	a := c.add("a")
	c.Run("token", "revoke", "hosts")
	a.AwaitOutput("is out of touch with its system")
	contains(t, a.Run("ps"), "a is out of touch with its system", "revoked")
	expectHTTP(t, a.URL, http.StatusOK, "a")
	a.Run("stop")
}

func TestStateDirectoryMayHaveAnyName(t *testing.T) {
	t.Parallel()
	home := filepath.Join(t.TempDir(), "a,b %2C")
	must(t, os.Mkdir(home, 0o700))
	c := newCluster(t, systemtest.Options{App: subject, Plain: true, Home: home})
	_, err := c.call(c.Calls, "lock", "42")
	must(t, err)
}
