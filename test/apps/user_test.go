package apps_test

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

// openHome returns a directory that every user can enter.
func openHome(t *testing.T) string {
	t.Helper()
	home := t.TempDir()
	must(t, os.Chmod(filepath.Dir(home), 0o755))
	must(t, os.Chmod(home, 0o777))
	return home
}

func TestWorkerRunsAsItsUser(t *testing.T) {
	testenv.Root(t, "to start a worker as another user")
	t.Parallel()
	nobody := testenv.Must(user.Lookup("nobody"))
	for name, central := range map[string]string{"plain": "", "TLS": "[central]\nalways_tls = true\n"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := up(t, systemtest.Options{Plain: true, Home: openHome(t), Prefix: "umask 077; echo hunter2 >key", Config: `
				app.user = "nobody"
				app.secrets.KEY = "key"
				programs.nap = {command = ["sleep", "600"], user = "nobody"}
				` + central})
			groups := strings.TrimSpace(string(testenv.Must(exec.Command("id", "-G", "nobody").Output())))
			for command, want := range map[string]string{
				"id -u; id -G":          nobody.Uid + "\n" + groups,
				"echo $HOME $USER $KEY": nobody.HomeDir + " nobody hunter2",
				"cat /proc/$PPID/comm":  "subject",
				"basename $(head -z -n1 /proc/$PPID/cmdline | tr -d '\\0')":                "subject",
				"test -x /proc/$PPID/exe && echo yes":                                      "yes",
				"test -r key || test -r .weft/admin.token || test -x .weft || echo closed": "closed",
			} {
				if got := s.shell(command); got != want {
					t.Errorf("%s: got %q, want %q", command, got, want)
				}
			}
			if got := s.fetch("/?do=lock"); got != "" {
				t.Errorf("taking a lock: %s", got)
			}
			status := testenv.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", s.row("nap", "run", running).PID)))
			contains(t, string(status), "Uid:\t"+nobody.Uid+"\t")

			worker := s.Running("worker")
			s.Signal(syscall.SIGKILL)
			testenv.Eventually(t, "the worker to end with its controller", func() bool { return !systemtest.Alive(worker) })
		})
	}
}

func TestUserThatCannotBeHadIsExplained(t *testing.T) {
	t.Parallel()
	s := launch(t, systemtest.Options{Plain: true, Config: `app.user = "weft-nobody-here"`})
	contains(t, s.row("subject/1", "fail", ended).LastExit.Reason, `app.user: this host has no user "weft-nobody-here"`)

	home := openHome(t)
	must(t, exec.Command("install", "-m", "755", systemtest.BuildPlain(t, "cmd/weft"), systemtest.BuildPlain(t, subject), home).Run())
	config := systemtest.WithFreePorts("app.user = 'root'\n[[http.listeners]]\naddress = '127.0.0.1:0'\n")
	must(t, os.WriteFile(filepath.Join(home, "weft.toml"), []byte(config), 0o644))
	cmd := exec.Command("./weft", "up", "./subject")
	if os.Geteuid() == 0 {
		cmd = exec.Command(testenv.Program(t, "setpriv"), append([]string{"--reuid=nobody", "--regid=65534", "--clear-groups"}, cmd.Args...)...)
	}
	cmd.Dir = home
	systemtest.Start(t, cmd).AwaitOutput("app.user: only root can start a process as root")
}

func TestControllersCredentialsStayWithIt(t *testing.T) {
	t.Parallel()
	central := systemtest.Up(t, systemtest.Options{Plain: true})
	s := up(t, systemtest.Options{
		Plain: true, Join: central.Central, Token: central.Token("admin"), Prefix: "export WEFT_DATABASE=postgres://weft:hunter2@127.0.0.1:1/weft KEPT=yes",
		Config: `programs.nap = {command = ["sleep", "600"], env = {OWN = "yes"}}`,
	})
	for name, want := range map[string]string{"subject/1": "KEPT=yes", "icm": "KEPT=yes", "nap": "OWN=yes"} {
		env := string(testenv.Must(os.ReadFile(fmt.Sprintf("/proc/%d/environ", s.row(name, "run", running).PID))))
		if !strings.Contains(env, want) || strings.Contains(env, "WEFT_TOKEN") || strings.Contains(env, "hunter2") {
			t.Errorf("%s has the wrong variables", name)
		}
	}
}
