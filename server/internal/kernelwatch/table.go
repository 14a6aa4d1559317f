// Package kernelwatch tells what happens to Weft's connections in the kernel: the
// round trip, losses, and how long connections and their bytes wait to be taken.
//
// A controller loads the socket filter of package probe, which fills a Table. The ICM
// and central services map that, and read it without privilege or system call.
// Where there is no table, the kernel's TCP_INFO gives what it can.
package kernelwatch

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/shm"
)

// The table is a BPF array of entries of one size: a header, the slots, and then the notes.
const (
	entrySize = 128
	window    = 16 // slots in which a key may lie
)

type header struct{ slots, seed uint64 }

// slot is struct slot of probe/filter.c, which explains it. Only the filter writes it, except that Sweep frees it.
type slot struct {
	key, latest              atomic.Uint64
	rttUS, lost, established atomic.Uint32
	_                        [36]byte
	ring                     [8]atomic.Uint64
}

// note is what a connection's owner has measured, as pairs of moments or microseconds.
// It lies apart from the slot so that the filter's processor never takes it from the owner's cache.
type note struct {
	accepted atomic.Uint64 // the slot's established, which ties the two together, and the time in the accept queue
	request  atomic.Uint64 // the kernel wait and network time of the latest one, or noRequest
	charged  atomic.Uint32 // as much of the slot's lost as requests have been charged with
}

const noRequest = ^uint64(0)

func pair(high, low uint32) uint64 { return uint64(high)<<32 | uint64(low) }

func split(word uint64) (high, low uint32) { return uint32(word >> 32), uint32(word) }

// A moment is the filter's time. It wraps every 73 minutes, so spans of half that can be told.
const momentShift = 10

func momentOf(now shm.Time) uint32 { return uint32(now>>momentShift) | 1 }

func span(from, to uint32) uint32 { return uint32(max(int32(to-from), 0)) }

func duration(span uint32) time.Duration { return time.Duration(span) << momentShift }

// Table is the connections that the filter watches. A nil Table watches none.
type Table struct {
	memory []byte
	seed   uint64
	slots  []slot
	notes  []note
}

// Size returns the slots and the entries of a table that has room for this many connections.
func Size(connections int) (slots, entries int) {
	slots = 1 << bits.Len(uint(max(2*connections, window)-1))
	return slots, entriesFor(slots)
}

func entriesFor(slots int) int { return 1 + slots + slots*int(unsafe.Sizeof(note{}))/entrySize } // exact from 16 slots up

// NewTable lays out an empty BPF array of the Size that has this many slots.
func NewTable(fd, slots int, seed uint64) (*Table, error) {
	memory, err := unix.Mmap(fd, 0, entriesFor(slots)*entrySize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	*(*header)(unsafe.Pointer(&memory[0])) = header{uint64(slots), seed}
	return &Table{
		memory: memory, seed: seed,
		slots: unsafe.Slice((*slot)(unsafe.Pointer(&memory[entrySize])), slots),
		notes: unsafe.Slice((*note)(unsafe.Pointer(&memory[(1+slots)*entrySize])), slots),
	}, nil
}

// OpenTable maps a table that another process has laid out.
func OpenTable(fd int) (*Table, error) {
	first, err := unix.Mmap(fd, 0, entrySize, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	h := *(*header)(unsafe.Pointer(&first[0]))
	_ = unix.Munmap(first) // it was just mapped
	return NewTable(fd, int(h.slots), h.seed)
}

// Close unmaps the table. Nothing may use it or its Sockets afterwards.
func (t *Table) Close() error { return unix.Munmap(t.memory) }

// Ends are a TCP connection's addresses, with IPv4 not mapped into IPv6.
type Ends struct{ Local, Peer netip.AddrPort }

// key is key_of in the filter, which reads the words as they lie in a packet from the peer.
func (t *Table) key(e Ends) uint64 {
	mix := func(sum, word uint64) uint64 {
		sum = (sum ^ word) * 0x9e3779b97f4a7c15
		return sum ^ sum>>32
	}
	sum := mix(t.seed, uint64(bits.ReverseBytes16(e.Local.Port()))<<16|uint64(bits.ReverseBytes16(e.Peer.Port())))
	from, to, words := e.Peer.Addr().As16(), e.Local.Addr().As16(), binary.LittleEndian
	if e.Peer.Addr().Is4() {
		sum = mix(sum, pair(words.Uint32(to[12:]), words.Uint32(from[12:])))
	} else {
		for _, word := range [...]uint64{words.Uint64(from[:]), words.Uint64(from[8:]), words.Uint64(to[:]), words.Uint64(to[8:])} {
			sum = mix(sum, word)
		}
	}
	return mix(sum, 0) | 1<<63
}

// find returns nil for a connection that is not watched.
func (t *Table) find(e Ends) (*slot, *note, uint64) {
	if t == nil {
		return nil, nil, 0
	}
	key := t.key(e)
	for step := range uint64(window) {
		if i := (key + step) & uint64(len(t.slots)-1); t.slots[i].key.Load() == key {
			return &t.slots[i], &t.notes[i], key
		}
	}
	return nil, nil, 0
}

// arrival returns the moment at which the byte at an offset became readable, or 0 if that is no longer known.
func (s *slot) arrival(offset uint32) uint32 {
	start, at := split(s.latest.Load())
	if int32(offset-start) >= 0 {
		return at
	}
	nearest, found := uint32(1<<31), uint32(0)
	for i := range s.ring {
		if start, at := split(s.ring[i].Load()); at != 0 && offset-start < nearest {
			nearest, found = offset-start, at
		}
	}
	return found
}

// Used counts the slots that are taken.
func (t *Table) Used() (used int) {
	for i := 0; t != nil && i < len(t.slots); i++ {
		if t.slots[i].key.Load() != 0 {
			used++
		}
	}
	return used
}
