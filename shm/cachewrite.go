//go:build linux || darwin

package shm

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// ErrOversized is the error of a key or value that a cache cannot hold.
var ErrOversized = errors.New("too large for the cache")

// standing is what a bucket knows of a key.
type standing int

const (
	unknown  standing = iota
	returned          // it has been evicted from the trial log, but not long ago
	settled           // it is in the main log
)

func (s slot) inUse() bool { return s.kind() == kindEntry || s.kind() == kindClaim }

func (c *Cache) inMain(s slot) bool { return s.place()&c.offsetMask >= c.main.start }

func (c *Cache) ghost(tag slot) slot { return tag | kindGhost | slot(c.trial.head.Load()&payloadMask) }

// ghostAge is in words that have gone through the trial log.
func (c *Cache) ghostAge(s slot) uint64 { return (c.trial.head.Load() - uint64(s)) & payloadMask }

func (c *Cache) standingOf(s, tag slot) standing {
	switch {
	case s.tag() != tag:
	case s.kind() == kindEntry && c.inMain(s):
		return settled
	case s.kind() == kindEntry && s.reads() > 0, s.kind() == kindGhost && c.ghostAge(s) < c.main.words:
		return returned
	}
	return unknown
}

// CheckCacheKey says why a key cannot be stored.
func CheckCacheKey(key string) error {
	if len(key) > MaxCacheKey {
		return fmt.Errorf("a key of %d bytes is %w; the limit is %d", len(key), ErrOversized, MaxCacheKey)
	}
	return nil
}

func (c *Cache) check(key string, value []byte) error {
	if len(value) > c.maxValue {
		return fmt.Errorf("a value of %d bytes is %w; the limit is %d, a sixteenth of its size and at most %d MiB", len(value), ErrOversized, c.maxValue, maxCacheValue>>20)
	}
	return CheckCacheKey(key)
}

// Set stores a value for ttl, or with 0 until it is evicted. A load of the key that has begun stores
// nothing. If the value is refused, the key's earlier one ends all the same.
func (c *Cache) Set(key string, value []byte, ttl time.Duration) error {
	digest := DigestOf(key)
	if err := c.check(key, value); err != nil {
		c.Delete(digest)
		return err
	}
	b, tag := c.locate(digest)
	now := c.clock.Now()
	generation := c.generationAt(now)
	_, old := c.choose(b, tag, now)
	entry := tag | c.write(key, digest, value, generation, now, ttl, c.standingOf(old, tag))
	for {
		i, old := c.choose(b, tag, now)
		if old.tag() == tag && old.kind() == kindEntry {
			entry = entry&^readsMask | old.reads()
		}
		if c.take(b, i, old, entry) {
			b.dropOthers(i, tag)
			return nil
		}
	}
}

// write appends a record, and returns the entry that would publish it, without a tag.
func (c *Cache) write(key string, digest KeyDigest, value []byte, generation uint64, now Time, ttl time.Duration, known standing) slot {
	words, log := wordsFor(len(key)+len(value)), &c.main
	// A settled key leaves a dead record, whose room the sweeper will give back.
	if hasRoom := c.header.taken.Load() < int64(c.main.words-c.main.margin); hasRoom || known == settled {
		c.header.taken.Add(int64(words))
	} else if known == unknown {
		log = &c.trial
	}
	c.makeRoom(log, words, now)
	place := c.reserve(log, words)
	r := record{expires: int64(now.after(ttl)), generation: uint32(generation), valueSize: uint32(len(value))}
	r.sum = c.contentSum(&r, digest, value, generation)
	body := c.bodyAt(place)
	copy(body[copy(body, key):], value)
	c.seal(place, r, len(key))
	c.counters().stores.Add(1)
	return kindEntry | slot(place)
}

func wordsFor(body int) uint64 { return uint64(recordSize+body+wordSize-1) / wordSize }

func (c *Cache) bodyAt(place uint64) []byte {
	return c.bytes[int(place&c.offsetMask)*wordSize+recordSize:]
}

// seal writes the head of a record, which comes with its contentSum.
func (c *Cache) seal(place uint64, r record, keySize int) {
	r.mark, r.sum = (place|uint64(keySize)<<placeBits)^c.secret, r.sum^c.placeSum(place)
	view[record](c.bytes[int(place&c.offsetMask)*wordSize:], 1)[0] = r
}

// choose returns the slot that a tag has, or else the one that is least missed.
func (c *Cache) choose(b *bucket, tag slot, now Time) (at int, old slot) {
	var seen [bucketSlots]slot
	var oldest uint64
	at = -1
	for i := range b {
		s := slot(b[i].Load())
		seen[i] = s
		var age uint64
		switch ours := s.tag() == tag; {
		case s.inUse() && ours:
			return i, s
		case s.inUse():
			continue
		case s.kind() != kindGhost:
			age = math.MaxUint64 - 1
		case ours:
			age = math.MaxUint64
		default:
			age = c.ghostAge(s) + 1
		}
		if age > oldest {
			at, oldest = i, age
		}
	}
	if at < 0 {
		least := math.MaxInt
		for i, s := range seen {
			if worth := c.worth(s, now); worth < least {
				at, least = i, worth
			}
		}
	}
	return at, seen[at]
}

// worth ranks the slots of a full bucket.
func (c *Cache) worth(s slot, now Time) int {
	if s.kind() == kindClaim {
		if c.stands(s, now) {
			return math.MaxInt - 1
		}
		return 0
	}
	if r, body := c.recordAt(s.place()); body == nil || !r.lives(c.header.generation.Load(), now) {
		return 0
	}
	worth := 1 + 2*int(s.reads()/oneRead)
	if c.inMain(s) {
		worth++
	}
	return worth
}

func (c *Cache) take(b *bucket, i int, old, next slot) bool {
	if !b[i].CompareAndSwap(uint64(old), uint64(next)) {
		return false
	}
	if old.kind() == kindEntry && old.tag() != next.tag() && c.worth(old, c.clock.Now()) > 0 {
		c.counters().evictions.Add(1)
	}
	return true
}

// dropOthers ends what concurrent writers of a key have put into other slots. If two drop each other's, the key is a miss.
func (b *bucket) dropOthers(kept int, tag slot) {
	for i := range b {
		if s := slot(b[i].Load()); i != kept && s.tag() == tag && s.inUse() {
			b[i].Store(0)
		}
	}
}
