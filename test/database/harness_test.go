// Package database_test runs the weft command against SQLite and PostgreSQL.
package database_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

func TestMain(m *testing.M) { systemtest.MainPlain(m) }

var (
	check    = testenv.Check
	contains = systemtest.Contains
)

// weft runs a command in a directory, and returns its output if it exits as expected.
func weft(t *testing.T, home string, env []string, wantCode int, args ...string) string {
	t.Helper()
	cmd := exec.Command(systemtest.Build(t, "cmd/weft"), args...)
	cmd.Dir = home
	cmd.Env = append(cmd.Environ(), env...)
	p := systemtest.Start(t, cmd)
	if code := p.Wait(); code != wantCode {
		t.Fatalf("weft %v exited with %d, want %d", args, code, wantCode)
	}
	expectNoPassword(t, p.Output())
	return p.Output()
}

func using(url string) []string { return []string{"WEFT_DATABASE=" + url} }

func remote(s *systemtest.System, token string) []string {
	return []string{"WEFT_CENTRAL=" + s.Central, "WEFT_TOKEN=" + token}
}

func expectNoPassword(t *testing.T, text string) {
	t.Helper()
	if at := strings.Index(text, pgtest.Password); at >= 0 {
		t.Errorf("the password follows %q", text[max(0, at-200):at])
	}
}

func expectNoStart(t *testing.T, options systemtest.Options, reason string) {
	t.Helper()
	s := systemtest.Launch(t, options)
	if s.Wait() == 0 {
		t.Error("it exited with 0")
	}
	contains(t, s.Output(), reason)
	expectNoPassword(t, s.Output())
}

func stop(s *systemtest.System) {
	s.Run("stop")
	s.Wait()
}

func dial(t *testing.T, address, token string) *client.Client {
	t.Helper()
	c, err := client.Dial(t.Context(), address, client.WithToken(token))
	check(t, err)
	return c
}

func expectReply(t *testing.T, url string) {
	t.Helper()
	if reply := systemtest.Get(url); reply.Status == 0 || reply.Status >= http.StatusInternalServerError {
		t.Error(reply)
	}
}

// fencingToken takes and releases a lock.
func fencingToken(t *testing.T, address, token string) uint64 {
	t.Helper()
	c := dial(t, address, token)
	defer c.Close()
	lock, err := c.Lock(t.Context(), client.Exclusive("orders", "42"))
	check(t, err)
	return lock.Token()
}

// audited returns a line for each entry of the audit log.
func audited(t *testing.T, s *systemtest.System, flags ...string) (lines []string) {
	t.Helper()
	var entries []server.AuditEntry
	check(t, json.Unmarshal([]byte(s.Run(slices.Concat([]string{"audit", "--json"}, flags)...)), &entries))
	for _, e := range entries {
		lines = append(lines, fmt.Sprintf("%s: %s %s (%s) %s", e.Who, e.Action, e.Target, e.Detail, e.Failure))
	}
	return lines
}
