package message_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/store"
)

func (s *system) token(name string, scopes ...string) string {
	return s.changeToken(protocol.FunctionCreateToken, protocol.TokenChange{Name: name, Scopes: scopes})
}

func (s *system) changeToken(function string, change protocol.TokenChange) (secret string) {
	return testenv.Must(client.CallJSON[protocol.IssuedToken](s.ctx, s.admin().Central(), function, change)).Token
}

func (s *system) workerOf(token string) *peer {
	issuer := testenv.Must(protocol.ParseToken(token))
	return s.dial(client.WithToken(credentials.WorkerToken(issuer, credentials.NewWorkerName(issuer.Name, "shop")).Text()))
}

func (s *system) ended(m interface {
	Done() <-chan struct{}
	Err() error
},
) error {
	s.tb.Helper()
	select {
	case <-m.Done():
	case <-s.ctx.Done():
		s.tb.Fatal("the membership goes on")
	}
	return m.Err()
}

func TestASecretThatIsReplacedLateTakesOverOnOpenConnections(t *testing.T) {
	s, file := start(t), filepath.Join(t.TempDir(), "token")
	check(t, os.WriteFile(file, []byte(s.token("job", "locks")), 0o600))
	p := s.dial(client.WithTokenFile(file))
	owner, lease := p.NewOwner("job"), p.Lease()
	testenv.Must(owner.Lock(s.ctx, client.Exclusive("a")))
	next := s.changeToken(protocol.FunctionRotateToken, protocol.TokenChange{Name: "job"})
	fails(t, errOf(owner.HandOver(s.ctx, time.Minute)), "use the new one", client.ErrUnauthorized)

	check(t, os.WriteFile(file, []byte(next), 0o600))
	testenv.Must(s.dial().Adopt(s.ctx, testenv.Must(owner.HandOver(s.ctx, time.Minute))))
	equal(t, p.Lease(), lease)
}

func TestAnAdminRegainsItsScopeWithALateSecret(t *testing.T) {
	s, file := start(t), filepath.Join(t.TempDir(), "token")
	check(t, os.WriteFile(file, []byte(s.token("boss", "admin")), 0o600))
	p := s.dial(client.WithTokenFile(file), client.WithTTL(6*time.Second))
	next := s.changeToken(protocol.FunctionRotateToken, protocol.TokenChange{Name: "boss"})
	change := func() error {
		return errOf(p.ChangeGroup(s.ctx, protocol.GroupChange{Action: protocol.GroupSet, Group: "G"}))
	}
	fails(t, change(), "admin", client.ErrCallForbidden)
	check(t, os.WriteFile(file, []byte(next), 0o600))
	testenv.Eventually(t, "the new secret to be used", func() bool { return change() == nil })
}

func TestRevokingEndsStreamsAndMembersAtOnce(t *testing.T) {
	s := start(t)
	token := s.token("job", "instance", "register:P")
	p, absent := s.dial(client.WithToken(token), client.WithTTL(time.Hour)), s.dial(client.WithToken(token), client.WithTTL(time.Hour))
	topic, w, program := testenv.Must(p.Subscribe(s.ctx, "t")), s.watch(p), testenv.Must(p.Register(s.ctx, "P", new(client.Functions)))
	s.join(absent, client.Member{Name: "absent"})
	s.join(s.dial(), client.Member{Name: "other"})
	absent.cut()
	s.restart() // after which only the lease says whose the absent member is
	s.receive(topic, "(missed)")

	s.changeToken(protocol.FunctionRevokeToken, protocol.TokenChange{Name: "job"})
	equal(t, names(s.Members()), "[other]")
	fails(t, s.ended(program), "", client.ErrUnauthorized)
	fails(t, errOf(topic.Next(s.ctx)), "", client.ErrUnauthorized)
	var err error
	for err == nil {
		_, err = w.Next(s.ctx)
	}
	fails(t, err, "", client.ErrUnauthorized)
}

