//go:build linux || darwin

package shm

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"
)

// Cache is a table of keys and values of a fixed size that processes use at once, without
// locks. It evicts by S3-FIFO. It may drop any entry, but it returns none that is torn,
// expired, replaced or deleted. cachelayout.go describes its memory.
type Cache struct {
	clock  Clock
	limits CacheLimits
	memory []byte
	header *cacheHeader
	index  []bucket
	// The logs, as bytes and as words.
	bytes       []byte
	words       []uint64
	trial, main cacheLog

	secret     uint64
	offsetBits int
	offsetMask uint64
	maxValue   int
	seat       uint64
	lastTick   atomic.Int64
}

// CacheLimits are those of one user of a cache. Zero is no limit.
type CacheLimits struct {
	// Unconfirmed is how long after the last Confirm or clearing the cache is cleared.
	Unconfirmed time.Duration
	// Load is how long a claim holds, and at most MaxLoadTime.
	Load time.Duration
}

// KeyDigest stands for a key in every cache.
type KeyDigest uint64

// DigestOf returns a key's digest.
func DigestOf(key string) KeyDigest { return KeyDigest(xxhash.Sum64String(key)) }

// CheckCacheSize says why a cache cannot have a size.
func CheckCacheSize(size int) error {
	if !(cacheLayout{size}).valid() {
		return fmt.Errorf("its size is %d bytes, and must be from %d KiB to %d GiB", size, MinCacheSize>>10, MaxCacheSize>>30)
	}
	return nil
}

// NewPrivateCache returns a cache that only this process has.
func NewPrivateCache(size int, limits CacheLimits) (*Cache, error) {
	return mapCache(-1, size, unix.MAP_PRIVATE|unix.MAP_ANON, limits)
}

func mapCache(fd, size, flags int, limits CacheLimits) (*Cache, error) {
	if err := CheckCacheSize(size); err != nil {
		return nil, err
	}
	memory, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, flags)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	layout := cacheLayout{size}
	trial, main := layout.logWords()
	h := &view[cacheHeader](memory, 1)[0]
	c := &Cache{
		clock: NewClock(), limits: limits, memory: memory, header: h,
		index: view[bucket](memory[layout.indexOffset():], layout.buckets()),
		bytes: memory[layout.logsOffset():], words: view[uint64](memory[layout.logsOffset():], trial+main),
		trial: newLog(&h.trial, 0, trial), main: newLog(&h.main, trial, main),
		offsetBits: layout.offsetBits(), offsetMask: 1<<layout.offsetBits() - 1,
		maxValue: MaxCacheValue(size), seat: h.lastSeat.Add(1) % cacheSeats,
	}
	if h.secret.CompareAndSwap(0, rand.Uint64()|1) {
		c.Confirm(c.clock.Now())
	}
	c.secret = h.secret.Load()
	return c, nil
}

// Close unmaps the cache. Nothing may use it then.
func (c *Cache) Close() {
	_ = unix.Munmap(c.memory) // fails only for a range that was never mapped
	*c = Cache{}
}

// mix spreads two words over one.
func mix(a, b uint64) uint64 {
	high, low := bits.Mul64(a^0x9e3779b97f4a7c15, b^0xd1b54a32d192ed03)
	return high ^ low
}

func (c *Cache) locate(digest KeyDigest) (b *bucket, tag slot) {
	hash := mix(uint64(digest), c.secret)
	i, _ := bits.Mul64(hash, uint64(len(c.index)))
	return &c.index[i], slot(hash << tagShift)
}

func (c *Cache) counters() *cacheCounters {
	return &c.header.stripes[mix(stackHint(), c.seat)%cacheStripes]
}

// Get appends a key's value to dst. It allocates only if dst is too short.
func (c *Cache) Get(dst []byte, key string) (_ []byte, found bool) {
	if dst, found = c.Peek(dst, key); found {
		c.counters().hits.Add(1)
	} else {
		c.counters().misses.Add(1)
	}
	return dst, found
}

// Peek is Get without being counted.
func (c *Cache) Peek(dst []byte, key string) (_ []byte, found bool) {
	digest := DigestOf(key)
	b, tag := c.locate(digest)
	for i := range b {
		s := slot(b[i].Load())
		if s&^payloadMask != tag|kindEntry {
			continue
		}
		now := c.clock.Now()
		generation := c.generationAt(now)
		r, body := c.recordAt(s.place())
		if !r.holds(body, key, generation, now) {
			continue
		}
		start := len(dst)
		dst = append(dst, body[len(key):]...)
		if r.sum != c.contentSum(&r, digest, dst[start:], generation)^c.placeSum(s.place()) {
			if dst = dst[:start]; b[i].CompareAndSwap(uint64(s), 0) {
				c.counters().damaged.Add(1)
			}
			continue
		}
		if s.reads() != readsMask { // so a popular entry's line stays shared
			b[i].CompareAndSwap(uint64(s), uint64(s+oneRead))
		}
		return dst, true
	}
	return dst, false
}

