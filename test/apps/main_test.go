// Package apps_test runs several applications, their users and programs through the weft command.
package apps_test

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

const subject = "test/apps/subject"

var must, contains = testenv.Check, systemtest.Contains

func TestMain(m *testing.M) {
	os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	systemtest.Main(m)
}

type system struct {
	*systemtest.System
	t *testing.T
}

func up(t *testing.T, options systemtest.Options) system {
	t.Helper()
	options.App = subject
	return system{systemtest.Up(t, options), t}
}

func launch(t *testing.T, options systemtest.Options) system {
	t.Helper()
	options.App = subject
	return system{systemtest.Launch(t, options), t}
}

func (s system) fetch(path string) string {
	return systemtest.Post(systemtest.Web, s.URL+path, nil).Text()
}

// shell runs a command as a child of the default application's worker.
func (s system) shell(command string) string {
	return strings.TrimSpace(s.fetch("/?do=shell&it=" + url.QueryEscape(command)))
}

func (s system) expect(path, prefix string) {
	s.t.Helper()
	if got := s.fetch(path); !strings.HasPrefix(got, prefix) {
		s.t.Errorf("%s: got %q, want %q", path, got, prefix)
	}
}

func (s system) file(name string) string { return filepath.Join(s.Home, name) }

func (s system) row(name, what string, condition func(server.ProcessStatus) bool) (found server.ProcessStatus) {
	s.t.Helper()
	testenv.Eventually(s.t, name+" to "+what, func() bool {
		return slices.ContainsFunc(s.Processes(), func(row server.ProcessStatus) bool {
			found = row
			return row.Name == name && condition(row)
		})
	})
	return found
}

func running(row server.ProcessStatus) bool { return row.State == "running" }
func ended(row server.ProcessStatus) bool   { return row.LastExit != nil }
