//go:build linux

package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// A message over maxDatagram travels in a file, behind a datagram of one byte.
	maxDatagram    = 64 << 10
	maxMessageSize = 64 << 20
	maxFiles       = 253 // the kernel's SCM_MAX_FD
)

// ErrFilesLost means that descriptors were sent but could not be received.
var ErrFilesLost = errors.New("out of file descriptors")

// Channel is one end of a control socket. Any goroutine may send; one receives.
type Channel struct {
	conn      *net.UnixConn
	data, oob []byte
	reserved  int
	answerers map[string]Answerer
}

// SocketPair returns two connected sockets that keep message boundaries.
func SocketPair() ([2]int, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	return fds, os.NewSyscallError("socketpair", err)
}

// Open takes over one end of a SocketPair.
func Open(fd int) (*Channel, error) {
	conn, err := AdoptSocket(fd)
	if err != nil {
		return nil, err
	}
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		conn.Close()
		return nil, fmt.Errorf("descriptor %d is not a control socket", fd)
	}
	return &Channel{conn: unixConn, data: make([]byte, maxDatagram), oob: make([]byte, unix.CmsgSpace(4*maxFiles))}, nil
}

// AdoptSocket turns a descriptor into a connection. The descriptor is gone afterwards.
func AdoptSocket(fd int) (net.Conn, error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	return net.FileConn(file)
}

// Send sends a message and closes its files.
func (c *Channel) Send(m Message) error {
	defer CloseFiles(m.Files)
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if len(data) > maxMessageSize {
		return fmt.Errorf("a %s message of %d bytes is over the limit of %d", m.Kind, len(data), maxMessageSize)
	}
	files := m.Files
	if len(data) > maxDatagram {
		file, err := spill(data)
		if err != nil {
			return err
		}
		defer file.Close()
		data, files = data[:1], append([]int{int(file.Fd())}, files...)
	}
	var rights []byte
	if len(files) > 0 {
		rights = unix.UnixRights(files...)
	}
	_, _, err = c.conn.WriteMsgUnix(data, rights, nil)
	return err
}

func spill(data []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("weft-message", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "message")
	if _, err := file.Write(data); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// readSpilled returns what it can read, and closes the file. It never waits, whatever the file is.
func readSpilled(fd int) []byte {
	defer unix.Close(fd)
	var status unix.Stat_t
	_ = unix.Fstat(fd, &status) // the size is then 0
	data := make([]byte, min(status.Size, maxMessageSize))
	n, _ := unix.Pread(fd, data, 0) // -1 on error
	return data[:max(n, 0)]
}

// Reserve has Receive hold this many descriptors while it waits, so that they are free for the message.
func (c *Channel) Reserve(count int) { c.reserved = count }

// SpareFiles opens count descriptors, or as many as it can.
func SpareFiles(count int) (files []int, err error) {
	for range count {
		fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
		if err != nil {
			return files, err
		}
		files = append(files, fd)
	}
	return files, nil
}

func (c *Channel) awaitWithReserve() {
	spare, _ := SpareFiles(c.reserved) // fewer are better than none
	defer CloseFiles(spare)
	if raw, err := c.conn.SyscallConn(); err == nil {
		_ = raw.Read(func(fd uintptr) bool { // the read that follows reports any error
			_, _, err := unix.Recvfrom(int(fd), c.data[:1], unix.MSG_PEEK)
			return !errors.Is(err, unix.EAGAIN)
		})
	}
}

// AnswerWith has Receive answer these questions itself, each in a goroutine. Call it before that.
func (c *Channel) AnswerWith(answerers map[string]Answerer) { c.answerers = answerers }

// Receive waits for a message. It returns io.EOF once the other side is gone.
// With ErrFilesLost, it returns the message without its files.
func (c *Channel) Receive() (Message, error) {
	for {
		m, err := c.receive()
		answerer := c.answerers[m.Question]
		if err != nil || m.Kind != Ask || answerer == nil {
			return m, err
		}
		go func() { _ = c.Send(answerer.Reply(m)) }() // Receive notices a peer that is gone
	}
}

func (c *Channel) receive() (m Message, err error) {
	if c.reserved > 0 {
		c.awaitWithReserve()
	}
	n, oobSize, flags, _, err := c.conn.ReadMsgUnix(c.data, c.oob)
	if err != nil || n == 0 {
		return m, io.EOF
	}
	data := c.data[:n]
	if m.Files, err = ReceivedFiles(c.oob[:oobSize], flags); n == 1 && len(m.Files) > 0 {
		data, m.Files = readSpilled(m.Files[0]), m.Files[1:]
	} else if n == 1 && err != nil {
		return m, err
	}
	if err := json.Unmarshal(data, &m); err != nil {
		CloseFiles(m.Files)
		return Message{}, err
	}
	return m, err
}

// Close closes this end.
func (c *Channel) Close() error { return c.conn.Close() }

// ReceivedFiles returns the descriptors among the results of a recvmsg.
func ReceivedFiles(oob []byte, flags int) (files []int, err error) {
	messages, err := unix.ParseSocketControlMessage(oob)
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i]) // other kinds carry no descriptors
		files = append(files, fds...)
	}
	if flags&unix.MSG_CTRUNC != 0 {
		CloseFiles(files)
		return nil, ErrFilesLost
	}
	return files, err
}

// CloseFiles closes descriptors.
func CloseFiles(files []int) {
	for _, fd := range files {
		unix.Close(fd)
	}
}
