package load

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const noSocket = -1

// connectionsPerSource keeps an address far from the end of its ports, where the search for a free one is slow.
const connectionsPerSource = 1000

var errClosed = errors.New("the server closed the connection")

type state uint8

const (
	idle state = iota
	awaitingReply
	// awaitingClose lets the server close first, so that it does all its usual work.
	awaitingClose
)

// conn carries one request at a time, and opens a socket whenever it has none.
type conn struct {
	loop    *loop
	address unix.SockaddrInet4
	index   int32
	fd      int
	state   state
	due     time.Duration
	unsent  []byte
	parser  replyParser
}

func (c *conn) begin(due time.Duration) {
	c.state, c.due, c.unsent = awaitingReply, due, c.loop.nextRequest()
	var err error
	if c.fd == noSocket {
		err = c.connect()
	} else {
		err = c.write()
	}
	if err != nil {
		c.fail(err)
	}
}

func (c *conn) connect() (err error) {
	if c.fd, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0); err != nil {
		c.fd = noSocket
		return os.NewSyscallError("socket", err)
	}
	if c.loop.workload.Reconnect {
		// On loopback the sender pays for both ends of a packet. This saves one:
		// the handshake's last acknowledgement travels with the request.
		if err := unix.SetsockoptInt(c.fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 0); err != nil {
			return os.NewSyscallError("setsockopt", err)
		}
	}
	if c.loop.workload.GiveUp > 0 {
		if err := c.bindSource(); err != nil {
			return err
		}
	}
	if err := unix.Connect(c.fd, &c.address); err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return os.NewSyscallError("connect", err)
	}
	// On loopback the handshake is usually over by now. A request is a single
	// write after a reply, so Nagle's algorithm never holds it.
	if err := c.write(); err != nil {
		return err
	}
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLET, Fd: c.index}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(c.loop.epoll, unix.EPOLL_CTL_ADD, c.fd, &event))
}

// bindSource spreads the connections over loopback addresses, each of which has all the ephemeral ports.
func (c *conn) bindSource() error {
	if err := unix.SetsockoptInt(c.fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1); err != nil {
		return os.NewSyscallError("setsockopt", err)
	}
	source := unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, byte(1 + c.index/connectionsPerSource%254)}}
	return os.NewSyscallError("bind", unix.Bind(c.fd, &source))
}

func (c *conn) ready(events uint32) {
	const ended = unix.EPOLLRDHUP | unix.EPOLLHUP | unix.EPOLLERR
	if c.fd == noSocket {
		return
	}
	err := c.write()
	if err == nil && events&(unix.EPOLLIN|ended) != 0 {
		err = c.read(events&ended != 0)
	}
	if err != nil {
		c.fail(err)
	}
}

func (c *conn) write() error {
	for len(c.unsent) > 0 {
		n, errno := send(c.fd, c.unsent)
		if errno == unix.EAGAIN {
			break
		} else if errno != 0 {
			return os.NewSyscallError("send", errno)
		}
		c.unsent = c.unsent[n:]
	}
	return nil
}

// read empties the socket. A short read shows that it is empty, unless its end is still to be read.
func (c *conn) read(toEnd bool) error {
	for {
		buffer, flags := c.loop.buffer[:readSize], uintptr(0)
		if c.parser.bodyLeft > 0 && c.loop.workload.Body == "" {
			buffer, flags = c.loop.buffer, unix.MSG_TRUNC // TCP counts these bytes without copying them
		}
		n, errno := receive(c.fd, buffer, flags)
		switch {
		case errno == unix.EAGAIN:
			return nil
		case c.state == awaitingClose && (n == 0 || errno == unix.ECONNRESET):
			c.reset()
			c.loop.release(c)
			return nil
		case errno != 0:
			return os.NewSyscallError("recv", errno)
		case n == 0:
			return errClosed
		}
		if err := c.take(buffer[:n]); err != nil || c.fd == noSocket || n < len(buffer) && !toEnd {
			return err
		}
	}
}

func (c *conn) take(data []byte) error {
	if c.state != awaitingReply {
		return errSurplus
	}
	done, err := c.parser.feed(data, &c.loop.workload)
	if !done {
		return err
	}
	if c.parser.refusal {
		c.loop.countRefusal()
	} else {
		c.loop.countReply(c.due)
	}
	if c.loop.workload.Reconnect {
		c.state = awaitingClose
		return nil
	}
	if c.parser.last {
		c.reset()
	}
	c.loop.release(c)
	return nil
}

func (c *conn) fail(err error) {
	c.loop.countError(err)
	c.reset()
	if c.state != idle {
		c.loop.release(c)
	}
}

// reset closes without TIME_WAIT, which would use up the ports and burden later rounds.
func (c *conn) reset() {
	if c.fd != noSocket {
		_ = unix.SetsockoptLinger(c.fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}) // else it closes gently
		unix.Close(c.fd)
		c.fd, c.unsent, c.parser = noSocket, nil, replyParser{}
	}
}
