package systemtest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/waits"
)

// Process is a program that runs until the test ends.
type Process struct {
	tb     testing.TB
	cmd    *exec.Cmd
	output lockedBuffer
	exited chan struct{}
}

type lockedBuffer struct {
	mu    sync.Mutex
	bytes bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.bytes.Write(p)
}

// Start starts cmd in a process group of its own, as a shell would. At the end
// of the test it is killed, and a data race in its output fails the test.
func Start(tb testing.TB, cmd *exec.Cmd) *Process {
	tb.Helper()
	p := &Process{tb: tb, cmd: cmd, exited: make(chan struct{})}
	cmd.Env = append(cmd.Environ(), "GORACE=atexit_sleep_ms=0")
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &p.output, &p.output, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		tb.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // Wait reads the exit code
		close(p.exited)
	}()
	tb.Cleanup(p.end)
	return p
}

func (p *Process) end() {
	// Two signals stop a controller at once, and it still tidies up.
	p.Signal(syscall.SIGTERM)
	p.Signal(syscall.SIGINT)
	select {
	case <-p.exited:
	case <-time.After(10 * time.Second):
		p.Signal(syscall.SIGKILL)
		<-p.exited
	}
	output := p.Output()
	if race := strings.Index(output, "WARNING: DATA RACE"); race >= 0 {
		p.tb.Errorf("%s had a data race:\n%.6000s", p.cmd.Path, output[race:])
	} else if p.tb.Failed() {
		p.tb.Logf("output of %s:\n%s", p.cmd.Path, output[max(len(output)-3000, 0):])
	}
}

// PID returns the process ID, which is also that of its group.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Output returns what the process has written to stdout and stderr so far.
func (p *Process) Output() string {
	p.output.mu.Lock()
	defer p.output.mu.Unlock()
	return p.output.bytes.String()
}

// Exited reports whether the process has ended and all its output is there.
func (p *Process) Exited() bool {
	return waits.Over(p.exited)
}

// Wait waits for the process to end and returns its exit code, or -1 if a signal ended it.
func (p *Process) Wait() int {
	p.tb.Helper()
	select {
	case <-p.exited:
	case <-time.After(testenv.Patience):
		p.tb.Fatalf("waited %v for %q to exit", testenv.Patience, p.cmd.Args)
	}
	return p.cmd.ProcessState.ExitCode()
}

// AwaitOutput waits until the output matches a regular expression, and returns the match and its groups.
func (p *Process) AwaitOutput(pattern string) (match []string) {
	p.tb.Helper()
	compiled, searched := regexp.MustCompile(pattern), -1
	testenv.Eventually(p.tb, "output that matches "+pattern, func() bool {
		exited := p.Exited()
		if output := p.Output(); len(output) != searched { // a search is slow under the race detector
			match, searched = compiled.FindStringSubmatch(output), len(output)
		}
		if match == nil && exited {
			p.tb.Fatalf("%s exited without output that matches %s", p.cmd.Path, pattern)
		}
		return match != nil
	})
	return match
}

// AwaitText waits until the output has all the parts, in any order.
func (p *Process) AwaitText(parts ...string) {
	p.tb.Helper()
	for _, part := range parts {
		p.AwaitOutput(regexp.QuoteMeta(part))
	}
}

// Alive reports whether a process exists and is no zombie.
func Alive(pid int) bool {
	state := procStatus(pid, "State")
	return state != "" && state != "Z" && state != "X"
}

// Descriptors returns how many files a process has open.
func Descriptors(pid int) int {
	open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid)) // none once it has ended
	return len(open)
}

// Memory returns a figure of /proc/PID/status in bytes, such as "VmRSS" or its peak, "VmHWM".
func Memory(pid int, name string) int {
	kib, _ := strconv.Atoi(procStatus(pid, name)) // 0 once it has ended
	return kib << 10
}

func procStatus(pid int, name string) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if match := regexp.MustCompile(`(?m)^` + name + `:\s*(\S+)`).FindSubmatch(status); match != nil {
		return string(match[1])
	}
	return ""
}

// EveryThread reports whether all threads of a process are in a state, such as S for asleep.
func EveryThread(pid int, state string) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid)) // the pattern is valid
	return !slices.ContainsFunc(threads, func(path string) bool {
		stat, _ := os.ReadFile(path) // a thread may have ended
		return !strings.Contains(string(stat), ") "+state+" ")
	})
}