func TestRevokingASecretFailsOnlyTheMembersWithoutTheNewOne(t *testing.T) {
	s := start(t)
	old := s.token("job", "call")
	var current atomic.Pointer[string]
	current.Store(&old)
	follower := s.join(s.dial(client.WithTokenSource(func() (protocol.Token, error) { return protocol.ParseToken(*current.Load()) })), client.Member{Name: "follower"})
	s.join(s.dial(client.WithToken(old), client.WithTTL(time.Hour)), client.Member{Name: "thief"})
	w := s.watch(s.dial())
	current.Store(new(s.changeToken(protocol.FunctionRotateToken, protocol.TokenChange{Name: "job", RevokeOld: true})))
	s.expect(w, "failure thief")
	check(t, follower.Err())
	equal(t, names(s.Members()), "[follower]")
}

func TestARetiredSecretEndsStreamsWithItsLease(t *testing.T) {
	s := start(t)
	p := s.dial(client.WithToken(s.token("job", "call")), client.WithTTL(4*time.Second))
	m := s.join(p, client.Member{Name: "m"})
	s.changeToken(protocol.FunctionRotateToken, protocol.TokenChange{Name: "job"})
	p.cut()
	testenv.Eventually(t, "the lease to end", func() bool { return len(s.Members()) == 0 })
	p.mend()
	fails(t, s.ended(m), "rotated", client.ErrUnauthorized)
	fails(t, errOf(p.Send(s.ctx, client.ToAll(), nil)), "rotated", client.ErrCallForbidden)
}

func TestANameMustFitItsKind(t *testing.T) {
	s := start(t)
	admin := s.admin()
	for _, m := range []client.Member{
		{Kind: protocol.KindProgram, Program: "Q", Name: "printer"},
		{Kind: protocol.KindProgram, Program: "Q", Name: "P#1"},
		{Kind: protocol.KindProgram, Program: "Q", Name: "Q#2#1"},
		{Kind: protocol.KindClient, Name: "Q#1"},
		{Kind: protocol.KindWorker, Name: "fake"},
		{Kind: protocol.KindWorker, Name: "/1"},
	} {
		fails(t, errOf(admin.Join(s.ctx, m, client.JoinOptions{})), "does not fit", client.ErrInvalid)
	}
	testenv.Must(admin.Register(s.ctx, "a/b#c", new(client.Functions)))
}

func TestAnInstanceTakesItsNameFromAClient(t *testing.T) {
	s := start(t)
	squatter, w := s.join(s.dial(), client.Member{Name: "a"}), s.watch(s.dial())
	s.join(s.admin(), instance("a"))
	s.expect(w, "failure a", "start a")
	fails(t, s.ended(squatter), "taken by the instance", client.ErrConflict)
}

func TestAWorkerJoinsOnlyAnInstanceOfItsIssuer(t *testing.T) {
	s := start(t)
	own, other := s.token("own", "instance"), s.token("other", "instance")
	worker := func(pid int) client.Member {
		return client.Member{Kind: protocol.KindWorker, Instance: "a", Name: protocol.WorkerName("a", pid)}
	}
	early, foreign := s.join(s.workerOf(own), worker(1)), s.join(s.workerOf(other), worker(2))
	s.join(s.dial(client.WithToken(own)), instance("a"))
	fails(t, s.ended(foreign), "another token", client.ErrForbidden)
	s.restart()
	for _, p := range []*peer{s.workerOf(other), s.dial(client.WithToken(other))} {
		fails(t, errOf(p.Join(s.ctx, worker(3), client.JoinOptions{})), "another token", client.ErrForbidden)
	}
	s.join(s.workerOf(own), worker(3))
	check(t, early.Err())
}

func TestAnEmptiedDatabaseIsReported(t *testing.T) {
	var log strings.Builder
	s := start(t, func(o *central.Options) {
		testenv.Must(credentials.Load(o.Dir)) // as a controller does before the first start
		o.Logger = slog.New(slog.NewTextHandler(&log, nil))
	})
	warnings := func() int {
		s.stop()
		return strings.Count(log.String(), "the system database was missing or empty")
	}
	s.restart()
	equal(t, warnings(), 0)
	check(t, os.Truncate(filepath.Join(s.options.Dir, store.FileName), 0))
	s.open()
	equal(t, warnings(), 1)
}
