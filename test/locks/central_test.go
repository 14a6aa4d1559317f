package locks_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func bearer(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }

func TestCentralServicesRunAlone(t *testing.T) {
	s := central(t)
	for _, name := range []string{"admin", "client"} {
		if info, err := os.Stat(filepath.Join(s.Dir, name+".token")); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("the %s token: %v, %v", name, info, err)
		}
	}
	l := s.lock(client.Exclusive("orders", "1"))
	s.Crash("central")
	s.expectHeld(`E "orders" "1"`)
	must(t, l.Unlock(t.Context()))

	rows := s.Processes()
	if len(rows) != 2 || rows[1].Role != "central" || rows[1].Restarts != 1 || rows[1].LastExit.Reason != "killed by SIGKILL" {
		t.Fatalf("weft ps has %+v", rows)
	}
	shown := s.Run("ps", "--json") + s.Run("stop")
	expectGone(t, rows[0].PID, rows[1].PID)
	s.Exits(0)
	if strings.Contains(shown+s.Output(), "weft1.") {
		t.Error("a token is shown")
	}
}

func TestPausedCentralServicesAreReplaced(t *testing.T) {
	s := start(t, systemtest.Options{Plain: true, Config: "app.hang_timeout = '4s'"})
	s.lock(client.Exclusive("orders"))
	paused := s.Running("central")
	s.signal(paused, syscall.SIGSTOP)
	s.Running("central", paused)
	s.expectHeld(`E "orders"`)
}

func TestMistakesGetOneLineWithCauseAndCure(t *testing.T) {
	s := plainCentral(t)
	must(t, os.MkdirAll(filepath.Join(s.Home, "broken", "central.lock"), 0o700))
	must(t, os.Mkdir(filepath.Join(s.Home, "edited"), 0o700))
	s.write("edited/admin.token", "hunter2")
	const free, freeAdmin = "address = '127.0.0.1:0'\n", "admin_address = '127.0.0.1:0'\n"
	taken := strings.TrimPrefix(s.AdminURL, "http://")
	for _, mistake := range [][4]string{
		{".weft", free + freeAdmin, "is in use by process", "weft stop"},
		{"other", freeAdmin + "address = '" + s.Central + "'", s.Central + " is already in use", "central.address"},
		{"other", free + "admin_address = '" + taken + "'", taken + " is already in use", "central.admin_address"},
		{"other", "certificate = 'a.pem'\nkey = 'b.pem'", "a.pem: no such file", "central.certificate"},
		{"other", "max_lock = 5", "unknown key", "did you mean central.max_locks?"},
		{"broken", free + freeAdmin, "central services did not start", "--dir"},
		{"edited", free + freeAdmin, "does not hold the admin token", "remove it"},
	} {
		s.write("mistake.toml", "[central]\n"+mistake[1])
		expectOneLine(t, s.Begin("central", "--config", "mistake.toml", "--dir", mistake[0]), mistake[2:]...)
	}
}

func TestConfiguredLimitsApply(t *testing.T) {
	s := start(t, systemtest.Options{Plain: true, Config: "[central]\nmax_locks = 1\nmax_ttl = '1m'"})
	s.lock(client.Exclusive("a"))
	expectOneLine(t, s.Begin("lock", "b", "--", "true"), "the limit is locks", `"the test"`)
	expectOneLine(t, s.Begin("lock", "--ttl", "2m", "b", "--", "true"), "to 1m0s")
}

func TestRemovedTokenIsReplacedAtARestart(t *testing.T) {
	s := start(t, systemtest.Options{App: locker})
	old := s.Token("admin")
	s.remove(".weft/admin.token")
	s.Run("restart")
	contains(t, send(t.Context(), systemtest.Web, http.MethodGet, s.AdminURL+"/v1/locks", bearer(old)), "401 ")
	contains(t, send(t.Context(), systemtest.Web, http.MethodGet, s.AdminURL+"/v1/locks", bearer(s.Token("admin"))), "200 ")
	s.AwaitRunning()
	contains(t, s.post("/try?1"), "200 locked")
}

