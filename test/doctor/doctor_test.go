// Package doctor_test runs "weft doctor" on hosts that are made unfit in one way after another.
package doctor_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

func TestMain(m *testing.M) { systemtest.MainPlain(m) }

var (
	must     = testenv.Check
	contains = systemtest.Contains
)

// Loading eBPF takes most of a run's time, so only one run does.
const noFilter = "[telemetry]\nebpf = false\n"

const freeListener = "[[http.listeners]]\naddress = \"127.0.0.1:0\"\n"

// examine runs the command after a shell's prefix, and returns a line for each finding.
// It checks the exit code, that every finding has a cure, and that nothing has changed.
func examine(t *testing.T, home, prefix string, args ...string) string {
	t.Helper()
	cmd := exec.Command("sh", slices.Concat([]string{"-c", prefix + "\nexec \"$@\"", "sh", systemtest.Build(t, "cmd/weft"), "doctor"}, args, []string{"--json"})...)
	cmd.Dir = home
	before := files(home)
	output, _ := cmd.Output() // the code is checked below
	var findings []server.Finding
	must(t, json.Unmarshal(output, &findings))
	lines, code := "", 0
	for _, f := range findings {
		lines += fmt.Sprintf("%s %s: %s => %s\n", f.Level, f.Check, f.Detail, f.Cure)
		if f.Level == server.FindingFailure {
			code = 1
		} else if f.Level == server.FindingWarning && code == 0 && slices.Contains(args, "--strict") {
			code = 2
		}
		if (f.Cure == "") != (f.Level == "ok") {
			t.Errorf("the cure of %+v", f)
		}
	}
	if cmd.ProcessState.ExitCode() != code {
		t.Errorf("exit code %d after\n%s", cmd.ProcessState.ExitCode(), lines)
	}
	if after := files(home); !slices.Equal(before, after) {
		t.Errorf("the files were %v, and are %v", before, after)
	}
	return lines
}

// files leaves out what is in a state directory, which a running system changes.
func files(home string) (paths []string) {
	_ = filepath.WalkDir(home, func(path string, _ fs.DirEntry, err error) error {
		if paths = append(paths, path); filepath.Base(path) == ".weft" {
			return fs.SkipDir
		}
		return err
	})
	return paths
}

func write(t *testing.T, home, name, content string, mode fs.FileMode) {
	path := filepath.Join(home, name)
	must(t, os.WriteFile(path, []byte(content), mode))
	must(t, os.Chmod(path, mode))
}

func expectNoFailure(t *testing.T, findings string) {
	t.Helper()
	if strings.Contains("\n"+findings, "\nfailure ") {
		t.Error(findings)
	}
}

func TestBeforeAndBesideASystem(t *testing.T) {
	home, web := t.TempDir(), systemtest.FreeAddress(t)
	config := systemtest.WithFreePorts(fmt.Sprintf("[http]\naccess_log = \"access.log\"\n[[http.listeners]]\naddress = %q\n[[http.listeners]]\naddress = \"unix:http.sock\"\n", web))
	write(t, home, "weft.toml", config, 0o600)
	before := examine(t, home, "", systemtest.Build(t, "examples/hello"))
	expectNoFailure(t, before)
	contains(t, before, web+" is free", "ok state directory: .weft can be made", "ok application", "ok database: SQLite", " eBPF: ", "ok system calls")

	s := systemtest.Up(t, systemtest.Options{App: "examples/hello", Home: home, Config: config + noFilter, StandardPorts: true, Prefix: "ulimit -n 900"})
	must(t, os.Chmod(filepath.Join(s.Dir, "admin.token"), 0o644))
	beside := examine(t, home, "", "--strict")
	expectNoFailure(t, beside)
	contains(t, beside, fmt.Sprint("process ", s.PID()), "ok open files: 900", "warning connections", "=> chmod o-rw .weft/admin.token", "ok open: ", web)
	s.Begin("doctor").Exits(0, "limits\n", "WARNING  connections: ", "cure: raise the hard limit", "failures: 0")

	// To another directory, those ports are taken.
	contains(t, examine(t, home, "", "--dir", "other"), "failure http.listeners: "+web+" is already in use => stop what uses it", "unix:http.sock is already in use")

	joining := t.TempDir()
	write(t, joining, "weft.toml", systemtest.WithFreePorts(noFilter+freeListener), 0o600)
	join := func(token string, args ...string) (findings string) {
		// The command gives central services only a few seconds.
		testenv.Eventually(t, "central services to answer", func() bool {
			findings = examine(t, joining, "export WEFT_TOKEN="+token, append(args, s.Central)...)
			return !strings.Contains(findings, "warning central services")
		})
		return findings
	}
	hosts := s.NewToken("hosts", "instance")
	contains(t, join(hosts, "instance", "--central"), "ok central services")
	contains(t, join(s.Token("admin"), "central", "--join"), "ok central services")
	contains(t, join(hosts, "central", "--join"), "failure central services: ", "admin.token in $WEFT_TOKEN")
	for _, token := range []string{"", s.Token("client")} {
		contains(t, join(token, "instance", "--central"), "failure central services: ", "=> put a token from weft token create NAME instance")
	}
}

func TestEachFaultGetsItsFinding(t *testing.T) {
	home, twice := t.TempDir(), systemtest.FreeAddress(t)
	taken := testenv.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	write(t, home, "it's secret", "1", 0o644)
	write(t, home, "weft.toml", fmt.Sprintf(noFilter+`
[app]
binary = "missing"
workers = 8
secrets = {A = "it's secret", B = "lost"}
[programs.cache]
command = ["./absent"]
[central]
address = %q
admin_address = %q
certificate = "c.pem"
key = "k.pem"
database = "postgres://weft:hunter2@127.0.0.1:1:1/weft"
[functions]
address = %[2]q
[http]
access_log = "logs/access.log"
[[http.listeners]]
address = "unix:run/http.sock"
[[http.listeners]]
address = "unix:twice.sock"
[[http.listeners]]
address = "unix:./twice.sock"
`, taken.Addr(), twice), 0o666)
	findings := examine(t, home, "ulimit -n 150; ulimit -f 100000", "--dir", "weft.toml/state")
	contains(t, findings, "failure open files: 8 workers", "warning file size", "failure state directory", "failure access log", "failure application: ",
		"failure certificate", "app.secrets.B: cannot read", "failure programs.cache", "failure database", "failure central.address: "+taken.Addr().String(),
		"failure central.admin_address: "+twice+" is already in use", "failure http.listeners: cannot listen on unix:run/http.sock",
		"unix:twice.sock is already in use", `/it'\''s secret'`, "=> chmod o-w weft.toml", "=> chmod o-rw weft.toml")
	if strings.Contains(findings, "hunter2") {
		t.Errorf("a password is shown: %s", findings)
	}

	write(t, home, "weft.toml", "[app]\nwrokers = 2\n", 0o600)
	contains(t, examine(t, home, "", "central"), `failure settings: weft.toml:2: unknown key "app.wrokers" => did you mean app.workers?`, "ok system calls")
}
