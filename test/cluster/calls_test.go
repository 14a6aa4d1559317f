package cluster

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
)

func (c *cluster) awaitAnswer(address, function, want string) {
	c.t.Helper()
	testenv.Eventually(c.t, "an answer to "+function, func() bool {
		answer, _ := c.call(address, function, "")
		return answer == want
	})
}

func TestARollingDrainFailsNoCall(t *testing.T) {
	t.Parallel()
	c := newCluster(t, systemtest.Options{})
	lacking := c.add("lacking")
	c.add("a", "some")
	c.add("b", "some")
	c.order("drain", "b")
	c.awaitAnswer(lacking.Calls, "some", "a")

	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	var answers atomic.Int64
	for _, policy := range []client.Policy{client.RoundRobin, client.SessionBalanced, client.PerformanceBalanced} {
		pool, err := c.admin.Pool(ctx, "", client.PoolOptions{Policy: policy, MaxWait: testenv.Patience})
		must(t, err)
		defer pool.Close()
		callers.Go(func() {
			for pace := time.Tick(5 * time.Millisecond); ctx.Err() == nil; <-pace {
				if _, err := pool.Call(t.Context(), "some", nil); err != nil {
					t.Errorf("policy %d: %v", policy, err)
					return
				}
				answers.Add(1)
			}
		})
	}
	defer callers.Wait()
	defer stop()
	for range 3 {
		for _, turn := range [][2]string{{"b", "a"}, {"a", "b"}} {
			c.order("resume", turn[0])
			c.order("drain", turn[1])
		}
	}
	if answers.Load() == 0 {
		t.Error("no call was answered")
	}
}

func TestAFunctionOfAnInstanceOutOfServiceIsWaitedFor(t *testing.T) {
	t.Parallel()
	c := newCluster(t, systemtest.Options{Plain: true})
	a := c.add("a")
	c.add("b", "only.b")
	c.awaitAnswer(a.Calls, "only.b", "b")
	impatient, err := client.NewPool([]string{a.Calls}, client.PoolOptions{Token: c.Token("client"), MaxWait: 300 * time.Millisecond})
	must(t, err)
	defer impatient.Close()
	patient, err := c.admin.Pool(t.Context(), "", client.PoolOptions{MaxWait: testenv.Patience})
	must(t, err)
	defer patient.Close()

	for state, orders := range map[string][2]string{"drained": {"drain b", "resume b"}, "stopped": {"instance stop b", "instance start b"}} {
		c.order(strings.Fields(orders[0])...)
		waited := make(chan error)
		go func() {
			_, err := patient.Call(t.Context(), "only.b", nil)
			waited <- err
		}()
		testenv.Eventually(t, "a call to say that b is "+state, func() bool {
			_, err := impatient.Call(t.Context(), "only.b", nil)
			failure := err.(*client.CallError) //nolint:errorlint // every error of a call is one
			equal(t, failure.Reason, client.ErrCallUnavailable)
			return strings.Contains(failure.Message, `"only.b" runs only on b, which is `+state)
		})
		if state == "stopped" {
			contains(t, c.remote(c.Token("admin"), "resume", "b").Exits(1), "takes no calls, because it is stopped", "weft instance start b")
		}
		c.order(strings.Fields(orders[1])...)
		must(t, <-waited)
	}
}

func TestAWorkersFirstCallNeedsNoCentralServices(t *testing.T) {
	t.Parallel()
	c := newCluster(t, systemtest.Options{Plain: true})
	a := c.add("a")
	c.add("b", "only.b")
	c.awaitAnswer(a.Calls, "only.b", "b")
	c.Run("stop")
	answer, err := c.call(a.Calls, "relay", "only.b")
	must(t, err)
	equal(t, answer, "b")
}

func TestCallInTheDirectoryOfAJoinedInstance(t *testing.T) {
	t.Parallel()
	c := newCluster(t, systemtest.Options{Plain: true})
	a := c.add("a", "who")
	c.add("b", "who")
	_, err := c.admin.ChangeGroup(t.Context(), protocol.GroupChange{Action: protocol.GroupSet, Group: "BATCH", Instances: []string{"b"}})
	must(t, err)
	run := func(token string, args ...string) *systemtest.Process {
		cmd := a.Command(args...)
		cmd.Env = append(cmd.Environ(), "WEFT_TOKEN="+token)
		return systemtest.Start(t, cmd)
	}
	token := c.Token("client")
	contains(t, run("", "call", "who").Exits(2), "has joined the system at "+c.Central, "set $WEFT_TOKEN")
	equal(t, run(token, "call", "--group", "BATCH", "who").Exits(0), "b")

	const hint = "check the port: central services are at 32NN, and function ports at 33NN"
	contains(t, run(token, "call", "--address", c.Central, "who").Exits(2), hint)
	contains(t, run(token, "call", "--central", a.Calls, "who").Exits(2), hint)
	contains(t, run(token, "instance", "status", "a").Exits(1), `"status" is neither a binary nor a command`, "start, stop or restart")
}

func TestAnOrderToAnInstanceThatIsLostSaysSo(t *testing.T) {
	t.Parallel()
	c := newCluster(t, systemtest.Options{Plain: true})
	a := c.add("a")
	hold(t, a, 1)
	drain := c.remote(c.Token("admin"), "drain", "a")
	a.AwaitOutput("command=drain")
	must(t, syscall.Kill(a.PID(), syscall.SIGKILL))
	contains(t, drain.Exits(1), "a was lost before it answered, so it may or may not drain")
}

func TestAnInstanceWithoutAnApplication(t *testing.T) {
	t.Parallel()
	c := newCluster(t, systemtest.Options{})
	empty := systemtest.Launch(t, systemtest.Options{Join: c.Central, Token: c.join, Flags: []string{"--dir", ".weft", "--number", "07", "--instance", "e"}})
	empty.AwaitOutput("the instance has no application")
	empty.AwaitRunning()
	awaitSummary(t, func() string { return empty.Run("ps", "--json") }, "e/controller:running e/icm:running /controller:running /central:running")
	row := decode[[]server.InstanceStatus](t, c.order("instances", "--json"))[0]
	equal(t, row.State, "empty")
	equal(t, len(row.Applications)+len(row.Workers), 0)
	equal(t, c.offered(), "")
	expectHTTP(t, "http://"+row.HTTPAddress+"/_weft/ready", http.StatusServiceUnavailable, "no worker")
	contains(t, systemtest.Start(t, c.Command("call", "--timeout", "3s", "--address", row.FunctionAddress, "work")).Exits(2), "has no running worker")
	contains(t, c.remote(c.Token("admin"), "resume", "e").Exits(1), "it has no application")

	for _, action := range []string{"restart", "stop", "start"} {
		c.order("instance", action, "e")
	}
	equal(t, c.member("e").State, "empty")
	empty.Run("stop")
	empty.Exits(0)
}