func TestTLSOnBothPorts(t *testing.T) {
	t.Parallel()
	trusting := func(path string) *http.Client {
		pem, err := os.ReadFile(path)
		must(t, err)
		config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "weft-central"}
		config.RootCAs.AppendCertsFromPEM(pem)
		return &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	}
	s := system{System: systemtest.Up(t, systemtest.Options{Config: "[central]\nalways_tls = true"}), t: t}
	made := filepath.Join(s.Dir, "central.pem")
	contains(t, send(t.Context(), trusting(made), http.MethodGet, s.AdminURL+"/v1/locks", bearer(s.Token("client"))), "200 ")
	plain := strings.Replace(s.AdminURL, "https:", "http:", 1)
	if answer := send(t.Context(), systemtest.Web, http.MethodGet, plain+"/v1/locks", bearer(s.Token("client"))); strings.HasPrefix(answer, "200 ") {
		t.Error("plain HTTP is served")
	}
	s.remote("tls://"+s.Central, s.Token("client"), "lock", "a", "--", "true").Exits(0)

	// The first system's certificate stands in for an operator's own.
	own := systemtest.Up(t, systemtest.Options{App: locker, Config: fmt.Sprintf("[central]\nalways_tls = true\ncertificate = %q\nkey = %[1]q", made)})
	contains(t, send(t.Context(), trusting(made), http.MethodGet, own.AdminURL+"/v1/locks", bearer(own.Token("client"))), "200 ")
	contains(t, system{System: own, t: t}.post("/try?1"), "200 locked")
}

func TestPythonExampleLosesNothingAcrossRestarts(t *testing.T) {
	python := testenv.Program(t, "python3")
	s := plainCentral(t)
	const programs, times = 3, 60
	counter := filepath.Join(s.Home, "counter")
	gate := s.lock(client.Exclusive("counters"))
	var running []*systemtest.Process
	for range programs {
		cmd := exec.Command(python, "../../examples/python/weft_lock.py", s.AdminURL, counter, fmt.Sprint(times))
		cmd.Env = append(cmd.Environ(), "WEFT_TOKEN="+s.Token("client")+"\n", "no_proxy=*")
		running = append(running, systemtest.Start(t, cmd))
	}
	s.awaitWaiters(programs)
	s.Run("restart")
	s.awaitWaiters(programs)
	must(t, gate.Unlock(t.Context()))
	running[0].AwaitOutput(`\n`)
	s.Crash("central")

	fences := make([]uint64, programs*times)
	for _, p := range running {
		p.Exits(0)
		for line := range strings.Lines(p.Output()) {
			value, fence, _ := strings.Cut(line, " ")
			fences[number(t, value)-1] = uint64(number(t, fence))
		}
	}
	if !slices.IsSorted(fences) || fences[0] == 0 || len(slices.Compact(slices.Clone(fences))) != len(fences) {
		t.Errorf("the tokens for each value are %v", fences)
	}
	s.expectHeld("")
}

func TestPythonExampleNoticesARemoval(t *testing.T) {
	const script = `
import os, sys, time, weft_lock
with weft_lock.Owner(sys.argv[1], os.environ["WEFT_TOKEN"], "py", ttl=9) as owner:
    with owner.lock("py", "1", None):
        owner.check()
        print("held", flush=True)
        try:
            while True:
                owner.check()
                time.sleep(0.01)
        except weft_lock.Lost as error:
            print(error)
    with owner.lock("py", "1", None):
        owner.check()
        print("held again")
`
	python := testenv.Program(t, "python3")
	s := plainCentral(t)
	cmd := exec.Command(python, "-B", "-c", script, s.AdminURL)
	cmd.Env = append(cmd.Environ(), "WEFT_TOKEN="+s.Token("client"), "no_proxy=*", "PYTHONPATH=../../examples/python")
	p := systemtest.Start(t, cmd)
	p.AwaitOutput("held")
	s.Run("locks", "--remove", "--all", "py")
	p.Exits(0, "is lost", "held again")
}
