package process

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func alive(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err == nil && !bytes.Contains(status, []byte("(zombie)")) && !bytes.Contains(status, []byte("(dead)"))
}

func descriptors() int {
	open, _ := os.ReadDir("/proc/self/fd")
	return len(open)
}

// shell starts a script whose first output is the ID of a process that it started.
func shell(t *testing.T, cgroups *Cgroups, script string) (p *Process, descendant int) {
	t.Helper()
	output, childEnd, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	p, err = Start(Spec{Path: "/bin/sh", Args: []string{"sh", "-c", script}, Env: os.Environ(), Files: []*os.File{nil, childEnd, os.Stderr}, Cgroups: cgroups})
	childEnd.Close()
	if err == nil {
		_, err = fmt.Fscan(output, &descendant)
	}
	if err != nil {
		t.Fatal(err)
	}
	return p, descendant
}

func expectSwept(t *testing.T, p *Process, descendant int) {
	t.Helper()
	if !p.Sweep() {
		t.Error("the sweep did not finish")
	}
	// A cgroup is empty a moment before its last member has become a zombie.
	if p.cgroup != "" {
		testenv.Eventually(t, "the descendant to end", func() bool { return !alive(descendant) })
	} else if alive(descendant) {
		t.Error("the descendant is still there")
	}
}

func TestExitEndsDescendants(t *testing.T) {
	p, descendant := shell(t, nil, "sleep 100 & echo $!; exit 7")
	if status := p.Wait(); status.ExitStatus() != 7 {
		t.Errorf("status %v", status)
	}
	expectSwept(t, p, descendant)
}

func TestKillEndsDescendants(t *testing.T) {
	p, descendant := shell(t, nil, "sleep 100 & echo $!; wait")
	p.Kill()
	if status := p.Wait(); status.Signal() != syscall.SIGKILL {
		t.Errorf("status %v", status)
	}
	expectSwept(t, p, descendant)
}

// A dying parent's descriptors are closed one by one, and the child may exit in between.
func TestLifelineWorksInEitherOrderWithoutTheChild(t *testing.T) {
	for _, order := range [][]int{{0, 1}, {1, 0}} {
		for _, script := range []string{"exec 3<&-; sleep 100 & echo $!", "sleep 100 & echo $!; wait"} {
			p, descendant := shell(t, nil, script)
			for _, end := range order {
				p.lifeline[end].Close()
			}
			testenv.Eventually(t, "the group to be killed", func() bool { return !alive(descendant) && !alive(p.Pid) })
			p.Wait()
			p.Sweep()
		}
	}
}

func TestChildOutlivesItsLifelineAndTheThreadThatStartedIt(t *testing.T) {
	var p *Process
	var thread int
	t.Run("start", func(inner *testing.T) {
		runtime.LockOSThread() // the thread ends with this goroutine
		thread = syscall.Gettid()
		p, _ = shell(inner, nil, "exec 3<&-; trap 'exit 7' TERM; sleep 100 & echo $!; wait")
	})
	testenv.Eventually(t, "the thread to end", func() bool { return thread == os.Getpid() || !alive(thread) })
	if err := p.Signal(syscall.SIGTERM); err != nil {
		t.Error(err)
	}
	if status := p.Wait(); status.ExitStatus() != 7 {
		t.Errorf("status %v", status)
	}
	p.Sweep()
}

func TestFailedStartLeavesNoDescriptor(t *testing.T) {
	start := func() {
		if _, err := Start(Spec{Path: "/missing"}); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v", err)
		}
	}
	start() // the runtime opens its poller once
	before := descriptors()
	if start(); descriptors() > before {
		t.Error("descriptors were left open")
	}
}

func TestCgroupCatchesWhatLeavesTheGroup(t *testing.T) {
	testenv.Program(t, "setsid")
	name := fmt.Sprint("weft-test-", os.Getpid())
	cgroups := OpenCgroups(name)
	if cgroups == nil {
		testenv.Skip(t, "needs a cgroup v2 that it may write")
		return
	}
	defer cgroups.Close()
	const escape = `setsid sh -c 'echo $$; exec sleep 100' & wait`
	p, escaped := shell(t, cgroups, escape)
	p.Kill()
	p.Wait()
	expectSwept(t, p, escaped)

	p, escaped = shell(t, cgroups, escape)
	p.lifeline.close() // as at the parent's death
	OpenCgroups(name).Close()
	testenv.Eventually(t, "the next user of the name to clear up", func() bool { return !alive(escaped) })
	p.Wait()
	if _, err := os.Stat(string(cgroups.root)); err == nil {
		t.Error("the cgroup is left behind")
	}
}
