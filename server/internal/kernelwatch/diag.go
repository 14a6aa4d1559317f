package kernelwatch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file asks the kernel for the sockets of a port, as ss does: see sock_diag(7). That needs
// neither privilege nor the sockets' owner, and finds those that wait to be accepted too.

const (
	diagRequestSize = 56 // struct inet_diag_req_v2
	diagMessageSize = 72 // struct inet_diag_msg
	diagTCPInfo     = 2  // INET_DIAG_INFO

	openStates = 1<<unix.BPF_TCP_ESTABLISHED | 1<<unix.BPF_TCP_CLOSE_WAIT
)

// kernelSocket is what the kernel says of a connection.
type kernelSocket struct {
	Ends
	halfClosed, queued bool
	unread             uint32
	info               unix.TCPInfo
}

// eachSocket visits the connections of a listener's address that are in one of the states.
func eachSocket(listener netip.AddrPort, states uint32, withInfo bool, visit func(*kernelSocket)) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer unix.Close(fd)
	if _, err := unix.Write(fd, diagRequest(listener, states, withInfo)); err != nil {
		return os.NewSyscallError("write", err)
	}
	var socket kernelSocket
	host := unmapped(listener).Addr()
	for buf := make([]byte, 64<<10); ; {
		n, err := unix.Read(fd, buf)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return os.NewSyscallError("read", err)
		}
		messages, err := syscall.ParseNetlinkMessage(buf[:n])
		if err != nil {
			return fmt.Errorf("the answer of sock_diag: %w", err)
		}
		for _, m := range messages {
			if m.Header.Type == unix.NLMSG_DONE || m.Header.Type == unix.NLMSG_ERROR {
				return diagOutcome(m.Data)
			}
			if socket.decode(m.Data) && socket.Local.Port() == listener.Port() && (host.IsUnspecified() || socket.Local.Addr() == host) {
				visit(&socket)
			}
		}
	}
}

func diagRequest(listener netip.AddrPort, states uint32, withInfo bool) []byte {
	message := make([]byte, unix.NLMSG_HDRLEN+diagRequestSize)
	binary.NativeEndian.PutUint32(message, uint32(len(message)))
	binary.NativeEndian.PutUint16(message[4:], unix.SOCK_DIAG_BY_FAMILY)
	binary.NativeEndian.PutUint16(message[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
	request := message[unix.NLMSG_HDRLEN:]
	if request[0], request[1] = unix.AF_INET6, unix.IPPROTO_TCP; listener.Addr().Is4() {
		request[0] = unix.AF_INET
	}
	if withInfo {
		request[2] = 1 << (diagTCPInfo - 1)
	}
	binary.NativeEndian.PutUint32(request[4:], states)
	binary.BigEndian.PutUint16(request[8:], listener.Port())
	return message
}

func diagOutcome(data []byte) error {
	if len(data) < 4 || binary.NativeEndian.Uint32(data) == 0 {
		return nil
	}
	return os.NewSyscallError("sock_diag", unix.Errno(-int32(binary.NativeEndian.Uint32(data))))
}

// decode reads a struct inet_diag_msg and its attributes.
func (s *kernelSocket) decode(data []byte) bool {
	if len(data) < diagMessageSize {
		return false
	}
	end := func(port, address []byte) netip.AddrPort {
		host := netip.AddrFrom16([16]byte(address)).Unmap()
		if data[0] == unix.AF_INET {
			host = netip.AddrFrom4([4]byte(address))
		}
		return netip.AddrPortFrom(host, binary.BigEndian.Uint16(port))
	}
	*s = kernelSocket{
		Ends:       Ends{Local: end(data[4:], data[8:]), Peer: end(data[6:], data[24:])},
		halfClosed: data[1] == unix.BPF_TCP_CLOSE_WAIT,
		unread:     binary.NativeEndian.Uint32(data[56:]),
		queued:     binary.NativeEndian.Uint32(data[68:]) == 0, // accept gives it an inode
	}
	for rest := data[diagMessageSize:]; len(rest) >= unix.SizeofRtAttr; {
		length := int(binary.NativeEndian.Uint16(rest))
		if length < unix.SizeofRtAttr || length > len(rest) {
			return false
		}
		if binary.NativeEndian.Uint16(rest[2:]) == diagTCPInfo { // older kernels send less, and newer ones more
			copy(unsafe.Slice((*byte)(unsafe.Pointer(&s.info)), unsafe.Sizeof(s.info)), rest[unix.SizeofRtAttr:length])
		}
		rest = rest[min((length+3)&^3, len(rest)):]
	}
	return true
}
