package failover_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server"
)

func TestEverythingCarriesOnUnderANewLeader(t *testing.T) {
	s := up(t)
	w := s.beginWork()
	since := list[server.InstanceStatus](t, s.Members[1], "instances")
	for _, step := range []func(){s.deployThroughTwoLeaders, func() { s.loseLeaderWithoutDatabase(w) }} {
		step()
		w.checkCalls()
		w.checkStored()
	}
	through := s.Leader()
	now := list[server.InstanceStatus](t, through, "instances")
	if !slices.EqualFunc(since, now, func(a, b server.InstanceStatus) bool { return a.Name == b.Name && a.Since.Equal(b.Since) }) {
		t.Errorf("the instances were %+v, and are %+v", since, now)
	}
	s.checkCommands(through)
}

// work is what a system's users have begun under the first leader.
type work struct {
	*system
	topic       *client.Subscription
	daemon      *client.Daemon
	sessionLock string
	rounds      int
}

func (s *system) beginWork() *work {
	w, ctx := &work{system: s}, s.t.Context()
	functions := new(client.Functions)
	functions.Register("echo", func(_ context.Context, input []byte) ([]byte, error) { return input, nil })
	program := s.dial(s.Members[0], s.Members[0].Token("admin"))
	testenv.Must(program.Register(ctx, "printer", functions))
	w.topic = testenv.Must(program.Subscribe(ctx, "news"))
	run(s.t, s.Members[0], "group", "set", "BATCH", "web1")
	testenv.Eventually(s.t, "a worker to have the class", func() bool {
		var err error
		w.daemon, err = s.admin.Daemons().WithKey("one").Start(ctx, "counter", client.DaemonOptions{})
		return err == nil
	})
	s.expect(0, "/visit", "1")
	w.sessionLock = s.get(1, "/edit")
	return w
}

// checkCalls needs no database.
func (w *work) checkCalls() {
	w.t.Helper()
	ctx := w.t.Context()
	testenv.Eventually(w.t, "the program to answer", func() bool {
		echo, _ := w.admin.Program("printer").Call(ctx, "echo", []byte("hello"))
		return string(echo) == "hello"
	})
	news := time.Now().String()
	testenv.Eventually(w.t, "the subscriber to be back", func() bool {
		receivers, _ := w.admin.Send(ctx, client.ToTopic("news"), []byte(news))
		return receivers == 1
	})
	for heard := ""; heard != news; { // a notice of the gap comes first
		heard = string(testenv.Must(w.topic.Next(ctx)).Data)
	}
	testenv.Eventually(w.t, "the group to have its instance", func() bool {
		logon, _ := w.admin.Logon(ctx, "BATCH")
		return len(logon.Instances) == 1 && logon.Instances[0].Name == "web1"
	})
	if _, err := w.admin.TryLock(ctx, client.Exclusive("invoice")); !errors.Is(err, client.ErrConflict) {
		w.t.Errorf("the session's lock gave %v", err)
	}
	w.get(0, "/price?is=old")
	w.get(1, "/reprice")
	testenv.Eventually(w.t, "the invalidation to arrive", func() bool { return w.get(0, "/price?is=new") == "new" })
	w.get(0, "/reprice")
}

func (w *work) checkStored() {
	w.t.Helper()
	w.rounds++
	w.expect(1, "/visits", strconv.Itoa(w.rounds))
	w.expect(0, "/visit", strconv.Itoa(w.rounds+1))
	w.expect(1, "/edit", w.sessionLock)
	daemon := w.admin.Daemons().WithKey("round " + strconv.Itoa(w.rounds)).Daemon(w.daemon.ID())
	testenv.Eventually(w.t, "the daemon to count each message once", func() bool {
		_, _ = daemon.Send(w.t.Context(), pcp.Message{}) // until the database is back
		details, _ := w.daemon.Show(w.t.Context())
		return details.Saved.Get("total") == strconv.Itoa(w.rounds)
	})
}

