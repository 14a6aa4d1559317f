package components

import (
	"database/sql"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

type database struct{ driver, dsn string }

func databaseAt(t *testing.T, url string) database {
	if url == "" {
		return database{"sqlite", filepath.Join(t.TempDir(), "main.db") + "?_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)"}
	}
	return database{"pgx", url}
}

func (d database) entries(t *testing.T) (entries string) {
	t.Helper()
	db := testenv.Must(sql.Open(d.driver, d.dsn))
	defer db.Close()
	must(t, db.QueryRow("SELECT string_agg(text, ', ' ORDER BY text) FROM entries").Scan(&entries))
	return entries
}

// env is for a subject that runs alone, with a system's central services.
func (d database) env(s *systemtest.System) []string {
	return []string{"WEFT_DRIVER_MAIN=" + d.driver, "WEFT_DSN_MAIN=" + d.dsn, "WEFT_CENTRAL=" + s.Central, "WEFT_TOKEN=" + s.Token("client")}
}

func dialAdmin(t *testing.T, s *systemtest.System) *client.Client {
	c := testenv.Must(client.Dial(t.Context(), s.Central, client.WithToken(s.Token("admin"))))
	t.Cleanup(func() { c.Close() })
	return c
}

// rebuilt returns the subject as another binary, whose step has not run.
func rebuilt(t *testing.T, label string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "subject")
	testenv.WriteProgram(t, path, append(testenv.Must(os.ReadFile(systemtest.BuildPlain(t, subject))), label...))
	return path
}

func TestStepRunsOnceForEachBinary(t *testing.T) {
	t.Parallel()
	home, d := t.TempDir(), databaseAt(t, pgtest.URL(t))
	plant(t, home, "dsn", d.dsn+"\n")
	args := []string{withHandler, "-database", "-grpc=127.0.0.1:0"}
	s := systemtest.Up(t, systemtest.Options{App: subject, Plain: true, Home: home, Args: append(args, "-label=1"),
		Config: quickDeploys + "[app]\nworkers = 2\n[app.data_sources.main]\ndriver = \"pgx\"\ndsn_file = \"dsn\"\n"})
	deploy := func(label string) []string {
		return slices.Concat([]string{"deploy", rebuilt(t, label), "-label=" + label}, args)
	}
	s.Run(deploy("2")...)
	expect(t, "a transaction", post(s.URL+"/entries/order", nil), "ok2")

	remove := plant(t, home, "step.fails", "no such column")
	contains(t, s.Refused(deploy("3")...), "the one-time step 1 of 1 failed: no such column")
	remove()
	plant(t, home, "dsn", "postgres://shop:"+pgtest.Password+"@127.0.0.1:port/shop")
	output := s.RefusedAsLate(slices.Concat([]string{systemtest.BuildPlain(t, subject), "-label=4"}, args),
		"did not get its data sources", "the data source main", "withheld")
	if strings.Contains(output+s.Output(), pgtest.Password) {
		t.Error("the password is in the output")
	}
	expect(t, "the old release", get(s.URL), "ok2")
	expect(t, "entries", d.entries(t), "order, step 1, step 2")
}

func TestMissingDataSourceIsNamed(t *testing.T) {
	t.Parallel()
	p := alone(t, t.TempDir(), nil, "-database")
	expect(t, "exit status", p.Wait(), 1)
	contains(t, p.Output(), "the data source main: it is not configured; set $WEFT_DRIVER_MAIN and $WEFT_DSN_MAIN")
	s := systemtest.Up(t, systemtest.Options{App: subject, Plain: true})
	contains(t, s.Refused("deploy", systemtest.BuildPlain(t, subject), "-database"), "[app.data_sources.main]")
}

