package process

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// withholdCapabilities keeps those that a controller has for eBPF from a child that this goroutine
// starts before it calls done: with them a program can read the kernel's memory. Root's children stay root.
func withholdCapabilities() (done func()) {
	runtime.LockOSThread() // each thread has its own
	for _, capability := range []uintptr{unix.CAP_BPF, unix.CAP_PERFMON} {
		_ = unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_LOWER, capability, 0, 0) // an old kernel has neither
	}
	return runtime.UnlockOSThread
}
