package components

import (
	"encoding/json"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

func TestOrderOfStartAndStop(t *testing.T) {
	stopDuringARequest := func(t *testing.T, p *systemtest.Process, dir, url string) {
		slow := systemtest.InBackground(func() string { return get(url + "/slow") })
		p.AwaitOutput("request begun")
		p.Signal(syscall.SIGTERM)
		p.AwaitOutput("draining\n")
		plant(t, dir, "finish", "")
		expect(t, "the last request", <-slow, "ok")
		expect(t, "exit status", p.Wait(), 0)
		expect(t, "events", events(p), "start core, start search, start pages, request begun, draining, request ended, stop pages, stop search, stop core, main returns")
	}
	t.Run("under Weft", func(t *testing.T) {
		t.Parallel()
		s := systemtest.Up(t, systemtest.Options{App: subject, PlainWeft: true, Args: []string{withHandler}})
		stopDuringARequest(t, s.Process, s.Home, s.URL)
	})
	t.Run("alone", func(t *testing.T) {
		t.Parallel()
		dir, address := t.TempDir(), systemtest.FreeAddress(t)
		p := alone(t, dir, nil, "-addr", address)
		testenv.Eventually(t, "the port", func() bool { return accepts(address) })
		stopDuringARequest(t, p, dir, "http://"+address)
	})
}

func TestCoreFailureEndsAProgramThatRunsAlone(t *testing.T) {
	t.Parallel()
	for file, want := range map[string]string{"core.start": "the service core did not start: no licence", "core.run": "the core service core failed: no licence"} {
		dir := t.TempDir()
		plant(t, dir, file, "no licence")
		p := alone(t, dir, nil)
		expect(t, "exit status", p.Wait(), 1)
		contains(t, p.Output(), want)
	}
}

// states gives a letter for the service in each worker.
func states(t *testing.T, s *systemtest.System, service string) (letters string) {
	t.Helper()
	var rows []server.ServiceStatus
	must(t, json.Unmarshal([]byte(s.Run("services", "--json")), &rows))
	for _, row := range rows {
		if row.Name == service {
			letters += string(row.State[:1])
		}
	}
	return letters
}

func TestServiceCommands(t *testing.T) {
	t.Parallel()
	a := systemtest.Up(t, systemtest.Options{App: subject, Args: []string{withHandler}, Config: "[instance]\nname = \"a\"\n[app]\nworkers = 2\n"})
	b := systemtest.Up(t, systemtest.Options{App: subject, Args: []string{withHandler}, Config: "[instance]\nname = \"b\"\n", Join: a.Central, Token: a.Token("admin")})
	expect(t, "at first", states(t, a, "pages"), "rrrr")

	contains(t, a.Run("service", "stop", "subject", "search"), "search is stopped (instances: 2, workers: 4)")
	expect(t, "after a stop", states(t, a, "search")+states(t, a, "pages"), "sssswwww")
	expect(t, "a lookup", get(b.URL), "the service is not available: pages is waiting: it needs search")
	contains(t, a.Refused("service", "start", "subject", "pages"), "b: ", "subject/1: pages is waiting: it needs search")

	must(t, syscall.Kill(b.Running("worker"), syscall.SIGKILL))
	b.Await("worker", "to be replaced", func(row server.ProcessStatus) bool { return row.Restarts > 0 && row.State == "running" })
	expect(t, "in a new worker", states(t, a, "search"), "ssss")

	a.Run("service", "start", "--instance", "b", "subject", "search")
	expect(t, "after a start on one instance", states(t, a, "pages"), "wwrr")
	expect(t, "a lookup", get(b.URL), "ok")

	plant(t, b.Home, "search.run", "index \x1b[2J corrupt")
	b.AwaitOutput("weft: the service search failed: index")
	testenv.Eventually(t, "the dependant to stop", func() bool { return strings.Count(states(t, a, "pages"), "w") > 2 })
	if listing := a.Run("service", "list", "subject"); !strings.Contains(listing, "corrupt") || strings.Contains(listing, "\x1b") {
		t.Errorf("the listing is %q", listing)
	}
	a.Run("service", "start", "subject", "search")
	expect(t, "after a start", states(t, a, "pages"), "rrrr")

	contains(t, a.Refused("service", "stop", "subject", "core"), "core is a core service")
	contains(t, a.Refused("service", "stop", "subject", "serch"), `"serch"`, "search")
	contains(t, a.Refused("service", "stop", "subjekt", "search"), `"subjekt"`, "subject")
	contains(t, a.Refused("services", "subjekt"), `"subjekt"`)
	contains(t, a.Refused("service", "stop", "--instance", "c", "subject", "search"), `"c"`, "weft instances")
	a.AwaitListing("audit --target=subject", "service stop", "search on all instances")

	asClient := a.Command("service", "stop", "--central", a.Central, "subject", "search")
	asClient.Env = append(asClient.Environ(), "WEFT_TOKEN="+a.Token("client"))
	if p := systemtest.Start(t, asClient); p.Wait() == 0 {
		t.Error("the client token stopped a service")
	}
	expect(t, "after the refusals", states(t, a, "pages"), "rrrr")

	plant(t, b.Home, "core.run", "no licence")
	b.AwaitOutput(`msg=ended .*reason="the core service core failed: no licence"`)
	b.AwaitRunning()
}

func TestUnreadyReleaseFailsItsDeploy(t *testing.T) {
	t.Parallel()
	s := systemtest.Up(t, systemtest.Options{App: subject, Plain: true, Args: []string{withHandler, "-label=1"}, Config: quickDeploys + "[app]\nready_path = \"/ready\"\n"})
	binary := systemtest.BuildPlain(t, subject)
	for file, want := range map[string]string{
		"core.start":   "the service core did not start: cold",
		"unready-path": `not ready: GET /ready: status 503: "cold"`,
	} {
		remove := plant(t, s.Home, file, "cold")
		s.RefusedAsLate([]string{binary, withHandler, "-label=2"}, want)
		expect(t, "the old release", get(s.URL), "ok1")
		remove()
	}

	remove := plant(t, s.Home, "unready", "warming up")
	deploy := systemtest.Start(t, s.Command("deploy", binary, withHandler, "-label=3"))
	s.AwaitOutput("weft: not ready: the cache: warming up")
	expect(t, "the old release", get(s.URL), "ok1")
	remove()
	expect(t, "the deploy", deploy.Wait(), 0)
	expect(t, "the new release", get(s.URL), "ok3")
}

func TestStopWhileUnreadyStopsTheServices(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	plant(t, home, "unready", "never")
	s := systemtest.Launch(t, systemtest.Options{App: subject, PlainWeft: true, Home: home})
	s.AwaitOutput("not ready: the cache: never")
	s.Run("stop")
	s.Wait()
	expect(t, "events", events(s.Process), "start core, start search, start pages, stop pages, stop search, stop core, main returns")
}

func TestApplicationLinksNothingOfTheServer(t *testing.T) {
	t.Parallel()
	for _, system := range []string{"linux", "darwin"} {
		cmd := exec.Command("go", "list", "-deps", "github.com/weft/weft/server/app")
		cmd.Env = append(cmd.Environ(), "GOOS="+system)
		for name := range strings.FieldsSeq(string(testenv.Must(cmd.Output()))) {
			for _, foreign := range []string{"sqlite", "pgx", "ebpf", "toml", "internal/central", "internal/store", "internal/config", "net/http/httptest"} {
				if strings.Contains(name, foreign) {
					t.Errorf("on %s, package app imports %s", system, name)
				}
			}
		}
	}
}

func TestUndeployForgetsAStoppedService(t *testing.T) {
	t.Parallel()
	s := systemtest.Up(t, systemtest.Options{App: subject, Plain: true, Args: []string{withHandler}, Config: quickDeploys})
	s.Run("service", "stop", "subject", "pages")
	s.Run("undeploy", "subject")
	s.Run("deploy", systemtest.BuildPlain(t, subject), withHandler)
	expect(t, "the new application", get(s.URL), "ok")
}

func TestAMistypedInstanceDoesNotStopTheApplication(t *testing.T) {
	t.Parallel()
	s := systemtest.Up(t, systemtest.Options{App: subject, Plain: true, Args: []string{withHandler}, Config: "instance.name = 'web1'\n" + quickDeploys})
	contains(t, s.Refused("config", "set", "--app=subject", "instances", "wbe1"), `no instance "wbe1"`)
	s.Run("config", "set", "--app=subject", "instances", "web2", "web1")
	expect(t, "the application", get(s.URL), "ok")
}