func TestDataSourceIsGivenToARunningSystem(t *testing.T) {
	t.Parallel()
	s := systemtest.Up(t, systemtest.Options{App: subject, Plain: true, Args: []string{withHandler}, Config: quickDeploys})
	binary, d := rebuilt(t, "2"), databaseAt(t, "")
	plant(t, s.Home, "dsn", d.dsn)
	set := func(key, value string) { s.Run("config", "set", "--app=subject", "data_sources.main."+key, value) }
	set("driver", d.driver)
	contains(t, s.Refused("deploy", binary, withHandler, "-database"), "set driver, and dsn or dsn_file")
	set("dsn", d.dsn)
	s.Run("deploy", binary, withHandler, "-database")
	set("dsn_file", filepath.Join(s.Home, "dsn"))
	expect(t, "a transaction", post(s.URL+"/entries/order", nil), "ok")

	s.Run("deploy", "--create", "--name=second", "--set=data_sources.main.driver="+d.driver, "--set=data_sources.main.dsn="+d.dsn, binary, "-database")
	if listed := s.Run("config", "list"); strings.Count(listed, "(hidden)") != 1 || strings.Contains(listed, d.dsn) {
		t.Errorf("want only the dsn of second, hidden:\n%s", listed)
	}
	contains(t, s.Refused("deploy", "--set=secrets.KEY=/nonexistent", binary), "cannot read /nonexistent")
	expect(t, "stored by a failed deploy", strings.Contains(s.Run("config", "list"), "secrets"), false)
	contains(t, s.Refused("deploy", "--set=workers", binary), "KEY=VALUE")
	contains(t, s.Refused("deploy", "--set=http.idle_timeout=1s", binary), "not one application's")
}

func TestStepsDoNotOverlap(t *testing.T) {
	t.Parallel()
	s, d := systemtest.Up(t, systemtest.Options{Plain: true}), databaseAt(t, "")
	admin := dialAdmin(t, s)
	plant(t, s.Home, "step.waits", "")
	first := alone(t, s.Home, d.env(s), "-database", "-label=1")
	first.AwaitOutput("step 1")
	second := alone(t, s.Home, d.env(s), "-database", "-label=2")
	testenv.Eventually(t, "the second to wait", func() bool {
		for _, err := range admin.Waiters(t.Context(), client.Filter{}) {
			return err == nil
		}
		return false
	})
	expect(t, "the second's output", second.Output(), "")
	plant(t, s.Home, "finish", "")
	second.AwaitOutput("start pages")
	expect(t, "entries", d.entries(t), "step 1, step 2")
}

// line carries one connection. Once it is deaf, nothing comes back.
type line struct {
	address string
	deaf    atomic.Bool
	back    net.Conn
}

func newLine(t *testing.T, to string) *line {
	l := testenv.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { l.Close() })
	n := &line{address: l.Addr().String()}
	go func() {
		var err error
		if n.back, err = l.Accept(); err != nil {
			return
		}
		defer n.back.Close()
		forth := testenv.Must(net.Dial("tcp", to))
		defer forth.Close()
		go func() { _, _ = io.Copy(n, forth) }()
		_, _ = io.Copy(forth, n.back)
	}()
	return n
}

func (n *line) Write(p []byte) (int, error) {
	if n.deaf.Load() {
		return len(p), nil
	}
	return n.back.Write(p)
}

// The paused holder is never told that its lock is gone, so only the database can stop it.
func TestCommitOfAPausedHolderIsRefused(t *testing.T) {
	t.Parallel()
	pgtest.Both(t, func(t *testing.T, url string) {
		t.Parallel()
		s, d := systemtest.Up(t, systemtest.Options{Plain: true}), databaseAt(t, url)
		start := func(label string, env ...string) (*systemtest.Process, string) {
			address := systemtest.FreeAddress(t)
			p := alone(t, s.Home, append(d.env(s), env...), "-database", "-addr", address, "-label", label)
			testenv.Eventually(t, "the port", func() bool { return accepts(address) })
			return p, fmt.Sprintf("http://%s/entries/%s", address, label)
		}
		_, successorURL := start("successor")
		line := newLine(t, s.Central)
		holder, holderURL := start("holder", "WEFT_CENTRAL="+line.address)

		body, sending := io.Pipe()
		outcome := systemtest.InBackground(func() string { return post(holderURL, body) })
		testenv.Must(sending.Write([]byte("x")))
		holder.AwaitOutput("writing holder")
		holder.Signal(syscall.SIGSTOP)
		line.deaf.Store(true)
		removed := testenv.Must(dialAdmin(t, s).Remove(t.Context(), client.Filter{Key: client.Exclusive("entries", "all").Key}))
		expect(t, "locks removed", len(removed), 1)
		expect(t, "the successor", post(successorURL, nil), "oksuccessor")

		holder.Signal(syscall.SIGCONT)
		sending.Close()
		contains(t, <-outcome, "the transaction has lost its locks, and was not committed: the database has seen a token above")
		expect(t, "entries", d.entries(t), "step holder, step successor, successor")
	})
}
