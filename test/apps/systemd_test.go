package apps_test

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

// asUnit is a prefix that starts copies of the binaries as the units do with the drop-in for applications' users.
func asUnit(t *testing.T, systemd *testenv.NotifySocket) string {
	const grant = "-all,+bpf,+perfmon,+setuid,+setgid,+kill"
	setpriv := []string{
		testenv.Program(t, "setpriv"), "--reuid=daemon", "--regid=daemon", "--clear-groups", "--no-new-privs",
		"--bounding-set=" + grant, "--inh-caps=" + grant, "--ambient-caps=" + grant,
	}
	// Root in a container lacks some of them.
	if said, err := exec.Command(setpriv[0], append(setpriv[1:], "grep", "CapAmb:.*c0000000e0", "/proc/self/status")...).CombinedOutput(); err != nil {
		testenv.Skip(t, fmt.Sprintf("needs to give the user daemon %s: %v %s", grant, err, said))
	}
	return fmt.Sprintf(`chmod a+r weft.toml && install -m 755 "$1" "$3" . && shift 3 &&
		export NOTIFY_SOCKET=%s WATCHDOG_USEC=400000 WATCHDOG_PID=$$ &&
		set -- %s ./weft up ./subject "$@"`, systemd.Address, strings.Join(setpriv, " "))
}

var anyCapability = regexp.MustCompile(`Cap(Inh|Prm|Eff|Amb):\t0*[1-9a-f]`)

func TestUnderSystemd(t *testing.T) {
	testenv.Root(t, "to give a controller capabilities")
	t.Parallel()
	systemd, home := testenv.ListenForNotifications(t), openHome(t)
	options := systemtest.Options{Home: home, Plain: true, Prefix: asUnit(t, systemd), Args: []string{"-gate", "gate", "-fail-while", "broken"}, Config: `
		app.user = "nobody"
		app.shutdown_timeout = "1h"
		programs.nap = {command = ["sleep", "600"], user = "nobody"}
		programs.own = {command = ["sleep", "600"]}`}
	must(t, os.WriteFile(home+"/gate", nil, 0o644))
	s := launch(t, options)

	s.AwaitOutput("waits at the gate")
	if early := systemd.SoFar() + systemd.Until("WATCHDOG=1") + systemd.Until("WATCHDOG=1"); strings.Contains(early, "READY") {
		t.Errorf("ready before the worker:\n%s", early)
	}
	must(t, os.Remove(s.file("gate")))
	if heard := systemd.Until("READY=1"); !regexp.MustCompile(`STATUS=.*with [1-9] of 1 workers`).MatchString(heard) {
		t.Errorf("the status has no worker:\n%s", heard)
	}
	s.AwaitServing()
	s.AwaitRunning()

	for _, name := range []string{"controller", "central", "icm", "subject/1", "nap", "own"} {
		var all string
		s.row(name, "be read", func(p server.ProcessStatus) bool {
			text, err := exec.Command("cat", fmt.Sprintf("/proc/%d/status", p.PID), fmt.Sprintf("/proc/%d/environ", p.PID)).Output()
			all = string(text)
			return err == nil
		})
		for what, has := range map[string]bool{
			"capabilities": anyCapability.MatchString(all), "the socket": strings.Contains(all, "NOTIFY_SOCKET"), "the watchdog": strings.Contains(all, "WATCHDOG_"),
		} {
			if has != (name == "controller") {
				t.Errorf("%s has %s: %v", name, what, has)
			}
		}
	}
	if child := s.shell("cat /proc/self/status; env"); anyCapability.MatchString(child) || strings.Contains(child, "NOTIFY") {
		t.Errorf("a worker's child has inherited:\n%s", child)
	}
	got := s.shell("id -u; test -w /proc/$PPID/fd/1 && echo writes; test -x .weft || echo closed")
	if want := testenv.Must(user.Lookup("nobody")).Uid + "\nwrites\nclosed"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	testenv.Eventually(t, "names to be completed", func() bool { return strings.Contains(s.Run("__complete", "restart", "su"), "subject\nsubject/1\n") })
	contains(t, s.Run("version", "--json"), `"version": "`, `"formats": [`, `"platform": "linux/`)
	s.Run("restart", "nap") // it takes a signal across users

	left := []int{s.Running("worker"), s.row("nap", "run", running).PID}
	s.Signal(syscall.SIGKILL)
	testenv.Eventually(t, "another user's processes to end with their controller", func() bool { return !systemtest.Alive(left[0]) && !systemtest.Alive(left[1]) })
	s.Wait()

	systemd.SoFar()
	options.Home = openHome(t)
	must(t, os.WriteFile(options.Home+"/broken", nil, 0o644))
	s = launch(t, options)
	if heard := systemd.Until("READY=1"); !strings.Contains(heard, "subject/1 ended: exit status 1") {
		t.Errorf("a broken application is not named:\n%s", heard)
	}
	s.Signal(syscall.SIGTERM)
	contains(t, systemd.Until("STOPPING=1"), "STOPPING=1\nSTATUS=stopping", "EXTEND_TIMEOUT_USEC=10860000000\n")
	s.Exits(0)
}
