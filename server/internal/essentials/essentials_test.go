package essentials_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/deploy"
	"github.com/weft/weft/server/internal/deploy/deployclient"
	"github.com/weft/weft/server/internal/enqueue"
	"github.com/weft/weft/server/internal/shared"
	"github.com/weft/weft/server/internal/statedir"
	"github.com/weft/weft/server/internal/store"
)

var check = testenv.Check

type memory struct {
	mutex  sync.Mutex
	values map[string][]byte
}

func (m *memory) Get(name string) []byte { return m.copy()[name] }

func (m *memory) copy() map[string][]byte {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return maps.Clone(m.values)
}

func (m *memory) Put(_ context.Context, name string, value []byte) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.values[name] = value
	return nil
}

// unopposed is a leadership whose every commit succeeds.
type unopposed struct {
	draining sync.Mutex
	table    *enqueue.Table
}

func (u *unopposed) Table() *enqueue.Table { return u.table }
func (*unopposed) Bytes() uint64           { return 0 }

func (u *unopposed) Commit() error {
	u.draining.Lock()
	defer u.draining.Unlock()
	return u.table.Drain(func([]byte) error { return nil })
}

// terms are central services that lead one after another, each in a new directory. Only the lock table and the values move along.
type terms struct {
	*central.Server
	t       *testing.T
	url     string
	options central.Options
	shared  *memory
	deploys *deploy.Service
	socket  atomic.Pointer[string] // of the latest
}

// found starts a single node.
func found(t *testing.T) *terms {
	t.Helper()
	s := &terms{t: t, url: pgtest.URL(t)}
	s.options = central.Options{Dir: t.TempDir(), Database: s.url, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)), OwnsProcess: true}
	check(t, s.open())
	t.Cleanup(func() { s.close() })
	return s
}

func (s *terms) open() error {
	options := s.options
	options.Extend = func(services *central.Server) {
		s.deploys = testenv.Must(deploy.Open(services, deploy.Options{Dir: options.Dir, Policy: config.Default().Deploy, Logger: options.Logger}))
	}
	services, err := central.Open(options)
	if err == nil {
		s.Server = services
		s.socket.Store(new(testenv.Must(statedir.Address(options.Dir, central.SocketName))))
	}
	return err
}

func (s *terms) close() error {
	s.deploys.Close()
	return s.Close()
}

// next ends a term, and begins one with a URL.
func (s *terms) next(url string) error {
	_ = s.close() // the test has looked at why it stopped
	if s.shared == nil {
		s.shared = &memory{values: map[string][]byte{}}
		for _, name := range central.SharedFiles {
			s.shared.values[name] = shared.Files(s.options.Dir).Get(name)
		}
	}
	table := enqueue.NewReplicated(enqueue.Limits{}, 1)
	check(s.t, s.Table().Snapshot(table.Apply))
	dir := s.t.TempDir()
	s.options.Dir, s.options.Database, s.options.Shared = dir, url, s.shared
	s.options.Leadership, s.options.Listener = &unopposed{table: table}, testenv.Must(statedir.Listen(dir, central.SocketName))
	s.options.Term++
	return s.open()
}

func (s *terms) tryDial(token string) (*client.Client, error) {
	return client.Dial(s.t.Context(), "unix:leader", client.WithToken(token), client.WithTTL(testenv.Patience), client.WithPatience(testenv.Patience),
		client.WithDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return statedir.DialAddress(ctx, *s.socket.Load())
		}))
}

func (s *terms) dial(token string) *client.Client {
	c := testenv.Must(s.tryDial(token))
	s.t.Cleanup(func() { c.Close() })
	return c
}

func (s *terms) admin() *client.Client {
	if s.shared != nil {
		return s.dial(string(s.shared.Get(credentials.AdminFile)))
	}
	return s.dial(string(shared.Files(s.options.Dir).Get(credentials.AdminFile)))
}

func (s *terms) change(function string, change protocol.TokenChange) string {
	return testenv.Must(client.CallJSON[protocol.IssuedToken](s.t.Context(), s.admin().Central(), function, change)).Token
}

func (s *terms) create(name string) string {
	return s.change(protocol.FunctionCreateToken, protocol.TokenChange{Name: name, Scopes: []string{"locks", "call"}})
}

func (s *terms) expectRevoked(token string) {
	s.t.Helper()
	if _, err := s.tryDial(token); !errors.Is(err, client.ErrUnauthorized) {
		s.t.Errorf("a revoked token got %v", err)
	}
}

// awaitCopy waits until the database has exactly these tokens.
func (s *terms) awaitCopy(names ...string) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprint("the database to have ", names), func() bool {
		tokens, _ := s.Store().Tokens(s.t.Context())
		return slices.EqualFunc(tokens, names, func(token store.Token, name string) bool { return token.Name == name })
	})
}

