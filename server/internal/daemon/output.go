package daemon

import (
	"io"
	"net"
	"sync"
	"syscall"

	"github.com/weft/weft/internal/framepipe"
)

// maxUnread is how much output a client may leave unread before it is dropped.
const maxUnread = 256 << 20

// output writes a connection's frames in order, and never waits for the client.
type output struct {
	socket net.Conn
	stream io.Writer
	direct syscall.RawConn // nil if the stream is more than the socket
	pipe   *framepipe.Pipe

	mutex  sync.Mutex
	queued int // bytes that the pipe has yet to write
}

func newOutput(socket net.Conn, stream io.Writer, plain bool) *output {
	o := &output{socket: socket, stream: stream, pipe: framepipe.New()}
	if conn, ok := socket.(syscall.Conn); ok && plain {
		o.direct, _ = conn.SyscallConn() // the pipe will report a failure
	}
	return o
}

// run writes what is queued, until the pipe is closed.
func (o *output) run() {
	if o.pipe.Run(o) != nil {
		o.socket.Close()
	}
}

// Write is for the pipe.
func (o *output) Write(frames []byte) (int, error) {
	n, err := o.stream.Write(frames)
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.queued -= n
	return n, err
}

// send queues frames. With atOnce, it first writes what the socket takes, which spares waking the pipe's goroutine.
func (o *output) send(frames []byte, atOnce bool) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if atOnce && o.queued == 0 && o.direct != nil {
		_ = o.direct.Write(func(fd uintptr) bool { // the pipe meets any failure again
			n, _ := syscall.Write(int(fd), frames)
			frames = frames[max(n, 0):]
			return true
		})
	}
	if o.queued += len(frames); len(frames) > 0 && o.pipe.Send(framepipe.Raw(frames)) > maxUnread {
		o.socket.Close()
	}
}
