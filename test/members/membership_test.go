package members_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func TestSeveralMembersNeedTheSamePostgreSQL(t *testing.T) {
	c := up(t, 1)
	joining := c.Joining(c.Members[0])
	with := func(change func(*systemtest.Options)) systemtest.Options {
		options := joining
		change(&options)
		return options
	}
	refused(t, with(func(o *systemtest.Options) { o.Database = "" }), "need PostgreSQL")
	refused(t, with(func(o *systemtest.Options) { o.Database = pgtest.URL(t) }), "is not that of the system")
	refused(t, with(func(o *systemtest.Options) { o.Token = c.Members[0].Token("client") }), "admin")
	refused(t, with(func(o *systemtest.Options) { o.Flags = append(slices.Clone(o.Flags), "--system", "XYZ") }), "system WFT, not XYZ")
	refused(t, with(func(o *systemtest.Options) { o.Token = "" }), "admin.token")
	refused(t, with(func(o *systemtest.Options) { o.Flags = []string{"--join", "unix:central.sock"} }), "write HOST:PORT")
	systemtest.Contains(t, c.Members[0].Run("cluster"), "single")

	onSQLite := systemtest.Up(t, systemtest.Options{Plain: true})
	refused(t, c.Joining(onSQLite), "keep their database in SQLite")
	onSQLite.Run("stop")
	refused(t, with(func(o *systemtest.Options) { o.Home = onSQLite.Home }), "central services of their own")
}

func TestAWipedOrDamagedMemberIsRefusedAndRebuilt(t *testing.T) {
	c := up(t, 3)
	holder := c.dial(c.Members[0])
	held := c.lock(holder, "order")
	victim := c.Members[2]
	c.Members[0].Run("cluster", "transfer", victim.Central) // so that its log has entries
	crash(t, victim)
	again := c.Again(victim)
	damage := func(pattern string, at int) (undo func()) {
		path := testenv.Must(filepath.Glob(filepath.Join(victim.Dir, "raft", "*", pattern)))[0]
		whole := testenv.Must(os.ReadFile(path))
		broken := slices.Clone(whole)
		broken[at] ^= 1
		testenv.Check(t, os.WriteFile(path, broken, 0o600))
		return func() { testenv.Check(t, os.WriteFile(path, whole, 0o600)) }
	}
	undo := damage("log/*2.log", 100)
	refused(t, again, "is damaged", "weft cluster remove")
	undo()
	damage("snapshots/*/state.bin", 50)
	refused(t, again, "is damaged", "weft cluster remove")
	testenv.Check(t, os.RemoveAll(filepath.Join(victim.Dir, "raft")))
	refused(t, again, "has lost its Raft log", "old ID")

	testenv.Check(t, os.RemoveAll(victim.Dir))
	refused(t, again, "join")
	joining := c.Joining(c.Members[0])
	again.Flags, again.Token = joining.Flags, joining.Token
	refused(t, again, "a wiped member cannot come back as itself")

	c.Members[0].Run("cluster", "remove", victim.Central)
	again.Flags = []string{"--join", "127.0.0.1:99999," + c.Members[0].Central} // only the address that answers counts
	c.Members[2] = systemtest.Up(t, again)
	c.awaitVoters(3)
	c.Members[0].Run("cluster", "transfer", victim.Central)
	c.expectHeld(holder, "order", held)

	c.Members[0].Run("cluster", "remove", victim.Central) // the leader
	c.Members[2].AwaitOutput("has been removed from the cluster")
	c.awaitVoters(2)
	fails(t, c.Members[0], "cluster remove nobody", `no member has the ID, address or name "nobody"`)
	c.Members[0].AwaitListing("audit --action cluster", "cluster join", "cluster remove", "cluster transfer")
}

func TestALostMajorityIsRecoveredAboveEveryToken(t *testing.T) {
	c := up(t, 3)
	survivor, lost := c.Members[2], slices.Clone(c.Members[:2])
	kept := c.dial(lost[0])
	c.lock(kept, "long")
	lost[0].Run("cluster", "transfer", survivor.Central)
	fails(t, survivor, "cluster recover --yes", "is in use")
	crash(t, survivor)

	lost[0].Run("cluster", "transfer") // each leader skips tokens that the survivor has not heard of
	highest := c.lock(kept, "missed").Token()
	fails(t, survivor, "cluster recover --yes", "nothing was changed", "still runs")
	for _, m := range lost {
		crash(t, m)
	}
	fails(t, survivor, "cluster recover", "has the log up to index", "nothing was changed")
	systemtest.Contains(t, survivor.Run("cluster", "recover", "--yes"), "1 locks under long leases stay", "no lock is granted for 10s")
	survivor = c.Restart(survivor)
	fresh := c.dial(survivor)
	if stats := testenv.Must(fresh.Stats(t.Context())); stats.Locks != 1 {
		t.Errorf("%d locks were kept", stats.Locks)
	}

	foreign := c.Again(lost[1])
	foreign.Flags = []string{"--join", survivor.Central}
	refused(t, foreign, "a member of another cluster")
	returned := []*systemtest.System{systemtest.Launch(t, c.Again(lost[0])), systemtest.Launch(t, c.Again(lost[1]))}
	testenv.Eventually(t, "the old majority to give up", func() bool {
		return slices.ContainsFunc(returned, func(m *systemtest.System) bool { return strings.Contains(m.Output(), "cluster has been replaced") })
	})

	c.Members = []*systemtest.System{survivor}
	c.Add()
	c.awaitVoters(2)
	if token := c.lock(fresh, "missed").Token(); token <= highest {
		t.Errorf("token %d follows %d", token, highest)
	}
	if _, err := fresh.TryLock(t.Context(), client.Exclusive("long")); !errors.Is(err, client.ErrConflict) {
		t.Errorf("the lock under a long lease: %v", err)
	}
}
