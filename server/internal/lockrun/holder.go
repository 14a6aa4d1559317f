package lockrun

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/process"
)

const (
	// leftoverGrace lets what the command left behind, such as a tee, finish by itself.
	leftoverGrace = time.Second
	// releaseTimeout rides out a restart of central services.
	releaseTimeout = client.DefaultPatience
)

func hold(options Options, parent *os.File, timer deadline) (int, error) {
	signals := watchSignals(parent)
	tell := func(lease protocol.LeaseID) { notice{Lease: lease}.send(parent) }
	defer tell(protocol.LeaseID{})
	path, err := exec.LookPath(options.Command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return cannotRun(options.Command[0], errors.Unwrap(err))
	}

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var c *client.Client
	var l *client.Lock
	asked := make(chan struct{})
	go func() {
		defer close(asked)
		if c, err = options.Dial(ctx); err == nil {
			tell(c.Lease())
			l, err = acquire(ctx, c, options)
			tell(c.Lease())
		}
	}()
	defer func() {
		if c != nil {
			c.Close()
		}
	}()
	select {
	case s := <-signals.sightings:
		cancel()
		if <-asked; c != nil {
			if err := c.Close(); err != nil { // a grant may have crossed the signal
				return exitSignal + int(s.signal), errNotReleased(err)
			}
		}
		return exitSignal + int(s.signal), nil
	case <-asked:
	}
	switch {
	case errors.Is(err, client.ErrConflict):
		return options.ConflictExitCode, err
	case err != nil:
		return exitFailed, err
	}

	stopFollowing := timer.follow(l, c.Margin())
	code, err := runCommand(path, options.Command, l, signals)
	for told := false; !process.KillDescendants(); told = true {
		if l.Context().Err() != nil {
			return exitLost, errors.New("the lock is lost, and a process of the command cannot be killed")
		} else if !told {
			fmt.Fprintln(os.Stderr, "weft: a process of the command cannot be killed; the lock is held until it ends")
		}
	}
	if stopFollowing(); l.Context().Err() == nil {
		err = errors.Join(err, release(l, signals))
	}
	return code, err
}

// release waits for central services until its time is up or a signal comes.
func release(l *client.Lock, signals *watcher) error {
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	go func() {
		// The signal that ended the command may still be on its way.
		var flushed <-chan struct{}
		for due, late := time.After(pairWindow), true; ; {
			select {
			case <-due:
				flushed = signals.flush()
			case <-flushed:
				flushed, late = nil, false
			case s := <-signals.sightings:
				if s.signal != unix.SIGKILL && !late {
					cancel()
				}
			}
		}
	}()
	err := l.Unlock(ctx)
	if err == nil || errors.Is(err, client.ErrNotHeld) || errors.Is(err, client.ErrLeaseEnded) {
		return err
	}
	return errNotReleased(err)
}

func acquire(ctx context.Context, c *client.Client, options Options) (*client.Lock, error) {
	waiting := ctx
	if options.Wait != Forever {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, options.Wait)
		defer cancel()
	}
	for waiting.Err() == nil {
		// A process that was suspended while it waited has lost only its place.
		if l, err := c.Lock(waiting, options.Request); err == nil || waiting.Err() == nil && !errors.Is(err, client.ErrLeaseEnded) {
			return l, err
		}
	}
	return c.TryLock(ctx, options.Request) // its refusal names the holder
}

func cannotRun(name string, cause error) (int, error) {
	if errors.Is(cause, exec.ErrNotFound) || errors.Is(cause, fs.ErrNotExist) {
		return exitNotFound, fmt.Errorf("cannot find the command %q; for a shell's syntax, write -- sh -c '...'", name)
	}
	return exitNotExecutable, fmt.Errorf("cannot run %q: %w", name, cause)
}

func startCommand(path string, args []string, token uint64) (int, error) {
	// Pdeathsig follows the thread. It is for when the holder and its parent are killed together.
	runtime.LockOSThread()
	attributes, fence := &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}, fmt.Sprint(envFence, "=", token)
	os.Unsetenv(envFence) // of an outer weft lock
	pid, err := start(path, args, fence, attributes)
	if errors.Is(err, unix.ENOEXEC) { // a script without #!, as in execvp(3)
		return start("/bin/sh", append([]string{"sh", path}, args[1:]...), fence, attributes)
	}
	return pid, err
}

// runCommand returns when all that the command started has ended, or is to be killed.
func runCommand(path string, args []string, l *client.Lock, signals *watcher) (code int, err error) {
	held := l.Context()
	if held.Err() != nil {
		return exitLost, fmt.Errorf("the command was not started: %w", context.Cause(held))
	}
	childEnded := make(chan os.Signal, 1)
	signal.Notify(childEnded, unix.SIGCHLD)
	command, err := startCommand(path, args, l.Token())
	if err != nil {
		return cannotRun(args[0], err)
	}
	// A suspended command keeps its lock, so its holder must go on renewing.
	signal.Ignore(unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU)

	forward := forwarder{command: command, watcher: signals}
	var graceOver <-chan time.Time // nil while the command runs
	for {
		select {
		case <-childEnded:
			left := process.Reap(func(pid int, status unix.WaitStatus) {
				if pid == command && graceOver == nil {
					code, graceOver, forward = exitCode(status), time.After(leftoverGrace), forwarder{}
				}
			})
			if !left {
				return code, nil
			}
		case s := <-signals.sightings:
			if s.signal == unix.SIGKILL {
				return exitSignal + int(s.signal), nil
			} else if graceOver == nil {
				forward.see(s)
			}
		case <-forward.due:
			forward.flush()
		case <-forward.flushed:
			forward.decide()
		case <-graceOver:
			return code, errors.New("the command left processes behind, which were killed before the lock was released")
		case <-held.Done():
			return exitLost, fmt.Errorf("the command was killed: %w", context.Cause(held))
		}
	}
}
