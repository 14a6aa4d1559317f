package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Host is a network namespace with a host name. Its processes are those in the namespace.
type Host struct {
	Name    string
	Address netip.Addr

	network, names *os.File // the namespaces, which last while these are open
}

// The main thread cannot be thrown away, so it must never be the one that enters a host.
func init() { runtime.LockOSThread() }

// onSpareThread runs work on a thread that ends with it.
func onSpareThread(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- work()
	}()
	return <-done
}

// AddHost plugs in a new host with the address 10.0.0.number.
func (*Network) AddHost(name string, number byte) (*Host, error) {
	h := &Host{Name: name, Address: address(number)}
	err := onSpareThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWUTS); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		if h.network, err = os.Open("/proc/thread-self/ns/net"); err != nil {
			return err
		}
		if h.names, err = os.Open("/proc/thread-self/ns/uts"); err != nil {
			return err
		}
		return errors.Join(unix.Sethostname([]byte(name)), ip("link set lo up",
			fmt.Sprintf("link add eth0 type veth peer name port%d netns %d", number, os.Getpid()),
			fmt.Sprintf("address add %s/24 dev eth0", h.Address), "link set eth0 up"))
	})
	if err != nil {
		return nil, err
	}
	return h, ip(fmt.Sprintf("link set port%d master switch up", number))
}

// enter runs work on the host. Sockets and children belong to the namespace of the thread that made them.
func (h *Host) enter(work func() error) error {
	return onSpareThread(func() error {
		if err := errors.Join(unix.Setns(int(h.network.Fd()), unix.CLONE_NEWNET), unix.Setns(int(h.names.Fd()), unix.CLONE_NEWUTS)); err != nil {
			return os.NewSyscallError("setns", err)
		}
		return work()
	})
}

// Start starts a command on the host.
func (h *Host) Start(cmd *exec.Cmd) error { return h.enter(cmd.Start) }

// Dial connects from the host to an IP address and port.
func (h *Host) Dial(ctx context.Context, address string) (conn net.Conn, err error) {
	err = h.enter(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp4", address)
		return err
	})
	return conn, err
}

// Processes returns the IDs of the host's live processes.
func (h *Host) Processes() (pids []int) {
	own, _ := h.network.Stat()        // it is open
	entries, _ := os.ReadDir("/proc") // Sandbox has mounted it
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if its, err := os.Stat(fmt.Sprintf("/proc/%d/ns/net", pid)); err == nil && os.SameFile(own, its) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Kill is kill -9 of all the host's processes. It returns when they are gone.
func (h *Host) Kill() { h.signalUntil(syscall.SIGKILL, func(int) bool { return false }) }

// Pause stops all the host's processes. It returns when none of their threads runs.
func (h *Host) Pause() { h.signalUntil(syscall.SIGSTOP, stopped) }

// Resume ends a pause.
func (h *Host) Resume() {
	for _, pid := range h.Processes() {
		_ = syscall.Kill(pid, syscall.SIGCONT) // it may have ended
	}
}

func (h *Host) signalUntil(signal syscall.Signal, obeyed func(pid int) bool) {
	for {
		left := slices.DeleteFunc(h.Processes(), obeyed)
		if len(left) == 0 {
			return
		}
		for _, pid := range left {
			_ = syscall.Kill(pid, signal) // it may have ended
		}
		time.Sleep(time.Millisecond)
	}
}

// stopped counts a thread that waits in vfork as stopped: it cannot go on before its stopped child does.
func stopped(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid)) // the pattern is valid
	return !slices.ContainsFunc(threads, func(thread string) bool {
		stat, err := os.ReadFile(thread + "/stat")
		if err != nil || bytes.Contains(stat, []byte(") T ")) {
			return false
		}
		children, _ := os.ReadFile(thread + "/children") // the thread may have ended
		return !bytes.Contains(stat, []byte(") D ")) || len(children) == 0
	})
}
