// Package process starts children that cannot outlive their parent, and ends
// them together with everything that they started.
package process

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// sweepTimeout bounds the wait for killed processes, which a hung disk can make endless.
const sweepTimeout = 5 * time.Second

// Spec says what to start.
type Spec struct {
	Path string
	Args []string // from the program's name on
	Env  []string
	// Files become the child's descriptors 0, 1, 2 and so on. Its lifeline follows them.
	Files []*os.File
	// Cgroups, if not nil, also catches descendants that leave the process group.
	Cgroups *Cgroups
	User    *User // nil for our own
	// ByDescriptor lets a user execute a binary in a directory that is closed to it. The descriptor follows the lifeline.
	ByDescriptor bool
}

// Process is a child that leads a session of its own, out of reach of a terminal's signals.
type Process struct {
	*os.Process
	lifeline lifeline
	cgroup   cgroup // empty without one
}

// Start starts a child.
func Start(spec Spec) (*Process, error) {
	var binary []*os.File
	path := spec.Path
	if spec.ByDescriptor {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		binary, spec.Path = append(binary, file), "/proc/self/fd/"+strconv.Itoa(len(spec.Files)+1)
	}
	runtime.LockOSThread() // each thread has its own capabilities
	defer runtime.UnlockOSThread()
	if err := withholdCapabilities(); err != nil {
		return nil, err
	}
	p, err := start(spec, binary)
	if err != nil && spec.User != nil {
		err = spec.User.explain(path, err)
	}
	return p, err
}

func start(spec Spec, lastFiles []*os.File) (*Process, error) {
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	attributes := &os.ProcAttr{Env: spec.Env, Files: slices.Concat(spec.Files, []*os.File{readEnd}, lastFiles), Sys: &syscall.SysProcAttr{Setsid: true}}
	if spec.User != nil {
		attributes.Sys.Credential = &spec.User.credential
	}
	p := &Process{lifeline: lifeline{readEnd, writeEnd}}
	if group, directory, err := spec.Cgroups.create(); err == nil {
		defer directory.Close()
		attributes.Sys.UseCgroupFD, attributes.Sys.CgroupFD = true, int(directory.Fd())
		if p.Process, err = os.StartProcess(spec.Path, spec.Args, attributes); err == nil {
			p.cgroup = group
		} else {
			group.remove() // a sandbox may forbid clone3; any other fault will come again
		}
	}
	if p.Process == nil {
		attributes.Sys.UseCgroupFD = false
		if p.Process, err = os.StartProcess(spec.Path, spec.Args, attributes); err != nil {
			p.lifeline.close()
			return nil, err
		}
	}
	if err := p.lifeline.armFor(spec.User, p.Pid); err != nil {
		p.Kill()
		p.Wait()
		p.Sweep()
		return nil, err
	}
	return p, nil
}

// lifeline is a pipe through which the kernel kills a process group when we
// die. Unlike Pdeathsig, that reaches the child's children too, and does not
// depend on the thread that forked.
//
// When one side of a pipe is closed for good, the kernel signals the other. We
// hold and arm both, so it matters neither which of them goes first nor whether
// the child has closed its copy or exited by then.
type lifeline [2]*os.File

// armFor minds that the kernel sends the signal in the name of the user who armed it,
// whatever the capabilities: only root's reaches the processes of another.
func (l lifeline) armFor(user *User, group int) error {
	if user == nil || os.Geteuid() == 0 {
		return l.arm(group)
	}
	return user.impersonate(func() error { return l.arm(group) })
}

func (l lifeline) arm(group int) (err error) {
	for _, end := range l {
		fd := end.Fd()
		_, signalErr := unix.FcntlInt(fd, unix.F_SETSIG, int(unix.SIGKILL))
		_, ownerErr := unix.FcntlInt(fd, unix.F_SETOWN, -group)
		_, asyncErr := unix.FcntlInt(fd, unix.F_SETFL, unix.O_ASYNC)
		err = errors.Join(err, signalErr, ownerErr, asyncErr)
	}
	return os.NewSyscallError("arming the lifeline", err)
}

func (l lifeline) close() {
	for _, end := range l {
		end.Close()
	}
}

// Kill kills the child. Wait then kills its descendants.
func (p *Process) Kill() { _ = p.Process.Kill() } // fails only if it has ended

// Wait waits for the child to exit and kills what it left behind.
func (p *Process) Wait() syscall.WaitStatus {
	// While the child is not reaped, no other group can get its number.
	for errors.Is(unix.Waitid(unix.P_PID, p.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
		continue
	}
	_ = unix.Kill(-p.Pid, unix.SIGKILL) // the group has at least the zombie
	p.cgroup.kill()
	state, err := p.Process.Wait()
	if err != nil {
		panic("a child that has exited cannot be reaped: " + err.Error())
	}
	return state.Sys().(syscall.WaitStatus)
}

// Sweep follows Wait. It reports whether all descendants are known to be gone.
func (p *Process) Sweep() bool {
	p.lifeline.close()
	defer p.cgroup.remove()
	return awaitEmpty(func() bool {
		if p.cgroup != "" {
			return p.cgroup.populated()
		}
		return groupHasLiveMember(p.Pid)
	})
}

func awaitEmpty(populated func() bool) bool {
	// The pause grows with the wait, so that a process that will not go costs little.
	for began := time.Now(); populated(); time.Sleep(time.Millisecond + time.Since(began)/16) {
		if time.Since(began) > sweepTimeout {
			return false
		}
	}
	return true
}

// groupHasLiveMember does not count zombies, which a container's init may never reap.
func groupHasLiveMember(group int) bool {
	if errors.Is(unix.Kill(-group, 0), unix.ESRCH) {
		return false
	}
	for p := range everyProcess() {
		if p.group == group && !p.zombie {
			return true
		}
	}
	return false
}