// absentDatabase returns a URL at which nobody listens, or with silent somebody who never answers.
func absentDatabase(t *testing.T, silent bool) string {
	dir := testenv.Must(os.MkdirTemp("", "weft-silent-")) // a socket's path must be short
	t.Cleanup(func() { os.RemoveAll(dir) })
	if silent {
		listener := testenv.Must(net.Listen("unix", filepath.Join(dir, ".s.PGSQL.5432")))
		t.Cleanup(func() { listener.Close() })
	}
	return "postgres://weft@/weft?port=5432&connect_timeout=3600&host=" + dir
}

func TestLeadersServeWithoutTheDatabase(t *testing.T) {
	pgtest.URL(t) // the server outlives the test
	before, percent := goleak.IgnoreCurrent(), debug.SetGCPercent(123)
	t.Cleanup(func() {
		if goleak.VerifyNone(t, before); debug.SetGCPercent(percent) != 123 {
			t.Error("the terms have left the collector's pace changed")
		}
	})
	s, ctx := found(t), t.Context()
	kept, revoked, firstAdmin := s.create("kept"), s.create("revoked"), shared.Files(s.options.Dir).Get(credentials.AdminFile)
	holder := s.dial(kept)
	lock := testenv.Must(holder.Lock(ctx, client.Exclusive("orders")))
	functions := new(client.Functions)
	functions.Register("echo", func(_ context.Context, input []byte) ([]byte, error) { return input, nil })
	testenv.Must(holder.Join(ctx, client.Member{Name: "early"}, client.JoinOptions{Functions: functions}))
	check(t, s.next(s.url))
	testenv.Must(s.dial(kept).Join(ctx, client.Member{Name: "late"}, client.JoinOptions{}))

	check(t, s.next(absentDatabase(t, true)))
	if members := s.Members(); len(members) != 2 {
		t.Errorf("the new leader begins with the members %v", members)
	}
	s.change(protocol.FunctionRevokeToken, protocol.TokenChange{Name: "revoked"})

	check(t, s.next(absentDatabase(t, false)))
	made := s.create("made")
	testenv.Must(client.CallJSON[protocol.Group](ctx, s.admin().Central(), protocol.FunctionChangeGroup,
		protocol.GroupChange{Group: "BATCH", Action: protocol.GroupSet, Instances: []string{"one"}, Force: true}))
	// The rotation ends the connection that asks for it.
	_, _ = client.CallJSON[struct{}](ctx, s.admin().Central(), protocol.FunctionRotateToken, protocol.TokenChange{Name: "admin", RevokeOld: true})

	check(t, s.next(s.options.Database))
	s.expectRevoked(revoked)
	s.expectRevoked(string(firstAdmin))
	other := s.dial(made)
	if _, err := other.TryLock(ctx, client.Exclusive("orders")); !errors.Is(err, client.ErrConflict) || lock.Context().Err() != nil {
		t.Errorf("the lock was not kept: %v, %v", err, context.Cause(lock.Context()))
	}
	testenv.Must(other.Logon(ctx, "BATCH"))
	testenv.Eventually(t, "the member to answer", func() bool {
		echo, _ := s.CallMember(ctx, "early", "echo", []byte("hello"))
		return bytes.Equal(echo, []byte("hello"))
	})
	_, err := deployclient.Client{Central: s.admin().Central()}.Apps(ctx)
	if !errors.Is(err, client.ErrCallUnavailable) || !strings.Contains(err.Error(), "system database") {
		t.Errorf("without the database, the applications gave %v", err)
	}

	check(t, s.next(s.url))
	s.awaitCopy("admin", "client", "kept", "made")
	s.expectRevoked(revoked)
	if groups := testenv.Must(s.Store().Groups(ctx)); !slices.Equal(groups["BATCH"], []string{"one"}) {
		t.Errorf("the database has the groups %v", groups)
	}
	testenv.Eventually(t, "the applications", func() bool {
		_, err := deployclient.Client{Central: s.admin().Central()}.Apps(ctx)
		return err == nil
	})
}

func TestNoRevocationIsUndoneByTheLossOfAMajority(t *testing.T) {
	s := found(t)
	first, second := s.create("first"), s.create("second")
	check(t, s.next(s.url))
	missed := s.shared.copy()
	s.change(protocol.FunctionRevokeToken, protocol.TokenChange{Name: "first"})
	s.awaitCopy("admin", "client", "second")
	s.shared = &memory{values: central.AfterLoss(missed)}
	check(t, s.next(s.url))
	s.expectRevoked(first) // which only the database knew

	check(t, s.next(absentDatabase(t, false)))
	s.change(protocol.FunctionRevokeToken, protocol.TokenChange{Name: "second"})
	s.shared = &memory{values: central.AfterLoss(s.shared.copy())}
	check(t, s.next(s.url))
	s.expectRevoked(second) // which only the member knew
}

func TestAClusterThatTheDatabaseRefusesServesNothing(t *testing.T) {
	s, wrong := found(t), pgtest.URL(t)
	check(t, s.next(s.url))
	if s.next(wrong) == nil {
		<-s.Done()
	}
	if err := s.next(wrong); !strings.Contains(fmt.Sprint(err), "is empty") {
		t.Errorf("the next leader opened with %v", err)
	}
	check(t, s.next(s.url))
	check(t, s.next(absentDatabase(t, false)))
}
