// Package pgtest gives tests a real PostgreSQL on a private socket, which is gone when their process is.
package pgtest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/weft/weft/internal/pgserver"
	"github.com/weft/weft/internal/testenv"
)

// Password is in every URL, so that tests can look for it where it must not be.
var Password = "pw" + rand.Text()

// nobody runs PostgreSQL for root, whom it refuses.
const nobody = 65534

// Server is one PostgreSQL.
type Server struct {
	bin, dir  string
	lifeline  io.Closer // the janitor tidies up when it closes
	janitor   *exec.Cmd
	databases atomic.Int64
}

var shared = sync.OnceValues(func() (*Server, error) { return launch(testenv.Must(pgserver.Programs())) })

// Both runs a test with an empty URL, which means SQLite, and with that of an empty database in PostgreSQL.
func Both(t *testing.T, test func(t *testing.T, url string)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, "") })
	t.Run("postgresql", func(t *testing.T) { test(t, URL(t)) })
}

// URL makes an empty database in the server that the tests of this process share.
func URL(tb testing.TB) string {
	tb.Helper()
	needPrograms(tb)
	s, err := shared()
	testenv.Check(tb, err)
	return s.URL(tb)
}

// Private starts a server for a test that stops it.
func Private(tb testing.TB) *Server {
	tb.Helper()
	s, err := launch(needPrograms(tb))
	testenv.Check(tb, err)
	tb.Cleanup(s.remove)
	return s
}

func needPrograms(tb testing.TB) string {
	tb.Helper()
	bin, err := pgserver.Programs()
	if err != nil {
		testenv.Skip(tb, err.Error())
	}
	return bin
}

func launch(bin string) (s *Server, err error) {
	s = &Server{bin: bin}
	if s.dir, err = os.MkdirTemp("", "weft-pg-"); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 { // the socket is then open to applications that run as other users
		if err := cmp.Or(os.Chown(s.dir, nobody, nobody), os.Chmod(s.dir, 0o711)); err != nil {
			return nil, err
		}
	}
	s.janitor = s.command("/bin/sh", "-c", `read -r _; "$0"/pg_ctl stop -s -m immediate; rm -rf "$1"`, bin, s.dir)
	if s.lifeline, err = s.janitor.StdinPipe(); err == nil {
		err = s.janitor.Start()
	}
	if err != nil {
		return nil, err
	}
	// The default collation differs from the order of bytes where it can, as in most real databases.
	const create = `echo "$PGPASSWORD" >password && "$0"/initdb -N -U weft -A scram-sha-256 --pwfile password -E UTF8 --locale C $1`
	if err = s.run("/bin/sh", "-c", create, bin, "--locale-provider icu --icu-locale en"); err != nil {
		err = s.run("/bin/sh", "-c", create, bin)
	}
	if err == nil {
		err = s.start()
	}
	if err != nil {
		s.remove()
		return nil, err
	}
	return s, nil
}

func (s *Server) remove() {
	s.lifeline.Close()
	_ = s.janitor.Wait() // it complains of a server that is stopped already
}

func (s *Server) command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.Env = s.dir, []string{"PATH=/usr/bin:/bin", "PGDATA=" + filepath.Join(s.dir, "data"), "PGPASSWORD=" + Password}
	if cmd.SysProcAttr = (&syscall.SysProcAttr{Setsid: true}); os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

func (s *Server) run(path string, args ...string) error {
	if output, err := s.command(path, args...).CombinedOutput(); err != nil {
		log, _ := os.ReadFile(filepath.Join(s.dir, "log")) // there is none before the first start
		return fmt.Errorf("%s %s: %w\n%s%s", path, args[0], err, output, log)
	}
	return nil
}

func (s *Server) start() error {
	options := "-c listen_addresses= -c fsync=off -c shared_buffers=32MB -c max_connections=200 -k " + s.dir
	return s.run(filepath.Join(s.bin, "pg_ctl"), "start", "-w", "-l", "log", "-o", options)
}

// Start starts a stopped server again.
func (s *Server) Start(tb testing.TB) {
	tb.Helper()
	testenv.Check(tb, s.start())
}

// Stop ends the server as a crash would.
func (s *Server) Stop(tb testing.TB) {
	tb.Helper()
	testenv.Check(tb, s.run(filepath.Join(s.bin, "pg_ctl"), "stop", "-w", "-m", "immediate"))
}

// Pause makes the server hang, with its connections open, until resume is called or the test ends.
func (s *Server) Pause(tb testing.TB) (resume func()) {
	tb.Helper()
	first, _, _ := strings.Cut(string(testenv.Must(os.ReadFile(filepath.Join(s.dir, "data", "postmaster.pid")))), "\n")
	signal := func(pids []string, signal syscall.Signal) {
		for _, pid := range pids {
			_ = syscall.Kill(testenv.Must(strconv.Atoi(pid)), signal) // a backend may have ended
		}
	}
	signal([]string{first}, syscall.SIGSTOP)
	children := strings.Fields(string(testenv.Must(os.ReadFile(fmt.Sprintf("/proc/%s/task/%[1]s/children", first)))))
	signal(children, syscall.SIGSTOP)
	resume = sync.OnceFunc(func() { signal(append(children, first), syscall.SIGCONT) })
	tb.Cleanup(resume)
	return resume
}

// URL makes an empty database.
func (s *Server) URL(tb testing.TB) string {
	tb.Helper()
	name := fmt.Sprint("test", s.databases.Add(1))
	Exec(tb, s.url("postgres"), "CREATE DATABASE "+name)
	return s.url(name)
}

func (s *Server) url(database string) string {
	return fmt.Sprintf("postgres://weft:%s@/%s?host=%s&port=5432", Password, database, s.dir)
}

// Exec runs SQL in the database at a URL.
func Exec(tb testing.TB, url, statements string) {
	tb.Helper()
	conn, err := pgx.Connect(tb.Context(), url)
	testenv.Check(tb, err)
	defer conn.Close(context.Background())
	_, err = conn.Exec(tb.Context(), statements)
	testenv.Check(tb, err)
}
