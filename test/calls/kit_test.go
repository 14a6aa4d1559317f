// Package calls tests pools, destinations, weft call and weft ping.
package calls

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"sync"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

// The client is what is tested, and has the race detector in this process. test/functions runs the other end under it.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // several tests mostly wait; the command line overrides it
	systemtest.MainPlain(m)
}

var policies = map[string]client.Policy{"round robin": client.RoundRobin, "session": client.SessionBalanced, "performance": client.PerformanceBalanced}

// fakePorts starts ports named a, b, c...
func fakePorts(t testing.TB, count int) (ports []*fakePort) {
	for i := range count {
		ports = append(ports, newFakePort(t, fmt.Sprintf("%c", 'a'+i)))
	}
	return ports
}

func poolOver(t testing.TB, options client.PoolOptions, ports ...*fakePort) *client.Pool {
	var addresses []string
	for _, port := range ports {
		addresses = append(addresses, port.address)
	}
	if options.Token == "" {
		options.Token = fakeToken.Text()
	}
	return openPool(t, options, addresses...)
}

func openPool(t testing.TB, options client.PoolOptions, addresses ...string) *client.Pool {
	options.MaxSilence = cmp.Or(options.MaxSilence, testenv.Patience) // so that a stall is not taken for a fault
	pool, err := client.NewPool(addresses, options)
	testenv.Check(t, err)
	t.Cleanup(func() { pool.Close() })
	return pool
}

func mustCall(t testing.TB, to client.Callable, function string) string {
	t.Helper()
	output, err := to.Call(t.Context(), function, nil)
	testenv.Check(t, err)
	return string(output)
}

// shares makes calls from several callers and counts who answered.
func shares(t testing.TB, to client.Callable, callers, each int) map[string]int {
	var (
		mutex sync.Mutex
		group sync.WaitGroup
	)
	counts := map[string]int{}
	for range callers {
		group.Go(func() {
			for range each {
				name, err := to.Call(t.Context(), "who", nil)
				if err != nil {
					t.Error(err)
					return
				}
				mutex.Lock()
				counts[string(name)]++
				mutex.Unlock()
			}
		})
	}
	group.Wait()
	return counts
}

// awaitConnected makes calls until the pool has a connection to each of its endpoints.
func awaitConnected(t testing.TB, pool *client.Pool) {
	t.Helper()
	testenv.Eventually(t, "every endpoint to be connected", func() bool {
		mustCall(t, pool, "who")
		for _, e := range pool.Endpoints() {
			if e.Connections == 0 || e.Err != nil {
				return false
			}
		}
		return true
	})
}

func statusOf(pool *client.Pool, port *fakePort) client.EndpointStatus {
	for _, e := range pool.Endpoints() {
		if e.Address == port.address {
			return e
		}
	}
	return client.EndpointStatus{}
}

func inBackground(ctx context.Context, to client.Callable, function string, input []byte) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := to.Call(ctx, function, input)
		result <- err
	}()
	return result
}

// wantError checks a call's error for its kinds and a part of its text.
func wantError(t testing.TB, err error, text string, kinds ...error) {
	t.Helper()
	if _, ok := errors.AsType[*client.CallError](err); !ok {
		t.Fatalf("got %v, want a CallError with %q", err, text)
	}
	systemtest.Contains(t, err.Error(), text)
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			t.Errorf("%q is not %q", err, kind)
		}
	}
}

// keepCalls makes a port hand over its calls of "keep" unanswered.
func keepCalls(port *fakePort) <-chan *fakeCall {
	kept := make(chan *fakeCall, 1<<14)
	port.onCall(func(call *fakeCall) {
		if call.Function == "keep" {
			kept <- call
		} else {
			call.sign()
		}
	})
	return kept
}
