package rawsocket

import (
	"net"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mutedBelow is the fewest bytes that a muted socket reports. A larger mark would have the kernel enlarge its buffer.
const mutedBelow = 16 << 10

// mute sets whether a TCP socket keeps quiet about a few bytes. A read that does not block takes them all the same.
func mute(fd uintptr, muted bool) {
	mark := int32(1)
	if muted {
		mark = mutedBelow
	}
	// A kernel that lacks the option does not mute.
	_, _, _ = unix.RawSyscall6(unix.SYS_SETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, uintptr(unsafe.Pointer(&mark)), unsafe.Sizeof(mark), 0)
}

// Unwrap undoes what polling has done to a socket, and returns it. What Wrap returned must not be read again.
func Unwrap(socket net.Conn) net.Conn {
	if conn, ok := socket.(syscall.Conn); ok {
		if raw, err := conn.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { mute(fd, false) }) // it fails only if the socket is closed
		}
	}
	return socket
}

// Arrived reports whether a read is worth trying, even if the socket is muted. Bytes that came out
// of order count too. It does not lock the socket, and so does not hold up the sender.
func Arrived(fd uintptr) bool {
	var queued uint32 // the first field of SO_MEMINFO, which a Unix socket leaves at 0
	size := uint32(unsafe.Sizeof(queued))
	_, _, errno := unix.RawSyscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_MEMINFO, uintptr(unsafe.Pointer(&queued)), uintptr(unsafe.Pointer(&size)), 0)
	if errno == 0 && queued != 0 {
		return true
	}
	poll, noWait := unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}, unix.Timespec{}
	ready, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
	return errno == 0 && ready != 0
}

// Readable reports whether a read would return bytes at once.
func Readable(fd uintptr) bool {
	var unread int32
	_, _, errno := unix.RawSyscall(unix.SYS_IOCTL, fd, unix.SIOCINQ, uintptr(unsafe.Pointer(&unread)))
	return errno == 0 && unread > 0
}
