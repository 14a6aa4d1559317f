package load

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls bypass Go's scheduler. Its bookkeeping, and the monitor thread
// that it wakes, would take a share of the core that the load needs.

func send(fd int, data []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)), unix.MSG_NOSIGNAL, 0, 0)
	return int(n), errno
}

func receive(fd int, buffer []byte, flags uintptr) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)), flags, 0, 0)
	return int(n), errno
}

// wait has a timeout in nanoseconds, which epoll_wait lacks. The runtime's
// preemption signal interrupts it, so it does not hold up the collector.
func wait(epoll int, events []unix.EpollEvent, timeout time.Duration) (int, unix.Errno) {
	limit := unix.NsecToTimespec(int64(timeout))
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT2, uintptr(epoll), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), uintptr(unsafe.Pointer(&limit)), 0, 0)
	if errno == unix.EINTR {
		return 0, 0
	}
	return int(n), errno
}

func threadCPU() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &used) // every thread has this clock
	return time.Duration(used.Nano())
}

// growDescriptorTable makes room now, as the kernel stalls a process for milliseconds whenever it doubles the table.
func growDescriptorTable(fd, descriptors int) {
	if high, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, fd+descriptors); err == nil { // else it grows on demand
		unix.Close(high)
	}
}
