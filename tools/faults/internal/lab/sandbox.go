// Package lab makes hosts, a network and disks that can fail, inside namespaces
// that the kernel removes when the program ends, however it ends.
package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// envInside marks the process that Sandbox has started.
const envInside = "WEFT_LAB_INSIDE"

// Scratch is a file system in memory that exists only inside the sandbox.
const Scratch = "/dev/shm"

const namespaces = unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC

// Available reports why this process cannot make a sandbox.
func Available() error {
	if os.Geteuid() != 0 {
		return errors.New("needs root to make namespaces")
	}
	for _, program := range []string{"ip", "nft", "mount"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("needs %s on the PATH", program)
		}
	}
	probe := exec.Command("nft", "add table bridge probe")
	probe.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces}
	if output, err := probe.CombinedOutput(); err != nil {
		return fmt.Errorf("needs namespaces and nftables for bridges: %w %s", err, output)
	}
	return nil
}

// Inside reports whether Sandbox has started this process.
func Inside() bool {
	// The variable alone could be inherited by accident, and Hosts.Signal must never see the machine's processes.
	return os.Getenv(envInside) != "" && os.Getppid() == 1
}

// Sandbox runs cmd in new network, mount, process and IPC namespaces, and waits for it.
// All that cmd starts is killed when it ends, or when this process does.
func Sandbox(cmd *exec.Cmd) error {
	// The shell stays as process 1, to reap orphans. With cgroups hidden, Weft leaves none behind.
	const script = `mount --make-rprivate / && mount -t proc proc /proc && mount -t tmpfs scratch ` + Scratch + ` &&
		{ [ ! -d /sys/fs/cgroup ] || mount -t tmpfs -o ro hidden /sys/fs/cgroup; } && "$@"; exit $?`
	cmd.Args = append([]string{"sh", "-c", script, "sh", cmd.Path}, cmd.Args[1:]...)
	cmd.Path, cmd.Env = "/bin/sh", append(cmd.Environ(), envInside+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces, Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread() // Pdeathsig follows the thread
	defer runtime.UnlockOSThread()
	return cmd.Run()
}

// feed runs a program on the calling thread's network, with lines as its input.
func feed(lines []string, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s %q: %w: %s", program, lines, err, output)
	}
	return nil
}

func ip(commands ...string) error  { return feed(commands, "ip", "-batch", "-") }
func nft(commands ...string) error { return feed(commands, "nft", "-f", "-") }
