package apps_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

func (s system) awaitMembership(apps ...string) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprint("the instance to report ", apps), func() bool {
		var instances []server.InstanceStatus
		must(s.t, json.Unmarshal([]byte(s.Run("instances", "--json")), &instances))
		var workers []string
		for _, worker := range instances[0].Workers {
			workers = append(workers, worker.Applications...)
		}
		slices.Sort(workers)
		return slices.Equal(instances[0].Applications, apps) && slices.Equal(slices.Compact(workers), apps)
	})
}

func TestSecondApplicationFromDeployToUndeploy(t *testing.T) {
	t.Parallel()
	s := up(t, systemtest.Options{Flags: []string{"--name", "shop"}, Config: `deploy.probation = "0s"`})
	shop := s.fetch("/")
	s.Run("deploy", "--create", "--name", "blog", systemtest.Build(t, subject), "-tag", "blog", "-fail-while", "broken")
	s.Run("config", "set", "--app", "blog", "routes", "/blog")
	s.Run("config", "set", "--app", "blog", "env.THEME", "dark")
	s.Run("scale", "blog", "2")
	s.expect("/blog/1", "blog ")
	if got := s.fetch("/blog?do=env&it=THEME") + "," + s.fetch("/?do=env&it=THEME"); got != "dark," {
		t.Errorf("the themes are %q", got)
	}
	s.awaitMembership("blog", "shop")
	s.AwaitRunning()
	if row := s.row("blog/2", "run", running); row.App != "blog" || row.Release != 1 {
		t.Errorf("got %+v", row)
	}
	contains(t, strings.Join(strings.Fields(s.Run("ps")), " "), "LOAD RELEASE WEFT", "% 1 "+s.row("blog/1", "run", running).Version+" blog/2 worker")

	must(t, os.WriteFile(s.file("broken"), nil, 0o600))
	for _, name := range []string{"blog/1", "blog/2"} {
		must(t, syscall.Kill(s.row(name, "run", running).PID, syscall.SIGKILL))
		s.row(name, "back off", func(row server.ProcessStatus) bool { return row.State == "backoff" })
	}
	s.expect("/_weft/ready", "ready")
	s.expect("/", shop)
	s.Run("config", "set", "http.max_connections", "5000")
	contains(t, s.Refused("restart"), "restarted shop/1", "blog has no database")
	must(t, os.Remove(s.file("broken")))

	s.Run("stop", "blog")
	s.expect("/blog", "503")
	s.awaitMembership("shop")
	s.Run("start", "blog")
	s.expect("/blog", "blog ")
	s.Run("undeploy", "blog")
	s.expect("/blog", "subject ")
	s.awaitMembership("shop")
}

func TestStoredSettingThatOverridesAFlagIsPointedOut(t *testing.T) {
	t.Parallel()
	s := up(t, systemtest.Options{Plain: true, Flags: []string{"--workers", "2"}, Config: `deploy.probation = "0s"`})
	s.Run("scale", "subject", "1")
	s.Run("config", "set", "--app", "subject", "memory_limit", "4GiB")
	s.AwaitOutput("a stored setting overrides a local one.* key=app.workers ignored=2 from=flag")
	if warnings := strings.Count(s.Output(), "overrides a local one"); warnings != 1 {
		t.Errorf("%d warnings", warnings)
	}
}
