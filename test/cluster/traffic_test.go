package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
)

const (
	callersPerPool = 3
	// pace leaves the machine time for the other tests.
	pace = 15 * time.Millisecond
)

var policies = map[string]client.Policy{"round-robin": client.RoundRobin, "session": client.SessionBalanced, "performance": client.PerformanceBalanced}

// traffic calls "work" through a pool of each policy, with an ID for every call.
type traffic struct {
	t    *testing.T
	stop func()

	mu       sync.Mutex
	answered map[string]string         // by ID: the instance
	failed   map[string]error          // by ID
	shares   map[string]map[string]int // by policy and instance, since the last reset
	open     map[string]bool           // IDs
}

func (c *cluster) startTraffic(options client.PoolOptions) *traffic {
	c.t.Helper()
	tr := &traffic{t: c.t, answered: map[string]string{}, failed: map[string]error{}, open: map[string]bool{}}
	tr.reset()
	running, stop := context.WithCancel(c.t.Context())
	var callers sync.WaitGroup
	for name, policy := range policies {
		options.Policy = policy
		pool, err := c.admin.Pool(running, "", options)
		must(c.t, err)
		c.t.Cleanup(func() { pool.Close() })
		for caller := range callersPerPool {
			callers.Go(func() {
				for i := 0; running.Err() == nil; i++ {
					tr.call(pool, name, fmt.Sprintf("%s.%d.%d", name, caller, i))
					time.Sleep(pace)
				}
			})
		}
	}
	tr.stop = func() {
		stop()
		callers.Wait()
	}
	c.t.Cleanup(tr.stop)
	return tr
}

func (tr *traffic) call(pool *client.Pool, policy, id string) {
	tr.locked(func() { tr.open[id] = true })
	instance, err := pool.Call(tr.t.Context(), "work", []byte(id))
	tr.locked(func() {
		if delete(tr.open, id); err != nil {
			tr.failed[id] = err
			return
		}
		tr.answered[id] = string(instance)
		tr.shares[policy][string(instance)]++
	})
}

func (tr *traffic) locked(use func()) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	use()
}

// reset waits for the calls that are open now, and counts shares afresh.
func (tr *traffic) reset() {
	tr.t.Helper()
	var earlier []string
	tr.locked(func() { earlier = slices.Collect(maps.Keys(tr.open)) })
	tr.await("the open calls to end", func() bool { return !slices.ContainsFunc(earlier, func(id string) bool { return tr.open[id] }) })
	tr.locked(func() {
		tr.shares = map[string]map[string]int{}
		for name := range policies {
			tr.shares[name] = map[string]int{}
		}
	})
}

func (tr *traffic) await(what string, condition func() bool) {
	tr.t.Helper()
	testenv.Eventually(tr.t, what, func() (met bool) {
		tr.locked(func() { met = condition() })
		return met
	})
}

// sample returns where the next calls of each policy ran.
func (tr *traffic) sample(calls int) (shares map[string]map[string]int) {
	tr.t.Helper()
	tr.reset()
	tr.await("every policy to make its calls", func() bool {
		shares = map[string]map[string]int{}
		for policy, counts := range tr.shares {
			if shares[policy] = maps.Clone(counts); total(counts) < calls {
				return false
			}
		}
		return true
	})
	return shares
}

func total(counts map[string]int) (sum int) {
	for _, count := range counts {
		sum += count
	}
	return sum
}

func (tr *traffic) awaitUseOf(instance string) {
	tr.t.Helper()
	tr.reset()
	tr.await("every policy to use "+instance, func() bool {
		return !slices.ContainsFunc(slices.Collect(maps.Values(tr.shares)), func(counts map[string]int) bool { return counts[instance] == 0 })
	})
}

// takeFailures returns the calls that have failed since it was last called, once those that are open now have ended.
func (tr *traffic) takeFailures() (failed map[string]error) {
	tr.t.Helper()
	tr.reset()
	tr.locked(func() { failed, tr.failed = tr.failed, map[string]error{} })
	return failed
}

func (tr *traffic) expectNoFailure() {
	tr.t.Helper()
	for id, err := range tr.takeFailures() {
		tr.t.Errorf("the call %s failed: %v", id, err)
	}
}

// runs returns the instances on which each call ran, from the ledger.
func (c *cluster) runs() map[string][]string {
	c.t.Helper()
	text, err := os.ReadFile(c.ledger)
	must(c.t, err)
	runs := map[string][]string{}
	for line := range strings.Lines(string(text)) {
		id, instance, _ := strings.Cut(strings.TrimSpace(line), " ")
		runs[id] = append(runs[id], instance)
	}
	return runs
}

// expectLossOf checks that only calls in flight to one instance failed, and that the others go on without it.
func (c *cluster) expectLossOf(tr *traffic, name, address string) {
	c.t.Helper()
	tr.await("a call to "+name+" to fail", func() bool { return len(tr.failed) > 0 })
	tr.sample(20) // every pool has noticed by the end of this
	failed, runs := tr.takeFailures(), c.runs()
	if len(failed) > callersPerPool*len(policies) {
		c.t.Errorf("%d calls failed, more than can have been in flight", len(failed))
	}
	for id, err := range failed {
		elsewhere := slices.ContainsFunc(runs[id], func(instance string) bool { return instance != name })
		if elsewhere || !errors.Is(err, client.ErrMayHaveRun) || !strings.Contains(err.Error(), address) {
			c.t.Errorf("the call %s ran on %v and failed, when %s was lost: %v", id, runs[id], name, err)
		}
	}
	tr.sample(50)
	tr.expectNoFailure()
}
