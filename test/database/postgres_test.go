package database_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func TestOnlyWritesNeedPostgreSQL(t *testing.T) {
	t.Parallel()
	postgres := pgtest.Private(t)
	s := systemtest.Up(t, systemtest.Options{App: "examples/shop", Database: postgres.URL(t)})
	billing := s.NewToken("billing", "locks")
	for _, row := range s.Processes() {
		expectNoPassword(t, string(testenv.Must(os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", row.PID)))))
		if row.Role == "worker" {
			expectNoPassword(t, string(testenv.Must(os.ReadFile(fmt.Sprintf("/proc/%d/environ", row.PID)))))
		}
	}

	postgres.Stop(t)
	worker := s.Running("worker")
	check(t, syscall.Kill(worker, syscall.SIGKILL))
	s.Running("worker", worker)
	fencingToken(t, s.Central, billing)
	s.Run("call", "shop.echo")
	expectReply(t, s.URL)
	for _, command := range []string{"token create other locks", "group set --force BATCH app1_00", "backup file", "audit"} {
		contains(t, weft(t, s.Home, nil, 1, strings.Fields(command)...), "the system database", "unavailable")
	}

	postgres.Start(t)
	s.NewToken("other", "locks")
	testenv.Eventually(t, "the failures to be audited", func() bool { return len(audited(t, s, "--failed")) == 3 })
	expectNoPassword(t, s.Output())
}

func TestAnotherStateDirectoryMustAdoptTheDatabase(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	first, second := systemtest.Up(t, systemtest.Options{Database: url}), systemtest.Options{Home: t.TempDir(), Database: url}
	billing := first.NewToken("billing", "locks")
	expectNoStart(t, second, "other central services are using it")
	before, paused := fencingToken(t, first.Central, billing), first.Running("central")

	// The first host is cut off for long enough to lose its connection.
	check(t, syscall.Kill(paused, syscall.SIGSTOP))
	pgtest.Exec(t, url, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()`)
	expectNoStart(t, second, "weft restore --adopt")
	weft(t, second.Home, using(url), 0, "restore", "--adopt")
	if after := fencingToken(t, systemtest.Up(t, second).Central, billing); after <= before {
		t.Errorf("token %d came after %d", after, before)
	}
	_ = syscall.Kill(paused, syscall.SIGCONT) // its controller may have replaced it
	first.AwaitOutput(`other central services are using it`)
	if systemtest.Alive(paused) {
		t.Error("the replaced central services run on")
	}
}
