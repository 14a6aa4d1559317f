// Package framepipe lets many goroutines write frames to one connection
// without waiting for it. Frames that are queued together share a system call.
package framepipe

import (
	"io"
	"runtime"
	"sync"
)

// largestKept is the size above which a buffer is not used again.
const largestKept = 256 << 10

// Frame is anything that appends its encoding.
type Frame interface{ Append(dst []byte) []byte }

// Raw is frames that are encoded already.
type Raw []byte

// Append appends them to dst.
func (r Raw) Append(dst []byte) []byte { return append(dst, r...) }

// Pipe queues frames for Run to write.
type Pipe struct {
	wake chan struct{}

	mutex  sync.Mutex
	out    []byte
	closed bool
}

// New returns an empty pipe.
func New() *Pipe { return &Pipe{wake: make(chan struct{}, 1)} }

// Send queues a frame, and returns how many bytes wait. A closed pipe drops it.
func (p *Pipe) Send(frame Frame) (queued int) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.closed {
		return 0
	}
	if len(p.out) == 0 {
		p.signal()
	}
	p.out = frame.Append(p.out)
	return len(p.out)
}

func (p *Pipe) signal() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// Close drops what waits, and has Run return.
func (p *Pipe) Close() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.out, p.closed = nil, true
	p.signal()
}

// Run writes until the pipe is closed or a write fails.
func (p *Pipe) Run(to io.Writer) error {
	defer p.Close()
	var frames []byte
	for {
		<-p.wake
		runtime.Gosched() // the other senders that can run share this write
		p.mutex.Lock()
		closed := p.closed
		frames, p.out = p.out, frames[:0]
		p.mutex.Unlock()
		if closed {
			return nil
		}
		if _, err := to.Write(frames); err != nil {
			return err
		}
		if cap(frames) > largestKept {
			frames = nil
		}
	}
}
