package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
)

// network is a cluster on hosts of its own, where only flags are given and the ports are the standard ones.
type network struct {
	*cluster
	hub   host
	hosts map[string]host
}

func newNetwork(t *testing.T, options systemtest.Options, listen string) network {
	t.Helper()
	hub := newHub(t)
	options.Prefix, options.StandardPorts = hub.prefix(), true
	if listen != "" {
		options.Flags = []string{"--listen", listen}
	}
	dial := func(ctx context.Context, _ string) (net.Conn, error) { return hub.dial(ctx, hub.address+":3200") }
	return network{newCluster(t, options, client.WithDialer(dial)), hub, map[string]host{}}
}

func (n network) optionsOn(name string) systemtest.Options {
	if _, exists := n.hosts[name]; !exists {
		n.hosts[name] = n.hub.attach("to-"+name, 11+len(n.hosts))
	}
	options := n.options(name)
	options.Prefix, options.StandardPorts, options.Join = n.hosts[name].prefix(), true, n.hub.address+":3200"
	return options
}

func (n network) port(name string) string { return n.hosts[name].address + ":3300" }

// setDelay calls from the instance's own host, which no cut hinders.
func (n network) setDelay(name string, delay time.Duration) {
	n.t.Helper()
	pool, err := client.NewPool([]string{"127.0.0.1:3300"}, client.PoolOptions{Token: n.Token("client"), Dial: n.hosts[name].dial})
	must(n.t, err)
	defer pool.Close()
	_, err = client.CallJSON[bool](n.t.Context(), pool, "delay", delay)
	must(n.t, err)
}

// trap returns once a call is running on the instance that will not end by itself.
func (n network) trap(name string) {
	n.t.Helper()
	n.setDelay(name, time.Hour)
	before := n.runs()
	testenv.Eventually(n.t, "a call to run on "+name, func() bool {
		for id, instances := range n.runs() {
			if before[id] == nil && instances[0] == name {
				return true
			}
		}
		return false
	})
}

func TestThreeHostsUnderCallsFromEveryPolicy(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, systemtest.Options{}, "10.77.0.1")
	instances := map[string]*systemtest.System{}
	for _, name := range []string{"a", "b", "c"} {
		instances[name] = n.up(name, n.optionsOn(name))
		equal(t, n.member(name).FunctionAddress, n.port(name))
	}
	tr := n.startTraffic(client.PoolOptions{Dial: n.hub.dial})
	for name := range instances {
		tr.awaitUseOf(name)
	}

	t.Log("slow c")
	n.setDelay("c", 100*time.Millisecond)
	tr.sample(10)
	testenv.Eventually(t, "only the policy of performance to avoid c", func() bool { // a stall can make the others look as slow
		shares := tr.sample(90)
		t.Log(shares)
		ofC := func(policy string) float64 { return float64(shares[policy]["c"]) / float64(total(shares[policy])) }
		return ofC("performance") < 0.15 && ofC("round-robin") > 0.25
	})

	t.Log("drain c, with slow calls in flight")
	n.Run("drain", "c")
	ranOnC := func() (count int) {
		for _, instances := range n.runs() {
			count += strings.Count(strings.Join(instances, ""), "c")
		}
		return count
	}
	drainedAt := ranOnC()
	tr.sample(50)
	equal(t, ranOnC(), drainedAt)
	equal(t, n.offered(), "a b")
	n.Run("resume", "c")
	n.setDelay("c", 0)
	tr.awaitUseOf("c")
	tr.expectNoFailure()

	t.Log("kill a")
	n.trap("a")
	instances["a"].Signal(syscall.SIGKILL)
	n.expectLossOf(tr, "a", n.port("a"))
	again := n.optionsOn("a")
	again.Home = instances["a"].Home
	n.up("a", again)
	tr.awaitUseOf("a")
	tr.expectNoFailure()

	t.Log("cut b off until it has lost its lease")
	next := n.watch()
	n.trap("b")
	n.hub.cut("to-b")
	n.expectLossOf(tr, "b", n.port("b"))
	equal(t, next("b"), protocol.EventFailure)
	equal(t, n.offered(), "a c")
	n.expectHTTP(n.hosts["b"], "b")
	n.setDelay("b", 0)
	n.hub.mend("to-b")
	equal(t, next("b"), protocol.EventStart)
	contains(t, instances["b"].AwaitOutput(`(?s).*in touch with its system again`)[0], "out of touch")
	tr.awaitUseOf("b")
	tr.expectNoFailure()

	tr.stop()
	runs := n.runs()
	for id, instances := range runs {
		if len(instances) > 1 {
			t.Errorf("the call %s ran on %v", id, instances)
		}
	}
	for id, instance := range tr.answered {
		if !slices.Equal(runs[id], []string{instance}) {
			t.Errorf("%s answered the call %s, which ran on %v", instance, id, runs[id])
		}
	}
}

// expectHTTP asks on a host's own loopback.
func (n network) expectHTTP(h host, want string) {
	n.t.Helper()
	conn, err := h.dial(n.t.Context(), "127.0.0.1:8000")
	must(n.t, err)
	defer conn.Close()
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	reply, err := io.ReadAll(conn)
	must(n.t, err)
	contains(n.t, string(reply), "200 OK", "\r\n\r\n"+want)
}

func TestAddressesAndTLSOffLoopback(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, systemtest.Options{App: subject, Plain: true, Config: "[central]\naddress = \":3200\"\n"}, "")
	n.await("home", "to advertise the host's address", func(m client.Member) bool { return m.FunctionAddress == "10.77.0.1:3300" })

	wildcard := n.optionsOn("a")
	wildcard.Flags = append(wildcard.Flags, "--listen", "0.0.0.0")
	n.up("a", wildcard)
	equal(t, n.member("a").FunctionAddress+" "+n.member("a").HTTPAddress, "10.77.0.11:3300 10.77.0.11:8000")

	shut := n.optionsOn("b")
	shut.Config = "[functions]\naddress = \"127.0.0.1:3300\"\n"
	n.up("b", shut).AwaitText("other hosts cannot call this instance", "functions.address")

	socket, err := n.hosts["a"].dial(t.Context(), "10.77.0.1:3200")
	must(t, err)
	defer socket.Close()
	must(t, tls.Client(socket, &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS13}).HandshakeContext(t.Context()))

	mispinned, err := protocol.ParseToken(n.join)
	must(t, err)
	mispinned.Pin[0]++
	deceived := n.optionsOn("c")
	deceived.Token = mispinned.Text()
	contains(t, systemtest.Launch(t, deceived).Exits(1), "is not the one that the token pins")

	// A worker on another host takes its locks over TLS too.
	pool, err := client.NewPool([]string{n.port("a")}, client.PoolOptions{Token: n.Token("client"), Dial: n.hub.dial})
	must(t, err)
	defer pool.Close()
	_, err = pool.Call(t.Context(), "lock", []byte("42"))
	must(t, err)
	if _, err := n.admin.TryLock(t.Context(), client.Exclusive("orders", "42")); !errors.Is(err, client.ErrConflict) {
		t.Errorf("the worker does not hold the lock: %v", err)
	}
}