// recordAt returns a private copy of a record's head, and its key and value, or nil if it is not there any more.
func (c *Cache) recordAt(place uint64) (r record, body []byte) {
	start := int(place&c.offsetMask) * wordSize
	if start+recordSize > len(c.bytes) {
		return r, nil
	}
	r = view[record](c.bytes[start:], 1)[0]
	mark := r.mark ^ c.secret
	end := start + recordSize + int(mark>>placeBits) + int(r.valueSize)
	if mark&placeMask != place || mark>>placeBits > MaxCacheKey || int(r.valueSize) > c.maxValue || end > len(c.bytes) {
		return r, nil
	}
	return r, c.bytes[start+recordSize : end]
}

func (r *record) lives(generation uint64, now Time) bool {
	return r.generation == uint32(generation) && now < Time(r.expires)
}

func (r *record) keyIn(body []byte) []byte { return body[:len(body)-int(r.valueSize)] }

func (r *record) holds(body []byte, key string, generation uint64, now Time) bool {
	return body != nil && r.lives(generation, now) && string(r.keyIn(body)) == key
}

// A record's sum is its contentSum xor its placeSum, so it moves without being hashed again.
func (c *Cache) contentSum(r *record, digest KeyDigest, value []byte, generation uint64) uint64 {
	return mix(xxhash.Sum64(value)^c.secret, mix(uint64(digest)^generation, uint64(r.expires)^c.secret))
}

func (c *Cache) placeSum(place uint64) uint64 { return mix(place, ^c.secret) }

// generationAt first clears a cache that has gone unconfirmed for too long.
func (c *Cache) generationAt(now Time) uint64 {
	if limit := c.limits.Unconfirmed; limit != 0 && now-Time(c.header.confirmedAt.Load()) > Time(limit) {
		c.Clear()
		c.Confirm(now)
	}
	return c.header.generation.Load()
}

// Confirm says that every invalidation from before a time has been applied.
func (c *Cache) Confirm(at Time) {
	if old := c.header.confirmedAt.Load(); old < int64(at) {
		c.header.confirmedAt.CompareAndSwap(old, int64(at))
	}
}

// Clear ends all entries, and keeps every load that has begun from storing its value.
func (c *Cache) Clear() {
	c.header.generation.Add(1)
	c.header.clearedAt.Store(int64(c.clock.Now()))
	c.header.taken.Store(0)
}

// Delete ends a key's entry, and keeps a load of it that has begun from storing its value.
func (c *Cache) Delete(digest KeyDigest) {
	b, tag := c.locate(digest)
	for i := range b {
		if s := slot(b[i].Load()); s.tag() == tag && s.inUse() {
			var left slot
			if s.kind() == kindEntry && c.inMain(s) {
				left = c.ghost(tag) // its next value needs no trial
			}
			// If the slot has just gone to another key, that only loses its entry.
			b[i].Store(uint64(left))
		}
	}
	c.counters().invalidations.Add(1)
}

// CacheStats counts what all processes have done with a cache.
type CacheStats struct {
	Hits          uint64 `json:"hits"`
	Misses        uint64 `json:"misses"`
	Stores        uint64 `json:"stores"`
	Loads         uint64 `json:"loads"`
	Evictions     uint64 `json:"evictions"`
	Invalidations uint64 `json:"invalidations"`
	Clears        uint64 `json:"clears"`
	// Damaged counts entries that were dropped because their sum was wrong.
	Damaged uint64 `json:"damaged"`
}

// Stats adds up the counters.
func (c *Cache) Stats() CacheStats {
	stats := CacheStats{Clears: c.header.generation.Load()}
	for i := range c.header.stripes {
		stripe := &c.header.stripes[i]
		stats.Hits += stripe.hits.Load()
		stats.Misses += stripe.misses.Load()
		stats.Stores += stripe.stores.Load()
		stats.Loads += stripe.loads.Load()
		stats.Evictions += stripe.evictions.Load()
		stats.Invalidations += stripe.invalidations.Load()
		stats.Damaged += stripe.damaged.Load()
	}
	return stats
}
