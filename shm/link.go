//go:build linux

package shm

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Side says which end of a link a process holds.
type Side int

// The two ends of a link.
const (
	ICMSide Side = iota
	WorkerSide
)

// LinkFiles are the descriptors that one side needs to open a link.
type LinkFiles struct {
	Memory int
	Own    Doorbell // rings when this side has bytes to read or room to write
	Peer   Doorbell
}

// Close releases the descriptors.
func (f LinkFiles) Close() {
	unix.Close(f.Memory)
	f.Own.Close()
	f.Peer.Close()
}

// CreateLink makes a link with two rings of ringSize bytes, a power of two of
// at least 64 KiB, and marks for the given number of streams. It returns
// separate descriptors for each Side.
func CreateLink(ringSize, streams int) (files [2]LinkFiles, err error) {
	layout := linkLayout{ringSize: ringSize, streams: streams}
	if !layout.valid() {
		return files, fmt.Errorf("a link cannot have rings of %d bytes and %d streams", ringSize, streams)
	}
	files = [2]LinkFiles{{-1, -1, -1}, {-1, -1, -1}}
	icm, worker := &files[ICMSide], &files[WorkerSide]
	var errs [7]error
	icm.Memory, errs[0] = createMemory("weft-link", layout.size())
	icm.Own, errs[1] = NewDoorbell()
	icm.Peer, errs[2] = NewDoorbell()
	worker.Memory, errs[3] = duplicate(icm.Memory)
	worker.Own, errs[4] = duplicate(icm.Peer)
	worker.Peer, errs[5] = duplicate(icm.Own)

	header := linkHeader{magic: linkMagic, version: LinkVersion, ringSize: uint32(ringSize), streams: uint32(streams)}
	header.requests.consumerSleeps.Store(1)
	header.replies.consumerSleeps.Store(1)
	_, errs[6] = unix.Pwrite(icm.Memory, header.bytes(), 0)

	for _, err := range errs {
		if err != nil {
			icm.Close()
			worker.Close()
			return files, err
		}
	}
	return files, nil
}

func duplicate[FD ~int](fd FD) (FD, error) {
	second, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	return FD(second), os.NewSyscallError("dup", err)
}

func (h *linkHeader) bytes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(h)), unsafe.Sizeof(*h))
}

// Link is one side's view of a pair of rings.
type Link struct {
	In  Consumer
	Out Producer

	taken    []atomic.Uint32
	mappings [3][]byte
}

// OpenLink maps a link. The caller keeps the descriptors: it may close Memory
// at once, and the doorbells after the link.
func OpenLink(files LinkFiles, side Side) (*Link, error) {
	layout, err := readLayout(files.Memory)
	if err != nil {
		return nil, err
	}
	link := new(Link)
	var errs [3]error
	link.mappings[0], errs[0] = mapMemory(files.Memory, 0, layout.requestsOffset(), 1)
	link.mappings[1], errs[1] = mapMemory(files.Memory, layout.requestsOffset(), layout.ringSize, 2)
	link.mappings[2], errs[2] = mapMemory(files.Memory, layout.repliesOffset(), layout.ringSize, 2)
	if err := errors.Join(errs[:]...); err != nil {
		link.Close()
		return nil, err
	}
	header := &view[linkHeader](link.mappings[0], 1)[0]
	link.taken = view[atomic.Uint32](link.mappings[0][blockSize:], layout.streams)
	requests := ring{shared: &header.requests, data: link.mappings[1], size: uint64(layout.ringSize), peer: files.Peer}
	replies := ring{shared: &header.replies, data: link.mappings[2], size: uint64(layout.ringSize), peer: files.Peer}
	if side == ICMSide {
		link.Out.ring, link.In.ring = requests, replies
	} else {
		link.Out.ring, link.In.ring = replies, requests
	}
	return link, nil
}

// readLayout checks a private copy of the header, which the peer cannot change afterwards.
func readLayout(memory int) (linkLayout, error) {
	var header linkHeader
	if _, err := unix.Pread(memory, header.bytes(), 0); err != nil {
		return linkLayout{}, os.NewSyscallError("reading a link's header", err)
	}
	size, err := memorySize(memory)
	layout := linkLayout{ringSize: int(header.ringSize), streams: int(header.streams)}
	switch {
	case err != nil:
		return layout, err
	case header.magic != linkMagic:
		return layout, errors.New("the shared memory is not a link")
	case header.version < LinkVersion:
		return layout, fmt.Errorf("the controller made a link of format %d, and this program needs %d; upgrade the weft binary and restart it", header.version, LinkVersion)
	case header.version > LinkVersion:
		return layout, fmt.Errorf("the controller made a link of format %d, and this program reads %d; rebuild it with a newer Weft", header.version, LinkVersion)
	case !layout.valid() || layout.size() != size:
		return layout, errors.New("the link's header does not match its size")
	}
	return layout, nil
}

// Streams returns the number of streams, which are numbered from 0.
func (l *Link) Streams() int { return len(l.taken) }

// MarkTaken records that the request with this serial number is about to run.
func (l *Link) MarkTaken(stream, serial uint32) { l.taken[stream].Store(serial) }

// Taken reports whether the worker began a request. "No" is final only once
// the worker has exited.
func (l *Link) Taken(stream, serial uint32) bool { return l.taken[stream].Load() == serial }

// Close unmaps the link. Nothing obtained from it may be used afterwards.
func (l *Link) Close() {
	for _, mapping := range l.mappings {
		unmapMemory(mapping)
	}
	*l = Link{}
}
