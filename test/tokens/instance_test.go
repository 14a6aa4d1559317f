package tokens_test

import (
	"maps"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

// join starts an instance whose token is in $WEFT_TOKEN, or else in a file.
func (s system) join(name, token, file string) system {
	s.t.Helper()
	s.System = systemtest.Up(s.t, systemtest.Options{
		App: subject, Join: s.Central, Token: token, Flags: []string{"--instance", name}, Prefix: "export WEFT_TOKEN_FILE='" + file + "'",
	})
	return s
}

func TestInstancesAndTheirWorkersLastThroughARotation(t *testing.T) {
	s := start(t, systemtest.Options{})
	old, caller := s.issue("create", "host", "instance"), s.Token("client")
	follower, fixed := s.join("follower", "", s.write("host.token", old)), s.join("fixed", old, "")
	contains(t, follower.call(caller, "hold", "follower"), "ok")
	contains(t, fixed.call(caller, "hold", "fixed"), "ok")
	before := s.held()

	s.write("host.token", s.issue("rotate", "host", "--overlap", "1s"))
	testenv.Eventually(t, "the overlap to end", func() bool { return s.refuses(old) })
	s.Crash("central")
	late := s.issue("create", "late", "call")
	for _, instance := range []system{follower, fixed} {
		instance.awaitCall(late, "who", "ok: late")
		contains(t, instance.call(caller, "hold", instance.Calls), "ok")
		if strings.Contains(instance.Output(), "lost the lock") {
			t.Error("a worker lost its lock")
		}
	}
	now := s.held()
	if maps.DeleteFunc(now, func(key, _ string) bool { return before[key] == "" }); len(now) != 2 || !maps.Equal(now, before) {
		t.Errorf("the locks were %v, and are %v", before, now)
	}
	follower.awaitCall(caller, "ask", "ok: app:subject")

	observer := s.dial(caller)
	for name, instance := range map[string]system{"follower": follower, "fixed": fixed} {
		worker := instance.Running("worker")
		must(t, syscall.Kill(worker, syscall.SIGKILL))
		s.lock(observer, name)
	}
	if stats, err := observer.Stats(s.ctx); err != nil || stats.ExpiredLeases > 0 {
		t.Errorf("%d leases ran out, where the controllers should have ended them; %v", stats.ExpiredLeases, err)
	}
}

func TestRevokingAnInstancesTokenEndsItsWorkersAndNoOthers(t *testing.T) {
	s := start(t, systemtest.Options{})
	caller := s.Token("client")
	revoked, other := s.join("one", s.issue("create", "one", "instance"), ""), s.join("two", s.issue("create", "two", "instance"), "")
	contains(t, revoked.call(caller, "hold", "one"), "ok")
	contains(t, other.call(caller, "hold", "two"), "ok")
	s.Run("token", "revoke", "one")
	revoked.AwaitOutput("lost the lock: .*revoked")
	contains(t, revoked.call(caller, "hold", "more"), "error: ", "revoked")
	contains(t, other.call(caller, "hold", "more"), "ok")
	systemtest.Launch(t, systemtest.Options{App: subject, Join: s.Central, Token: caller}).Exits(1, "needs the scope instance")
}
