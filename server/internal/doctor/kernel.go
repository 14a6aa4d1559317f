package doctor

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/socketbatch"
)

// SystemCalls tries those that Weft cannot do without, and that an old kernel or a filter may lack.
func (r *Report) SystemCalls() {
	try := func(name string) func(int, error) error {
		return func(fd int, err error) error {
			if err == nil {
				unix.Close(fd)
			}
			return os.NewSyscallError(name, err)
		}
	}
	err := errors.Join(
		try("pidfd_open")(unix.PidfdOpen(os.Getpid(), 0)),
		try("memfd_create")(unix.MemfdCreate("weft-doctor", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)),
		try("eventfd")(unix.Eventfd(0, unix.EFD_CLOEXEC)),
		try("timerfd_create")(unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC)),
	)
	r.Check(Kernel, "system calls").Judge(err, "Linux "+sysctlText("kernel.osrelease"), "use Linux 5.10 or later, and allow the call in any filter of system calls")
	if _, err := os.Stat("/proc/self/exe"); err != nil {
		r.Check(Kernel, "/proc").Fail(err.Error(), "mount -t proc proc /proc")
	}
}

// Ring tries io_uring.
func (r *Report) Ring() {
	if check, err := r.Check(Kernel, "io_uring"), new(socketbatch.Batch).UseRing(); err != nil {
		check.Warn(fmt.Sprintf("the ICM makes a system call for each socket, which is slower: %v", err),
			"use Linux 5.18 or later with kernel.io_uring_disabled=0 and no filter against it, or set http.io_uring = false")
	} else {
		check.Pass("available")
	}
}

// Filter records why eBPF is missing, if it is.
func (r *Report) Filter(obstacle string) {
	if check := r.Check(Kernel, "eBPF"); obstacle != "" {
		check.Warn("kernel wait is not measured, as "+obstacle,
			"run Weft with CAP_BPF and CAP_PERFMON, as its systemd units do, on Linux 5.12 or later with BTF, or set telemetry.ebpf = false")
	} else {
		check.Pass("the filter loads")
	}
}

// Cgroups records whether the controller can make them.
func (r *Report) Cgroups(available bool) {
	if check := r.Check(Kernel, "cgroups"); !available {
		check.Warn("a process that leaves its worker's process group outlives the worker",
			"run Weft under systemd with Delegate=yes, as its units do, or as root, on Linux 5.14 or later with cgroup v2")
	} else {
		check.Pass("a worker's descendants end with it")
	}
}

// Clock is for a system of several hosts.
func (r *Report) Clock() {
	switch state, err := unix.Adjtimex(new(unix.Timex)); { // with no mode, it only reads
	case err != nil:
	case state == unix.TIME_ERROR:
		r.Check(Kernel, "clock").Warn("it is not synchronized, and sessions and timers go by the clocks of all hosts", "run an NTP client, as with timedatectl set-ntp true")
	default:
		r.Check(Kernel, "clock").Pass("synchronized")
	}
}
