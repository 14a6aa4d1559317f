// Package lockrun runs a command while it holds a lock, as "weft lock" does.
//
// The process that the user started starts itself again as the holder, which
// takes the lock and runs the command. Whichever of the two is killed, the other
// kills the command and its descendants. All stay in the caller's process group,
// so terminals, pipelines and job control work as they would without a lock.
package lockrun

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/process"
)

// Exit codes, besides the command's.
const (
	exitFailed        = 1
	exitLost          = 75 // EX_TEMPFAIL
	exitNotExecutable = 126
	exitNotFound      = 127
	exitSignal        = 128 // plus its number
)

const (
	// envHolder names the holder's end of a socket to its parent, and the deadline.
	// Each byte from the parent is a signal that it caught. The holder sends notices.
	envHolder = "WEFT_LOCK_HOLDER"
	envFence  = "WEFT_FENCE"
)

// notice asks the parent to flush its signals, or else names the holder's lease:
// each that it has, and a zero ID once it has left nothing to clean up.
type notice struct {
	Flush bool
	Lease protocol.LeaseID
}

func (n notice) send(parent io.Writer) {
	_ = binary.Write(parent, binary.NativeEndian, n) // fails only if the parent has ended
}

// Forever is a Wait without end.
const Forever time.Duration = -1

// Options says what to run, and under which lock.
type Options struct {
	Dial    func(context.Context) (*client.Client, error)
	Request client.Request
	Wait    time.Duration
	Command []string
	// ConflictExitCode is for a lock that is still held by another after Wait.
	ConflictExitCode int
}

// Run returns the code to exit with, and what to tell the user, if anything. It
// starts the program again with the same arguments, which must lead to Run again.
func Run(options Options) (code int, err error) {
	if err := process.AdoptOrphans(); err != nil {
		return exitFailed, err
	}
	var socket, timer int
	if _, err := fmt.Sscan(os.Getenv(envHolder), &socket, &timer); err == nil {
		os.Unsetenv(envHolder)
		unix.CloseOnExec(socket)
		unix.CloseOnExec(timer)
		return hold(options, os.NewFile(uintptr(socket), "parent"), deadline(timer))
	}
	return superviseHolder(options)
}

func superviseHolder(options Options) (int, error) {
	timer, err := newDeadline()
	if err != nil {
		return exitFailed, err
	}
	// The holder's end keeps its number, so the caller's descriptors reach the command as they are.
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return exitFailed, os.NewSyscallError("socketpair", err)
	}
	unix.CloseOnExec(ends[0])
	socket, signals := os.NewFile(uintptr(ends[0]), "holder"), catchSignals()
	holder, err := start("/proc/self/exe", os.Args, fmt.Sprint(envHolder, "=", ends[1], " ", timer), nil)
	if unix.Close(ends[1]); err != nil {
		return exitFailed, fmt.Errorf("cannot start the lock's holder: %w", err)
	}
	go func() {
		for caught := range signals {
			_, _ = socket.Write([]byte{byte(caught.(syscall.Signal))}) // fails only once the holder has ended
		}
	}()
	var lease protocol.LeaseID
	var finished bool
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		for told := (notice{}); !finished && binary.Read(socket, binary.NativeEndian, &told) == nil; {
			if told.Flush {
				go signals.flush()
			} else {
				lease, finished = told.Lease, told.Lease == protocol.LeaseID{}
			}
		}
	}()
	select {
	case <-gone:
	case <-timer.passed():
		process.KillDescendants()
		return exitLost, fmt.Errorf("the command was killed: the lock's holder, process %d, did not renew its lease in time", holder)
	}
	var status unix.WaitStatus
	for pid := 0; pid != holder; {
		if pid, err = unix.Wait4(holder, &status, 0, nil); err != nil && !errors.Is(err, unix.EINTR) {
			return exitFailed, os.NewSyscallError("wait4", err)
		}
	}
	code := exitCode(status)
	if !finished {
		ended := fmt.Errorf("the lock's holder, process %d, was ended, and the command with it", holder)
		if err := cleanUpAfter(lease, options); err != nil {
			return code, fmt.Errorf("%w; %w", ended, errNotReleased(err))
		}
		return code, ended
	}
	if code == exitSignal+int(unix.SIGINT) {
		dieOfInterrupt()
	}
	return code, nil
}

// cleanUpAfter does what a holder that was killed could not.
func cleanUpAfter(lease protocol.LeaseID, options Options) error {
	if !process.KillDescendants() {
		return errors.New("a process of the command cannot be killed")
	} else if lease == (protocol.LeaseID{}) {
		return nil
	}
	signal.Reset() // there is nobody left to pass them to
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	c, err := options.Dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	return c.EndLease(ctx, lease)
}

func errNotReleased(cause error) error {
	return fmt.Errorf("the lock may stay held until its lease runs out: %w", cause)
}

// dieOfInterrupt lets Ctrl-C stop a script: a shell goes on if its command exits instead.
func dieOfInterrupt() {
	if terminal, err := os.Open("/dev/tty"); err == nil && !signal.Ignored(unix.SIGINT) {
		terminal.Close()
		signal.Reset(unix.SIGINT)
		_ = unix.Kill(os.Getpid(), unix.SIGINT) // a process may always signal itself
		time.Sleep(time.Second)                 // another thread may be the one to get it
	}
}

// start starts a program with one more variable. Unlike os.StartProcess, it does not first fork to probe the kernel.
func start(path string, args []string, variable string, attributes *syscall.SysProcAttr) (int, error) {
	return syscall.ForkExec(path, args, &syscall.ProcAttr{Env: append(os.Environ(), variable), Files: []uintptr{0, 1, 2}, Sys: attributes})
}

func exitCode(status unix.WaitStatus) int {
	if status.Signaled() {
		return exitSignal + int(status.Signal())
	}
	return status.ExitStatus()
}
