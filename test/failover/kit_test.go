// Package failover_test changes the leader of central services under all that runs above the lock table.
package failover_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func TestMain(m *testing.M) { systemtest.Main(m) }

const config = "[deploy]\nprobation = \"0s\"\n"

var check = testenv.Check

// system is three members and two instances. Each instance, and the administrator, is given only the first member.
type system struct {
	*systemtest.Cluster
	t         *testing.T
	postgres  *pgtest.Server
	database  string
	instances []*systemtest.System
	admin     *client.Client
	browser   *http.Client
}

func up(t *testing.T) *system {
	s := &system{t: t, postgres: pgtest.Private(t), browser: &http.Client{Jar: testenv.Must(cookiejar.New(nil))}}
	s.database = s.postgres.URL(t)
	s.Cluster = systemtest.UpCluster(t, 3, systemtest.Options{Database: s.database, Plain: true, Config: config})
	first := s.Members[0]
	for i, address := range []string{first.Central, "unix:" + filepath.Join(first.Dir, "central.sock")} {
		instance := systemtest.Launch(t, systemtest.Options{Join: address, Token: first.Token("admin"), Flags: []string{"--instance", fmt.Sprint("web", i)}, Plain: true})
		instance.AwaitOutput(`msg=joined `)
		s.instances = append(s.instances, instance)
	}
	first.Run("deploy", s.binary("v1"), "v1")
	for _, instance := range s.instances {
		instance.AwaitServing()
	}
	s.admin = s.dial(first, first.Token("admin"))
	return s
}

func (s *system) dial(m *systemtest.System, token string) *client.Client {
	s.t.Helper()
	c, err := client.Dial(s.t.Context(), m.Central, client.WithToken(token), client.WithPatience(testenv.Patience), client.WithTTL(2*testenv.Patience))
	check(s.t, err)
	s.t.Cleanup(func() { c.Close() })
	return c
}

// binary returns the path of a subject that differs from that of any other release.
func (s *system) binary(release string) string {
	path := filepath.Join(s.t.TempDir(), "shop")
	subject := testenv.Must(os.ReadFile(systemtest.BuildPlain(s.t, "test/failover/subject")))
	testenv.WriteProgram(s.t, path, append(subject, release...))
	return path
}

// get returns the answer of an instance. It waits out failures, so the request must be safe to repeat.
func (s *system) get(instance int, path string) (text string) {
	s.t.Helper()
	answered := false
	defer func() {
		if !answered {
			s.t.Log(text)
		}
	}()
	testenv.Eventually(s.t, "an answer to "+path, func() bool {
		text, answered = s.try(instance, path)
		return answered
	})
	return text
}

func (s *system) try(instance int, path string) (text string, ok bool) {
	s.t.Helper()
	response, err := s.browser.Get(s.instances[instance].URL + path)
	check(s.t, err)
	defer response.Body.Close()
	return string(bytes.TrimSpace(testenv.Must(io.ReadAll(response.Body)))), response.StatusCode == http.StatusOK
}

func (s *system) expect(instance int, path, want string) {
	s.t.Helper()
	if got := s.get(instance, path); got != want {
		s.t.Errorf("%s on instance %d gave %q, want %q", path, instance, got, want)
	}
}

// holdUploads keeps every chunk of a binary from being stored, with the writer's transaction open.
func (s *system) holdUploads() (awaitOne, release func()) {
	ctx := context.Background()
	conn := testenv.Must(pgx.Connect(ctx, s.database))
	testenv.Must(conn.Exec(ctx, `BEGIN; LOCK binary_chunks IN SHARE MODE`))
	return func() {
		testenv.Eventually(s.t, "an upload to begin", func() (waits bool) {
			check(s.t, conn.QueryRow(ctx, `SELECT count(*) > 0 FROM pg_locks WHERE NOT granted`).Scan(&waits))
			return waits
		})
	}, func() { conn.Close(ctx) }
}

// signal sends one to a member's controller and central services, as if to their host.
func signal(m *systemtest.System, central int, signal syscall.Signal) {
	m.Signal(signal)
	_ = syscall.Kill(central, signal) // it may have died with its controller
}

// run repeats a command until it succeeds, since any election can cut one short.
func run(t *testing.T, m *systemtest.System, args ...string) string {
	t.Helper()
	var output []byte
	testenv.Eventually(t, fmt.Sprint("weft to run ", args), func() bool {
		var err error
		output, err = m.Command(args...).Output()
		return err == nil
	})
	return string(output)
}

func list[Row any](t *testing.T, m *systemtest.System, command ...string) (rows []Row) {
	t.Helper()
	check(t, json.Unmarshal([]byte(run(t, m, append(command, "--json")...)), &rows))
	return rows
}
