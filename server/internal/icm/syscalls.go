package icm

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/bytequeue"
)

// These calls cannot block, so they skip the scheduler's bookkeeping, and they
// return a bare Errno and address so that nothing is allocated. The socket
// calls are used rather than read and write, which also pass the file layer.

func receive(fd int, buf []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)), 0, 0, 0)
	return int(n), errno
}

// readyNow returns how many events there are without waiting.
func readyNow(epoll int, round []unix.EpollEvent) int {
	n, _, _ := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(&round[0])), uintptr(len(round)), 0, 0, 0)
	return max(int(n), 0)
}

// gather is the pieces of one write.
type gather struct {
	pieces [32]unix.Iovec
	count  int
	size   int
}

func (g *gather) reset() *gather {
	g.count, g.size = 0, 0
	return g
}

func (g *gather) full() bool { return g.count == len(g.pieces) }

func (g *gather) add(p []byte) *gather {
	if len(p) > 0 {
		g.pieces[g.count] = unix.Iovec{Base: &p[0], Len: uint64(len(p))}
		g.count++
		g.size += len(p)
	}
	return g
}

func (g *gather) piece(i int) []byte { return unsafe.Slice(g.pieces[i].Base, g.pieces[i].Len) }

func (g *gather) prepend(p []byte) *gather {
	copy(g.pieces[1:], g.pieces[:g.count])
	g.pieces[0] = unix.Iovec{Base: &p[0], Len: uint64(len(p))}
	g.count++
	g.size += len(p)
	return g
}

// appendTo queues all but the first skip bytes.
func (g *gather) appendTo(queue *bytequeue.Queue, skip int) {
	for i := range g.count {
		piece := g.piece(i)
		skipped := min(skip, len(piece))
		queue.Append(piece[skipped:])
		skip -= skipped
	}
}

func (g *gather) send(fd int, flags uintptr) (int, unix.Errno) {
	flags |= unix.MSG_NOSIGNAL
	if g.count == 1 {
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(g.pieces[0].Base)), uintptr(g.size), flags, 0, 0)
		return int(n), errno
	}
	message := unix.Msghdr{Iov: &g.pieces[0], Iovlen: uint64(g.count)}
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), flags)
	return int(n), errno
}

func accept(listener int) (int, netip.AddrPort, unix.Errno) {
	var address unix.RawSockaddrAny
	size := uint32(unsafe.Sizeof(address))
	fd, _, errno := unix.RawSyscall6(unix.SYS_ACCEPT4, uintptr(listener), uintptr(unsafe.Pointer(&address)),
		uintptr(unsafe.Pointer(&size)), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0)
	return int(fd), addrPort(&address), errno
}

func localAddress(fd int) netip.AddrPort {
	var address unix.RawSockaddrAny
	size := uint32(unsafe.Sizeof(address))
	_, _, _ = unix.RawSyscall(unix.SYS_GETSOCKNAME, uintptr(fd), uintptr(unsafe.Pointer(&address)), uintptr(unsafe.Pointer(&size)))
	return addrPort(&address)
}

// addrPort returns the zero value for anything but an IP address.
func addrPort(address *unix.RawSockaddrAny) netip.AddrPort {
	v4, v6 := (*unix.RawSockaddrInet4)(unsafe.Pointer(address)), (*unix.RawSockaddrInet6)(unsafe.Pointer(address))
	port := binary.BigEndian.Uint16((*[2]byte)(unsafe.Pointer(&v4.Port))[:])
	switch address.Addr.Family {
	case unix.AF_INET:
		return netip.AddrPortFrom(netip.AddrFrom4(v4.Addr), port)
	case unix.AF_INET6:
		return netip.AddrPortFrom(netip.AddrFrom16(v6.Addr).Unmap(), port)
	}
	return netip.AddrPort{}
}

// hangUps returns the socket's present POLLRDHUP, POLLHUP and POLLERR.
func hangUps(fd int) int16 {
	poll, noWait := unix.PollFd{Fd: int32(fd), Events: unix.POLLRDHUP}, unix.Timespec{}
	for {
		_, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
		if errno != unix.EINTR {
			return poll.Revents
		}
	}
}

func closeSocket(fd int) { _, _, _ = unix.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0) }
