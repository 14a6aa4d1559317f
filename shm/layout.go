//go:build linux

// Package shm is the memory that Weft's processes share: the rings of the FCA,
// their doorbells, counters, and caches (see cachelayout.go). All of it is anonymous
// and sealed in size, and it travels between processes as descriptors.
//
// A link joins one event loop of the ICM to one worker. Its memory holds:
//
//	linkHeader    one block; the creator writes it before any peer has the file
//	taken marks   a uint32 for each stream, padded to whole blocks
//	request ring  the ICM produces, the worker consumes
//	reply ring    the worker produces, the ICM consumes
//
// A ring is a byte queue with one producer and one consumer. It is mapped twice
// in a row, so every span in it is contiguous. Storing the written cursor
// publishes bytes, and storing the read cursor gives their room back. A full
// ring refuses the producer; nothing is overwritten. Each side keeps its own
// cursor in private memory and checks the other's, so a corrupt or dead peer
// can cause an error or wrong bytes but never an access outside the ring.
package shm

import (
	"sync/atomic"
	"unsafe"
)

const (
	linkMagic = 0x4b4c4657 // "WFLK"

	// LinkVersion changes whenever the meaning of a link's memory does.
	LinkVersion = 1

	// blockSize is a multiple of the page size of every supported kernel.
	blockSize = 64 << 10

	// lineSize is two cache lines, because processors prefetch them in pairs.
	lineSize = 128

	maxRingSize = 1 << 30
	maxStreams  = 1 << 24
)

type linkHeader struct {
	magic    uint32
	version  uint32
	ringSize uint32
	streams  uint32
	_        [lineSize - 16]byte
	requests ringHeader
	replies  ringHeader
}

type ringHeader struct {
	written atomic.Uint64 // bytes ever committed; stored by the producer
	_       [lineSize - 8]byte
	read    atomic.Uint64 // bytes ever released; stored by the consumer
	_       [lineSize - 8]byte

	// A side sets its flag before it waits. The other side clears it and then
	// rings, so a wait costs one system call however many frames follow.
	consumerSleeps atomic.Uint32
	_              [lineSize - 4]byte
	producerWaits  atomic.Uint32
	_              [lineSize - 4]byte
}

// linkLayout derives every offset of a link from its two sizes.
type linkLayout struct{ ringSize, streams int }

func (l linkLayout) valid() bool {
	return l.ringSize >= blockSize && l.ringSize <= maxRingSize && l.ringSize&(l.ringSize-1) == 0 &&
		l.streams > 0 && l.streams <= maxStreams
}

func (l linkLayout) requestsOffset() int {
	marks := l.streams * int(unsafe.Sizeof(atomic.Uint32{}))
	return blockSize + (marks+blockSize-1)/blockSize*blockSize
}

func (l linkLayout) repliesOffset() int { return l.requestsOffset() + l.ringSize }

func (l linkLayout) size() int { return l.repliesOffset() + l.ringSize }
