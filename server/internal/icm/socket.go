package icm

import (
	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/bytequeue"
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/kernelwatch"
)

type phase uint8

const (
	serving   phase = iota
	greeting        // a PROXY header or a handshake is due
	closing         // no more requests; output may remain
	lingering       // all is sent; waiting for the client to close
	closed
)

// socket is what connections for HTTP and for calls have in common.
type socket struct {
	loop    *loop
	fd      int
	in, out bytequeue.Queue
	// departures are the replies that end in out.
	departures *departure
	kernel     kernelwatch.Socket

	phase      phase
	readable   bool // the socket may have bytes or an end to report
	hangUpHint bool // a short read no longer proves that there is nothing more
	peerClosed bool // the client has sent FIN
	atEOF      bool // and everything before it has been read
}

func (s *socket) note(happened events) {
	if happened&unix.EPOLLIN != 0 {
		s.readable = true
	}
	if happened&(unix.EPOLLRDHUP|unix.EPOLLHUP|unix.EPOLLERR) != 0 {
		s.readable, s.hangUpHint = true, true
	}
}

// receive reads once, into the loop's buffer. It reports false if the connection is broken.
func (s *socket) receive() (data []byte, ok bool) { return s.receiveInto(s.loop.received) }

func (s *socket) receiveInto(buf []byte) (data []byte, ok bool) {
	s.kernel.BeforeRead()
	n, errno := receive(s.fd, buf)
	switch {
	case errno == unix.EAGAIN:
		s.readable = false
	case errno != 0:
		return nil, false
	case n == 0:
		s.readable, s.peerClosed, s.atEOF = false, true, true
	default:
		return s.got(buf, n), true
	}
	return nil, true
}

// got notes a read of n bytes into buf, and returns them.
func (s *socket) got(buf []byte, n int) []byte {
	s.readable = n == len(buf) || s.hangUpHint
	s.kernel.Read(n)
	return buf[:n]
}

func (s *socket) release() {
	l := s.loop
	s.phase, s.readable = closed, false
	s.in.Reset()
	s.out.Reset()
	s.dropDepartures()
	l.setWatcher(s.fd, nil)
	closeSocket(s.fd)
	l.count(counters.Connections, -1)
	l.icm.connections.Add(-1)
	if l.acceptor != nil {
		l.acceptor.resume()
	}
}
