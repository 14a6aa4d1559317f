package process

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// capabilities is a set, with a bit for each.
type capabilities uint64

const (
	// forFilter loads eBPF, and with it a program can read the kernel's memory.
	forFilter capabilities = 1<<unix.CAP_BPF | 1<<unix.CAP_PERFMON
	// forUsers starts and ends processes of other users.
	forUsers capabilities = 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID | 1<<unix.CAP_KILL
)

// threadCapabilities are the kernel's sets, 32 bits at a time.
type threadCapabilities [2]unix.CapUserData

func ownCapabilities() (sets threadCapabilities, err error) {
	err = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return sets, os.NewSyscallError("capget", err)
}

func (c capabilities) held() bool {
	sets, _ := ownCapabilities() // then empty
	return (capabilities(sets[1].Effective)<<32|capabilities(sets[0].Effective))&c == c
}

// MayOpenLowPorts reports whether this process has CAP_NET_BIND_SERVICE.
func MayOpenLowPorts() bool { return capabilities(1 << unix.CAP_NET_BIND_SERVICE).held() }

// withholdCapabilities keeps those that a controller has for its own work from the children of the
// calling thread. Others that the operator gave, such as CAP_NET_BIND_SERVICE, pass. Root's children stay root.
func withholdCapabilities() error {
	before, err := ownCapabilities()
	after := before
	for i := range after {
		// What is not inheritable is not ambient either, and so ends at execve.
		after[i].Inheritable &^= uint32((forFilter | forUsers) >> (32 * i))
	}
	if after == before {
		return err
	}
	return os.NewSyscallError("capset", unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &after[0]))
}

// impersonate runs an action with the user as the effective one, on this thread alone. The action must not block.
func (u *User) impersonate(action func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own := os.Geteuid()
	if err := setThreadUser(int(u.credential.Uid)); err != nil {
		return u.explain("", err)
	}
	defer func() {
		if err := setThreadUser(own); err != nil {
			panic("a thread cannot return to its own user: " + err.Error())
		}
	}()
	return action()
}

// setThreadUser is a raw call because Go's wrappers change all threads.
func setThreadUser(effective int) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(effective), unchanged); errno != 0 {
		return os.NewSyscallError("setresuid", errno)
	}
	return nil
}
