package rig

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	// Patience bounds every wait for a process.
	Patience     = 30 * time.Second
	stopPatience = 10 * time.Second
	pollInterval = 5 * time.Millisecond
	logTailBytes = 2000
)

// Process is a child of the harness.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start runs cmd on the given CPUs, with its output in a temporary file. The
// process ends at Stop, at the rig's Close, or when the harness dies.
func (r *Rig) Start(cpus CPUs, cmd *exec.Cmd) (*Process, error) {
	log, err := os.CreateTemp(r.dir, "log-")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	// A group of its own keeps the terminal's signals away, so that Stop decides the order.
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	cmd.SysProcAttr.Setpgid, cmd.SysProcAttr.Pdeathsig = true, syscall.SIGTERM
	p := &Process{cmd: cmd, log: log.Name(), exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The child inherits this thread's CPUs and gets Pdeathsig when the thread ends.
		runtime.LockOSThread()
		err := cpus.pinThread(0)
		if err == nil {
			err = cmd.Start()
		}
		started <- err
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
		close(p.exited)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	r.processes = append(r.processes, p)
	return p, nil
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stop asks the process to end, kills its group if it does not, and waits.
func (p *Process) Stop() { p.stop(syscall.SIGTERM) }

func (p *Process) stop(signal syscall.Signal) {
	_ = p.cmd.Process.Signal(signal) // fails if it has ended
	if !p.await(stopPatience) {
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL)
		<-p.exited
	}
}

func (p *Process) await(patience time.Duration) (exited bool) {
	select {
	case <-p.exited:
		return true
	case <-time.After(patience):
		return false
	}
}

// Finish waits for the process to end by itself, and returns an error unless it succeeds.
func (p *Process) Finish(ctx context.Context) error {
	select {
	case <-p.exited:
	case <-ctx.Done():
		return p.Explain(context.Cause(ctx))
	}
	if !p.cmd.ProcessState.Success() {
		return p.Explain(fmt.Errorf("ended with %v", p.cmd.ProcessState))
	}
	return nil
}

// Await calls check until it succeeds. If the process ends or patience runs
// out first, the error includes the process's last output.
func (p *Process) Await(ctx context.Context, check func() error) error {
	for deadline := time.Now().Add(Patience); ; {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return p.Explain(fmt.Errorf("gave up after %v: %w", Patience, err))
		}
		select {
		case <-p.exited:
			return p.Explain(fmt.Errorf("ended with %v", p.cmd.ProcessState))
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pollInterval):
		}
	}
}

// Output returns what the process has written.
func (p *Process) Output() ([]byte, error) { return os.ReadFile(p.log) }

// Explain adds the process's name and last output to an error.
func (p *Process) Explain(err error) error {
	output, _ := p.Output() // the error matters more than the output
	tail := strings.TrimSpace(string(output[max(len(output)-logTailBytes, 0):]))
	if tail != "" {
		err = fmt.Errorf("%w; its last output:\n%s", err, tail)
	}
	return fmt.Errorf("%s: %w", filepath.Base(p.cmd.Path), err)
}

// FreeAddress returns a loopback address that nothing listens on.
func FreeAddress() (netip.AddrPort, error) {
	addresses, err := FreeAddresses(1)
	if err != nil {
		return netip.AddrPort{}, err
	}
	return addresses[0], nil
}

// FreeAddresses returns several that differ.
func FreeAddresses(count int) (addresses []netip.AddrPort, err error) {
	for range count {
		listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses = append(addresses, netip.MustParseAddrPort(listener.Addr().String()))
	}
	return addresses, nil
}

var versionPattern = regexp.MustCompile(`\d+(\.\d+)+`)

// FindPeer returns the path of an installed program, and records the version
// that it prints for versionFlag.
func (r *Rig) FindPeer(name, versionFlag string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		// Debian keeps servers off an ordinary user's PATH.
		if path, err = exec.LookPath(filepath.Join("/usr/sbin", name)); err != nil {
			return "", fmt.Errorf("%s is %w: it is neither on the PATH nor in /usr/sbin", name, ErrMissing)
		}
	}
	output, err := exec.Command(path, versionFlag).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", path, versionFlag, err)
	}
	r.Report.Versions[filepath.Base(name)] = string(versionPattern.Find(output))
	return path, nil
}
