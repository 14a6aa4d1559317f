//go:build install

// Package install_test installs what HEAD packs as a user would, outside the checkout. "make install-test" runs it.
package install_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

var nfpm = flag.String("nfpm", "nfpm", "the program that makes Debian packages")

// shell runs scripts in one place.
type shell struct {
	t       *testing.T
	command func(script string) *exec.Cmd
}

func in(t *testing.T, dir string, env ...string) shell {
	return shell{t, func(script string) *exec.Cmd {
		cmd := exec.Command("bash", "-ec", script)
		cmd.Dir = dir
		cmd.Env = append(cmd.Environ(), env...)
		return cmd
	}}
}

// run returns the output of a script, which must succeed and print the parts.
func (s shell) run(script string, parts ...string) string {
	s.t.Helper()
	output, err := s.command(script).CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	systemtest.Contains(s.t, string(output), parts...)
	return strings.TrimSpace(string(output))
}

func (s shell) await(script string) {
	s.t.Helper()
	testenv.Eventually(s.t, script, func() bool { return s.command(script).Run() == nil })
}

// boot starts a host with a real systemd, on which files appear as /mnt. Nothing that happens there outlasts the test.
func boot(t *testing.T, files string) shell {
	testenv.Root(t, "for namespaces")
	testenv.Program(t, "/lib/systemd/systemd")
	here := in(t, ".")
	parent := here.run(`echo "$(findmnt -nt cgroup2 -o TARGET | head -1)$(sed -n 's/^0:://p' /proc/self/cgroup)"`)
	cgroup := testenv.Must(os.MkdirTemp(parent, "weft-install-"))
	testenv.Check(t, os.Chmod(cgroup, 0o755)) // it is the root of the host's cgroups
	directory := testenv.Must(os.Open(cgroup))
	defer directory.Close()
	cmd := exec.Command("unshare", "--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup", "--kill-child", "sh", "testdata/boot", t.TempDir(), files)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(directory.Fd()), Pdeathsig: syscall.SIGKILL, Setsid: true}
	testenv.Check(t, cmd.Start())
	t.Cleanup(func() {
		testenv.Check(t, os.WriteFile(filepath.Join(cgroup, "cgroup.kill"), []byte("1"), 0))
		_ = cmd.Wait() // it was killed
		here.await("find " + cgroup + " -type d -delete")
	})
	children := fmt.Sprintf("$(tr -d ' ' </proc/%d/task/%[1]d/children)", cmd.Process.Pid)
	here.await("grep -qx systemd /proc/" + children + "/comm") // so its root is the private one
	init := here.run("echo " + children)
	host := shell{t, func(script string) *exec.Cmd {
		cmd := exec.Command("nsenter", "--target", init, "--mount", "--pid", "--net", "--uts", "--ipc", "--root", "--wd", "bash", "-ec", script)
		cmd.Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "WEFT_DIR=/var/lib/weft"}
		return cmd
	}}
	host.await("systemctl is-active systemd-journald")
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(host.run("journalctl -n 60"))
		}
	})
	return host
}
