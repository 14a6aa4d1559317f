// Package settings tests weft config and weft scale on a running system.
package settings

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func TestMain(m *testing.M) { systemtest.MainPlain(m) }

const subject = "test/apps/subject"

func get(s *systemtest.System, path string) string {
	return strings.TrimSpace(systemtest.Get(s.URL + path).String())
}

func serving(s *systemtest.System, role string) (pids []int) {
	for _, p := range s.Processes() {
		if string(p.Role) == role && p.State == "running" {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

// values returns each row of "weft config get" as its value, source and instances.
func values(t *testing.T, s *systemtest.System, args ...string) string {
	t.Helper()
	var rows []struct {
		Value     json.RawMessage
		Source    string
		Instances []string
	}
	testenv.Check(t, json.Unmarshal([]byte(s.Run(append([]string{"config", "get", "--json"}, args...)...)), &rows))
	var lines []string
	for _, row := range rows {
		lines = append(lines, fmt.Sprintf("%s %s %s", strings.Join(strings.Fields(string(row.Value)), ""), row.Source, row.Instances))
	}
	return strings.Join(lines, "; ")
}

func expect[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSettingsOfARunningSystem(t *testing.T) {
	options := systemtest.Options{App: subject, Flags: []string{"--instance", "one", "--workers", "2"}, Config: "deploy.probation = '0s'\napp.env.REGION = 'east'"}
	one := systemtest.Up(t, options)
	two := systemtest.Up(t, systemtest.Options{Join: one.Central, Token: one.Token("admin"), Flags: []string{"--instance", "two"}})
	two.AwaitServing()
	testenv.Eventually(t, "the given number of workers on the other instance", func() bool { return len(serving(two, "worker")) == 2 })
	refused := func(want string, args ...string) {
		t.Helper()
		output, err := one.Command(args...).CombinedOutput()
		if err == nil || !strings.Contains(string(output), want) {
			t.Errorf("%v: got %s (%v), want %s", args, output, err, want)
		}
	}

	expect(t, values(t, one, "--app", "subject", "workers"), "2 flag [one]; 2 given [two]")
	expect(t, values(t, one, "app.env"), `"east" release [one two]`)
	expect(t, values(t, one, "app.routes"), `["/"] default [one two]`)
	expect(t, values(t, one, "deploy.probation"), `"0s" file [one]; "1s" default [two]`)
	systemtest.Contains(t, one.Run("config", "get"), "http.idle_timeout", "app.slots")

	// Scaling keeps the workers that there are.
	before := serving(two, "worker")
	one.Run("scale", "subject", "1")
	one.Run("scale", "--instance", "two", "subject", "3")
	after := serving(two, "worker")
	expect(t, len(serving(one, "worker")), 1)
	expect(t, len(after) == 3 && slices.Contains(before, after[0]), true)
	systemtest.Contains(t, one.Run("config", "get", "app.workers"), "database, for subject on two")
	one.Run("config", "unset", "--app", "subject", "--instance", "two", "workers")
	expect(t, values(t, one, "app.workers"), "1 database [one two]")

	one.Run("config", "set", "--app", "subject", "env.REGION", `west "2"`)
	expect(t, get(two, "/?do=env&it=REGION"), `200 west "2"`)

	icm := serving(one, "icm")[0]
	one.Run("config", "set", "--instance", "two", "http.liveness_path", "/alive")
	expect(t, get(two, "/alive"), "200 live")
	expect(t, get(one, "/_weft/live"), "200 live")
	expect(t, serving(one, "icm")[0], icm)

	// A value that new workers cannot start with is not kept.
	broken := filepath.Join(t.TempDir(), "broken")
	testenv.Check(t, os.WriteFile(broken, nil, 0o600))
	refused("has no database", "config", "set", "--app", "subject", "args", "--", "-fail-while", broken)
	expect(t, values(t, one, "app.args"), "[] default [one two]")
	expect(t, get(one, "/?do=env&it=REGION"), `200 west "2"`)

	refused("app.workers is 0", "scale", "subject", "0")
	refused("did you mean subject", "scale", "subjetc", "2")
	refused("did you mean two", "config", "set", "--instance", "tow", "http.idle_timeout", "1m")
	refused("did you mean http.idle_timeout", "config", "get", "http.idle_timout")
	refused("http.body_timeout", "config", "unset", "http.body_timeout")

	// What is stored outlasts a restart, and overrides the flag.
	one.Run("stop")
	options.Home = one.Home
	again := systemtest.Up(t, options)
	expect(t, get(again, "/?do=env&it=REGION"), `200 west "2"`)
	expect(t, len(serving(again, "worker")), 1)
	again.AwaitText("app.workers")
	systemtest.Contains(t, again.Run("config", "list"), "/alive", "app.env.REGION")
}