// deployThroughTwoLeaders pauses the leader in an upload, and replaces the next during the one-time step.
func (s *system) deployThroughTwoLeaders() {
	t, paused, gate := s.t, s.Members[0], filepath.Join(s.t.TempDir(), "gate")
	if s.Leader() != paused {
		run(t, paused, "cluster", "transfer", paused.Central)
	}
	central := paused.Running("central")
	awaitUpload, release := s.holdUploads()
	deploy := systemtest.Start(t, paused.Command("deploy", s.binary("v2"), "v2", gate))
	awaitUpload()
	signal(paused, central, syscall.SIGSTOP)
	next := s.Leader(paused)
	release()

	testenv.Eventually(t, "the step to begin", func() bool {
		_, err := os.Stat(gate)
		return err == nil || deploy.Exited()
	})
	last := s.Members[3-slices.Index(s.Members, next)]
	run(t, next, "cluster", "transfer", last.Central)
	testenv.Eventually(t, "the deploy to end", func() bool {
		os.Remove(gate)
		return deploy.Exited()
	})
	if deploy.Wait() != 0 {
		t.Fatal(deploy.Output())
	}
	for i := range s.instances { // their new workers have never reached the first member
		s.expect(i, "/release", "v2")
		s.get(i, "/visits")
	}
	signal(paused, central, syscall.SIGCONT)
	s.Await("the paused member to catch up", func(rows []server.ClusterMember) bool {
		return !slices.ContainsFunc(rows, func(row server.ClusterMember) bool { return !row.Reachable })
	})
}

func (s *system) loseLeaderWithoutDatabase(w *work) {
	t, lost := s.t, s.Leader()
	issued := testenv.Must(s.admin.CreateToken(t.Context(), "billing", "locks"))
	s.postgres.Stop(t)
	signal(lost, lost.Running("central"), syscall.SIGKILL)
	lost.Wait()
	leader := s.Leader()
	testenv.Must(s.dial(leader, issued.Token).Lock(t.Context(), client.Exclusive("orders")))
	w.checkCalls()
	s.expect(0, "/release", "v2")
	testenv.Eventually(t, "weft apps to name the database", func() bool {
		output, err := leader.Command("apps").CombinedOutput()
		return err != nil && strings.Contains(string(output), "system database")
	})
	testenv.Eventually(t, "the token to be revoked", func() bool {
		_ = leader.Command("token", "revoke", "billing").Run() // the list shows the outcome
		return !strings.Contains(run(t, leader, "token", "list"), "billing")
	})
	s.postgres.Start(t)
}

// checkCommands runs while one member is down.
func (s *system) checkCommands(leader *systemtest.System) {
	t := s.t
	follower := s.Members[slices.IndexFunc(s.Members, func(m *systemtest.System) bool { return m != leader && !m.Exited() })]
	testenv.Eventually(t, "weft ps to show each member once", func() bool {
		var states []string
		for _, row := range list[server.ProcessStatus](t, follower, "ps") {
			if row.Role == "central" && row.Member != "" {
				states = append(states, string(row.State))
			}
		}
		slices.Sort(states)
		return slices.Equal(states, []string{"running", "running", "unreachable"})
	})
	systemtest.Contains(t, follower.Run("ps"), follower.Central)

	backup := filepath.Join(t.TempDir(), "backup")
	run(t, follower, "backup", backup)
	follower.Run("stop")
	refused := systemtest.Start(t, follower.Command("restore", "--replace", backup))
	refused.Wait()
	systemtest.Contains(t, refused.Output(), "cluster's member", "empty directory")

	heir := systemtest.Options{Home: t.TempDir(), Plain: true}
	follower.Run("restore", "--dir", filepath.Join(heir.Home, ".weft"), backup)
	restored := systemtest.Up(t, heir)
	if tokens := list[struct{ Name string }](t, restored, "token", "list"); len(tokens) != 2 {
		t.Errorf("the backup has the tokens %v", tokens)
	}
	systemtest.Contains(t, restored.Run("group"), "BATCH")
}
