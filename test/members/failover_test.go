package members_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"syscall"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func (c cluster) expectHeld(through *client.Client, name string, held *client.Lock) {
	c.t.Helper()
	if _, err := through.TryLock(c.t.Context(), client.Exclusive(name)); !errors.Is(err, client.ErrConflict) {
		c.t.Fatalf("a second lock on %s: %v", name, err)
	}
	testenv.Check(c.t, held.Context().Err())
}

func TestANodeGrowsAndKeepsItsLocksThroughEveryChangeOfLeader(t *testing.T) {
	c := up(t, 1)
	first := c.Members[0]
	systemtest.Contains(t, first.Run("cluster"), "single", first.Central)
	holder, rival := c.dial(first), c.dial(first)
	held := c.lock(holder, "order")
	granted := make(chan *client.Lock, 1)
	go func() {
		lock, _ := rival.Lock(t.Context(), client.Exclusive("order"))
		granted <- lock
	}()
	highest := held.Token()
	check := func(step string) {
		t.Helper()
		c.expectHeld(holder, "order", held)
		next := c.lock(holder, step)
		if next.Token() <= highest {
			t.Fatalf("%s: token %d follows %d", step, next.Token(), highest)
		}
		highest = next.Token()
	}

	c.Add()
	c.Add()
	c.awaitVoters(3)
	testenv.Eventually(t, "the clients to learn of the members", func() bool { return len(holder.Cluster()) == 3 && len(rival.Cluster()) == 3 })
	check("grown")

	var opened struct{ Owner string }
	through := c.follower()
	testenv.Check(t, json.Unmarshal([]byte(postUntilServed(t, through, "/v1/owners", "open", `{"ttl": "10m"}`)), &opened))
	path, request := "/v1/owners/"+opened.Owner+"/lock", `{"locks": [{"name": "once", "key": [], "mode": "X"}]}`
	answer := postUntilServed(t, through, path, "lock", request)
	killed := c.Leader()
	crash(t, killed)
	check("killed")
	if again := postUntilServed(t, c.follower(), path, "lock", request); again != answer {
		t.Errorf("the resend got %s, not %s", again, answer)
	}
	c.Restart(killed)
	c.awaitVoters(3)

	paused := c.Leader()
	process := paused.Running("central")
	testenv.Check(t, syscall.Kill(process, syscall.SIGSTOP))
	c.Leader(paused)
	check("paused")
	testenv.Check(t, syscall.Kill(process, syscall.SIGCONT))
	c.awaitVoters(3)

	systemtest.Contains(t, c.follower().Run("cluster", "transfer", paused.Central), "the leader is", paused.Central)
	check("handed back")

	for _, m := range slices.Clone(c.Members) { // as in an upgrade
		m.Run("stop")
		m.Wait()
		c.Restart(m)
		c.awaitVoters(3)
	}
	check("upgraded")

	testenv.Check(t, held.Unlock(t.Context()))
	if lock := <-granted; lock == nil || lock.Token() <= highest {
		t.Fatalf("the waiter got %v after token %d", lock, highest)
	}
}

func TestAMinorityRefusesAndTheWholeClusterRestarts(t *testing.T) {
	c := up(t, 3)
	holder := c.dial(c.Members[0])
	held := c.lock(holder, "order")
	alone := c.Leader()
	for _, m := range c.Members {
		if m != alone {
			crash(t, m)
		}
	}
	testenv.Eventually(t, "the leader to step down", func() bool { return alone.Command("cluster").Run() != nil })
	fails(t, alone, "lock --wait 0 other -- true", "no leader", "majority")
	if status, answer := post(t, alone, "/v1/owners", "open", "{}"); status != http.StatusServiceUnavailable {
		t.Errorf("the HTTP API answered %d %s", status, answer)
	}
	crash(t, alone)
	for _, m := range slices.Clone(c.Members) {
		c.Restart(m)
	}
	c.expectHeld(holder, "order", held)
}
