// Package socketbatch reads or writes many sockets with one system call, through io_uring.
// Without that, or for only a few, it makes one call each. No call waits: each has
// ended, perhaps with EAGAIN, when Run returns.
package socketbatch

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// Size is the most calls in a batch.
	Size = 64
	// leastForRing keeps the smallest batches, which have little to share, off the ring.
	leastForRing = 3

	flags = unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL
)

// Call is one read or write. Run fills in Bytes or Errno.
type Call struct {
	fd    int
	buf   []byte
	sends bool

	Bytes int
	Errno unix.Errno
}

// Batch is for one goroutine at a time. The zero value makes plain calls.
type Batch struct {
	ring  *ring
	calls [Size]Call
	count int
}

// UseRing fails on a kernel before 5.18, and where io_uring is forbidden. The ring lasts as long as the process.
func (b *Batch) UseRing() (err error) {
	b.ring, err = newRing()
	return err
}

// Receive adds a read into buf, which is not empty.
func (b *Batch) Receive(fd int, buf []byte) { b.add(Call{fd: fd, buf: buf}) }

// Send adds a write of data, which is not empty.
func (b *Batch) Send(fd int, data []byte) { b.add(Call{fd: fd, buf: data, sends: true}) }

func (b *Batch) add(c Call) {
	b.calls[b.count] = c
	b.count++
}

// Run makes the calls and returns them in their order. They are valid until the next one is added.
func (b *Batch) Run() []Call {
	calls, made := b.calls[:b.count], 0
	if b.count = 0; b.ring != nil && len(calls) >= leastForRing {
		made = b.ring.run(calls)
	}
	for i := made; i < len(calls); i++ {
		calls[i].makePlainly()
	}
	return calls
}

func (c *Call) makePlainly() {
	trap := uintptr(unix.SYS_RECVFROM)
	if c.sends {
		trap = unix.SYS_SENDTO
	}
	n, _, errno := unix.RawSyscall6(trap, uintptr(c.fd), uintptr(unsafe.Pointer(&c.buf[0])), uintptr(len(c.buf)), flags, 0, 0)
	c.Bytes, c.Errno = max(int(n), 0), errno
}
