package rawsocket

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Wrap returns a connection that behaves as socket does. If there is nothing to
// read, it calls poll, if that is not nil, and sleeps unless poll returns true.
// After a Wrap with poll, any other reader of the socket must get it from Unwrap.
func Wrap(socket net.Conn, poll func(fd uintptr) bool) net.Conn {
	switch socket.(type) {
	case *net.TCPConn, *net.UnixConn:
	default:
		return socket // its own Read and Write may do more
	}
	raw, err := socket.(syscall.Conn).SyscallConn()
	if err != nil {
		return socket
	}
	c := &conn{Conn: socket, raw: raw, poll: poll}
	c.in.step, c.out.step = c.receive, c.send
	return c
}

type conn struct {
	net.Conn
	raw     syscall.RawConn
	poll    func(fd uintptr) bool
	in, out transfer
	muted   bool // in's mutex guards it
}

// transfer is the state of one Read or Write, kept here so that neither allocates.
type transfer struct {
	mutex sync.Mutex
	step  func(fd uintptr) (over bool)
	buf   []byte
	done  int
	errno unix.Errno
}

func (t *transfer) run(buf []byte, name string, drive func(func(uintptr) bool) error) (int, error) {
	if len(buf) == 0 {
		return 0, nil
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.buf, t.done = buf, 0
	err := drive(t.step)
	if t.buf = nil; err == nil && t.errno != 0 {
		err = os.NewSyscallError(name, t.errno)
	}
	return t.done, err
}

func (t *transfer) call(trap, fd, flags uintptr) {
	n, _, errno := unix.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(&t.buf[t.done])), uintptr(len(t.buf)-t.done), flags, 0, 0)
	if t.errno = errno; errno == 0 {
		t.done += int(n)
	}
}

// receive mutes the socket for as long as polling finds its bytes. Otherwise
// each arrival would also wake the thread that waits in Go's epoll, for nothing.
func (c *conn) receive(fd uintptr) bool {
	if c.tryReceive(fd) {
		return true
	}
	found := c.poll != nil && c.poll(fd) && c.tryReceive(fd)
	if found == c.muted {
		return found
	}
	c.muted = found
	mute(fd, found)
	return found || c.tryReceive(fd) // what came while it was muted has woken nobody
}

func (c *conn) tryReceive(fd uintptr) bool {
	c.in.call(unix.SYS_RECVFROM, fd, 0)
	return c.in.errno != unix.EAGAIN
}

func (c *conn) send(fd uintptr) bool {
	for {
		if c.out.call(unix.SYS_SENDTO, fd, unix.MSG_NOSIGNAL); c.out.errno != 0 || c.out.done == len(c.out.buf) {
			return c.out.errno != unix.EAGAIN
		}
	}
}

func (c *conn) Read(buf []byte) (int, error) {
	n, err := c.in.run(buf, "read", c.raw.Read)
	if n == 0 && err == nil && len(buf) > 0 {
		err = io.EOF
	}
	return n, err
}

func (c *conn) Write(buf []byte) (int, error) { return c.out.run(buf, "write", c.raw.Write) }

// Ring adds 1 to an eventfd that does not block, and reports whether it could.
func Ring(fd uintptr) bool {
	one := uint64(1)
	_, _, errno := unix.RawSyscall(unix.SYS_WRITE, fd, uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
	return errno == 0
}
