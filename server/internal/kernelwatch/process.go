package kernelwatch

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// filter is the socket filter of this process's controller, with the table that it fills.
type filter struct {
	table   *Table
	program int
}

var installed atomic.Pointer[filter]

// Install makes a filter the one that Attach, Observe and Installed use, for the rest of the process's life.
func Install(table *Table, program int) { installed.Store(&filter{table, program}) }

// Inherit installs the descriptors of a table and its program, if a controller has sent any.
func Inherit(files []int) error {
	if len(files) < 2 {
		return nil
	}
	defer unix.Close(files[0])
	table, err := OpenTable(files[0])
	if err == nil {
		Install(table, files[1])
	}
	return err
}

// Installed returns the process's table, or nil.
func Installed() *Table {
	if f := installed.Load(); f != nil {
		return f.table
	}
	return nil
}

// AttachProgram has a filter watch the connections that come to a TCP listener from now on. It needs no privilege.
func AttachProgram(listener, program int) error {
	return os.NewSyscallError("setsockopt", unix.SetsockoptInt(listener, unix.SOL_SOCKET, unix.SO_ATTACH_BPF, program))
}

// AttachFD is AttachProgram with the process's filter, if it has one. A failure shows in listings, as connections that are not watched.
func AttachFD(listener int) {
	if f := installed.Load(); f != nil {
		_ = AttachProgram(listener, f.program)
	}
}

// Attach is AttachFD for a listener, and leaves any but a TCP one alone.
func Attach(listener net.Listener) {
	if tcp, ok := listener.(*net.TCPListener); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { AttachFD(int(fd)) }) // fails only if it is closed
		}
	}
}

// Observe returns a connection that notes how long the bytes of each read have waited.
// socket must have just been accepted, and have had nothing read from it.
func Observe(socket net.Conn) net.Conn { return Installed().Observe(socket) }

// Observe is the function Observe for this table.
func (t *Table) Observe(socket net.Conn) net.Conn {
	local, isTCP := socket.LocalAddr().(*net.TCPAddr)
	peer, _ := socket.RemoteAddr().(*net.TCPAddr)
	if !isTCP || peer == nil {
		return socket
	}
	s := t.Accept(Ends{unmapped(local.AddrPort()), unmapped(peer.AddrPort())})
	if s.slot == nil {
		return socket
	}
	return &observed{Conn: socket, socket: &s}
}

func unmapped(a netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(a.Addr().Unmap().WithZone(""), a.Port())
}

// observed takes each read for one request. Only one goroutine reads at a time.
type observed struct {
	net.Conn
	socket *Socket
}

func (c *observed) Read(buf []byte) (int, error) {
	return c.socket.readFrom(c.Conn, buf)
}

func (s *Socket) readFrom(from net.Conn, buf []byte) (int, error) {
	n, err := from.Read(buf)
	if s.Read(n); n > 0 && s.watched() {
		s.measure(1, n-1, clock.Now())
	}
	return n, err
}

// Transfer returns socket, to be used in place of another stream of its connection. If that came from Observe, the observation goes on.
func Transfer(stream, socket net.Conn) net.Conn {
	var followed *Socket
	switch stream := stream.(type) {
	case *observed:
		followed = stream.socket
	case observedTCP:
		followed = stream.socket
	default:
		return socket
	}
	if tcp, isTCP := socket.(*net.TCPConn); isTCP {
		return observedTCP{tcp, followed}
	}
	return &observed{socket, followed}
}

// observedTCP keeps the methods through which net.Buffers are written in one call.
type observedTCP struct {
	*net.TCPConn
	socket *Socket
}

func (c observedTCP) Read(buf []byte) (int, error) { return c.socket.readFrom(c.TCPConn, buf) }

// CloseWrite is how net/http and central services end a connection without resetting it.
func (c *observed) CloseWrite() error {
	if socket, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return socket.CloseWrite()
	}
	return errors.ErrUnsupported
}
