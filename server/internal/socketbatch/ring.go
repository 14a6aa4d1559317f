package socketbatch

import (
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The numbers and layouts are those of linux/io_uring.h. Fields that are not needed have no name.
const (
	opSend = 26
	opRecv = 27

	setupSubmitAll = 1 << 7
	enterAndWait   = 1 << 0

	offsetOfQueues   = 0
	offsetOfRequests = 0x10000000
)

// parameters is io_uring_params. The kernel fills in where each part of the queues lies.
type parameters struct {
	_        [2]uint32
	flags    uint32
	_        [7]uint32
	requests struct {
		head, tail uint32
		_          [4]uint32
		order      uint32
		_          [3]uint32
	}
	completions struct {
		head, tail uint32
		_          [3]uint32
		entries    uint32
		_          [4]uint32
	}
}

// request is io_uring_sqe.
type request struct {
	op      uint8
	_       [3]uint8
	fd      int32
	_       uint64
	address uint64
	length  uint32
	flags   uint32
	index   uint64
	_       [3]uint64
}

// completion is io_uring_cqe.
type completion struct {
	index  uint64
	result int32
	_      uint32
}

// ring is empty between runs. The kernel looks at it only during io_uring_enter.
type ring struct {
	fd                   int
	requests             *[Size]request
	completions          *[2 * Size]completion
	taken, submitted     *atomic.Uint32
	collected, completed *atomic.Uint32
}

func newRing() (*ring, error) {
	p := parameters{flags: setupSubmitAll}
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, Size, uintptr(unsafe.Pointer(&p)), 0)
	if errno != 0 {
		return nil, os.NewSyscallError("io_uring_setup", errno)
	}
	r := &ring{fd: int(fd)}
	if err := r.mapQueues(&p); err != nil {
		unix.Close(r.fd)
		return nil, os.NewSyscallError("mmap of io_uring", err)
	}
	return r, nil
}

func (r *ring) mapQueues(p *parameters) error {
	const access = unix.PROT_READ | unix.PROT_WRITE
	var order *[Size]uint32 // the last part of the queues
	queues, err := unix.Mmap(r.fd, offsetOfQueues, int(p.requests.order)+int(unsafe.Sizeof(*order)), access, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	requests, err := unix.Mmap(r.fd, offsetOfRequests, int(unsafe.Sizeof(*r.requests)), access, unix.MAP_SHARED)
	if err != nil {
		_ = unix.Munmap(queues)
		return err
	}
	r.requests, r.completions = at[[Size]request](requests, 0), at[[2 * Size]completion](queues, p.completions.entries)
	r.taken, r.submitted = at[atomic.Uint32](queues, p.requests.head), at[atomic.Uint32](queues, p.requests.tail)
	r.collected, r.completed = at[atomic.Uint32](queues, p.completions.head), at[atomic.Uint32](queues, p.completions.tail)
	order = at[[Size]uint32](queues, p.requests.order)
	for i := range order {
		order[i] = uint32(i)
	}
	return nil
}

func at[T any](memory []byte, offset uint32) *T { return (*T)(unsafe.Pointer(&memory[offset])) }

// run returns how many calls it has made, from the first. That is all, unless the kernel is short of memory.
func (r *ring) run(calls []Call) int {
	first := r.submitted.Load()
	for i := range calls {
		c, op := &calls[i], uint8(opRecv)
		if c.sends {
			op = opSend
		}
		// The batch holds the buffer, so it is on the heap, where it does not move.
		address := uint64(uintptr(unsafe.Pointer(&c.buf[0])))
		r.requests[(first+uint32(i))%Size] = request{op: op, fd: int32(c.fd), address: address, length: uint32(len(c.buf)), flags: flags, index: uint64(i)}
	}
	r.submitted.Store(first + uint32(len(calls)))
	r.enter(uint32(len(calls)), 0, 0)
	made := r.taken.Load() - first
	r.submitted.Store(first + made)

	// MSG_DONTWAIT has each call end at once, but the kernel may leave reporting it for later.
	for r.completed.Load()-first < made {
		r.enter(0, made, enterAndWait)
	}
	for i := range made {
		done := &r.completions[(first+i)%(2*Size)]
		c := &calls[done.index]
		c.Bytes, c.Errno = int(max(done.result, 0)), unix.Errno(max(-done.result, 0))
	}
	r.collected.Store(first + made)
	return int(made)
}

// enter needs no result, since the cursors tell what has happened.
func (r *ring) enter(submit, await uint32, how uintptr) {
	_, _, _ = unix.RawSyscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), uintptr(submit), uintptr(await), how, 0, 0)
}
