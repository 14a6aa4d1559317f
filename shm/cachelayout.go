//go:build linux || darwin

package shm

import (
	"math/bits"
	"sync/atomic"
	"unsafe"
)

// A cache's memory holds, in this order:
//
//	cacheHeader  cursors, clocks and counters
//	index        an eighth of the size: buckets of eight slots
//	trial log    a tenth of the rest: records of new keys
//	main log     records that were read on trial, or whose key has come back
//
// Zeroed memory is an empty cache, and each process derives every offset from the
// size alone. Any process may write any field, except where a field says otherwise.
//
// Publishing. A writer reserves room by moving a log's head, copies its record there,
// and publishes it by a compare-and-swap of one slot. The record is never changed.
// A log is circular: the head overwrites what is one lap old, and waits for nobody.
//
// Reading. A reader loads the slot, which orders it after the writer's copy, copies the
// value out, and checks the record's sum against its private copy. The sum has 64 bits and
// covers key, value, expiry, generation and place. It does not matter in which order a
// processor shows the bytes of an overwritten record, so unlike a sequence lock this needs
// no fence after the copy. Every length is checked before it is used.
//
// A peer that dies or pauses holds nothing:
//
//	after reserving   its room is a hole, which the next lap reuses
//	while copying     the same; if it resumes a lap later, it overwrites at most one record's
//	                  length of others' records, whose sums then fail: they are misses
//	while sweeping    the records of one chunk lose their second chance
//	while loading     its seat falls silent, which voids its claims
//
// A peer that writes nonsense can cause misses and wrong values, but no access outside the
// memory. Delete, Clear, Confirm and Stats take a bounded number of steps whatever it does.
const (
	// CacheVersion changes whenever the meaning of a cache's memory does.
	CacheVersion = 1

	// MinCacheSize leaves room in the trial log for the largest record.
	MinCacheSize = 256 << 10
	// MaxCacheSize leaves a place 11 bits for its lap.
	MaxCacheSize = 64 << 30
	// MaxCacheKey is the most bytes that a key may have.
	MaxCacheKey = 1024

	maxCacheValue = 64 << 20

	wordSize    = 8
	bucketSlots = 8 // one cache line
	// chunkWords is how much of a log one sweeper takes at a time.
	chunkWords = 128
	// maxMarginWords bounds how far sweeping runs ahead of a head, so that concurrent writers do not overtake it.
	maxMarginWords = 32 << 10

	cacheLine    = 128
	cacheStripes = 64
	cacheSeats   = 1 << seatBits
)

type cacheHeader struct {
	// secret is set once, by the first to open the memory. It keeps a value from posing as a record.
	secret atomic.Uint64
	// generation counts the clearings. Records of another are dead.
	generation atomic.Uint64
	clearedAt  atomic.Int64 // claims from before it are void
	// confirmedAt is a time before which no invalidation can have been missed. The controller
	// moves it, and so does whoever finds it too old, after clearing the cache.
	confirmedAt atomic.Int64
	_           [cacheLine - 32]byte

	trial, main logCursors

	// taken estimates the words of the main log that live records fill. While it has room, new keys skip the trial.
	taken    atomic.Int64
	lastSeat atomic.Uint64
	_        [cacheLine - 16]byte

	stripes [cacheStripes]cacheCounters
	// seats has the time at which each process last showed that its loads go on. Only that process stores it.
	seats [cacheSeats]atomic.Int64
}

type logCursors struct {
	head  atomic.Uint64 // words ever reserved
	swept atomic.Uint64 // words ever handed to a sweeper
	_     [cacheLine - 16]byte
}

type cacheCounters struct {
	hits, misses, stores, loads, evictions, invalidations, damaged atomic.Uint64
	_                                                              [cacheLine - 56]byte
}

// record is followed by the key and the value, and padded to whole words.
type record struct {
	// mark is the place and, above it, the key's length, xor the secret. By it a sweeper finds records among holes.
	mark       uint64
	sum        uint64
	expires    int64 // a Time
	generation uint32
	valueSize  uint32
}

const recordSize = int(unsafe.Sizeof(record{}))

// slot is a word of the index. A bucket has one slot for a tag, but for a moment during concurrent writes.
//
//	63      48 47   46 45                                   0
//	   tag      empty
//	   tag      entry   reads (2)  place (44): lap, then offset
//	   tag      ghost   the trial log's head when the key left
//	   tag      claim   seat (10)  tick (36) at which its load began
type slot uint64

const (
	tagShift = 48

	kindMask  slot = 3 << 46
	kindEntry slot = 1 << 46
	kindGhost slot = 2 << 46
	kindClaim slot = 3 << 46

	payloadMask = 1<<46 - 1

	placeBits      = 44
	placeMask      = 1<<placeBits - 1
	oneRead   slot = 1 << placeBits
	readsMask      = 3 * oneRead

	seatBits  = 10
	tickBits  = 36
	tickMask  = 1<<tickBits - 1
	tickShift = 8 // a tick is 256 ns, so ticks repeat after almost five hours
)

func (s slot) tag() slot     { return s >> tagShift << tagShift }
func (s slot) kind() slot    { return s & kindMask }
func (s slot) place() uint64 { return uint64(s) & placeMask }
func (s slot) reads() slot   { return s & readsMask }

type bucket [bucketSlots]atomic.Uint64

// cacheLayout derives every offset of a cache from its size.
type cacheLayout struct{ size int }

func (l cacheLayout) valid() bool { return l.size >= MinCacheSize && l.size <= MaxCacheSize }

func (l cacheLayout) indexOffset() int { return int(unsafe.Sizeof(cacheHeader{})) }

func (l cacheLayout) buckets() int { return l.size / 8 / int(unsafe.Sizeof(bucket{})) }

func (l cacheLayout) logsOffset() int {
	return l.indexOffset() + l.buckets()*int(unsafe.Sizeof(bucket{}))
}

func (l cacheLayout) logWords() (trial, main int) {
	chunks := (l.size - l.logsOffset()) / wordSize / chunkWords
	return chunks / 10 * chunkWords, (chunks - chunks/10) * chunkWords
}

func (l cacheLayout) offsetBits() int {
	trial, main := l.logWords()
	return bits.Len(uint(trial + main))
}

// MaxCacheValue returns the most bytes that a value may have in a cache of a size.
func MaxCacheValue(size int) int { return min(size/16, maxCacheValue) }

// view returns memory as a slice of n values of type T.
func view[T any](memory []byte, n int) []T {
	var value T
	_ = memory[n*int(unsafe.Sizeof(value))-1]
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), n)
}

// stackHint differs between goroutines, and seldom changes for one.
func stackHint() uint64 {
	var local byte
	return uint64(uintptr(unsafe.Pointer(&local))) >> 11
}
