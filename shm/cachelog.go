//go:build linux || darwin

package shm

import (
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

// This file is eviction. Before a head overwrites a part of its log, a writer sweeps that part.
// A record that has been read moves to the head of the main log, and any other is dropped.

// rescueWords bounds what one write sweeps with second chances, beyond a multiple of its own size.
// Without it, one write could have to move a whole log of popular records.
const rescueWords = 32 << 10

type cacheLog struct {
	*logCursors
	start, words, margin uint64
}

func newLog(cursors *logCursors, start, words int) cacheLog {
	return cacheLog{cursors, uint64(start), uint64(words), min(uint64(words)/64, maxMarginWords)}
}

// fit returns where a record goes if the head is at a position. None wraps around the log's end.
func (l *cacheLog) fit(head, words uint64) uint64 {
	if left := l.words - head%l.words; words > left {
		return head + left
	}
	return head
}

func (c *Cache) placeOf(l *cacheLog, position uint64) uint64 {
	return (position/l.words<<c.offsetBits | (l.start + position%l.words)) & placeMask
}

func (c *Cache) reserve(l *cacheLog, words uint64) (place uint64) {
	for {
		head := l.head.Load()
		if position := l.fit(head, words); l.head.CompareAndSwap(head, position+words) {
			return c.placeOf(l, position)
		}
	}
}

// makeRoom sweeps until a record fits. It gives up after a lap, and the head then overwrites what was not swept.
func (c *Cache) makeRoom(l *cacheLog, words uint64, now Time) {
	patience := rescueWords + 8*words
	for done := uint64(0); done < patience+l.words; done += chunkWords {
		if l.fit(l.head.Load(), words)+words+l.margin <= l.swept.Load()+l.words {
			return
		}
		c.sweep(l, now, done < patience || l == &c.trial)
	}
}

func (c *Cache) sweep(l *cacheLog, now Time, mayRescue bool) {
	end := l.swept.Add(chunkWords)
	first := c.placeOf(l, (end-chunkWords)/chunkWords*chunkWords)
	chunk := c.words[first&c.offsetMask:][:chunkWords]
	i := uint64(0)
	for i < chunkWords {
		if (chunk[i]^c.secret)&placeMask != first+i {
			i++
		} else if r, body := c.recordAt(first + i); body == nil {
			i++
		} else {
			c.judge(l, first+i, r, body, now, mayRescue)
			i += wordsFor(len(body))
		}
	}
	if covered := i/chunkWords - 1; covered > 0 { // by the last record, so nobody need search them
		l.swept.CompareAndSwap(end, end+covered*chunkWords)
	}
}

// judge gives a record a second chance, or ends its entry.
func (c *Cache) judge(l *cacheLog, place uint64, r record, body []byte, now Time, mayRescue bool) {
	key, words, generation := r.keyIn(body), wordsFor(len(body)), c.header.generation.Load()
	b, tag := c.locate(KeyDigest(xxhash.Sum64(key)))
	entry := tag | kindEntry | slot(place)
	at, s := b.find(entry)
	switch {
	case at == nil || !r.lives(generation, now):
		replace(at, entry, 0)
		if l == &c.main && r.generation == uint32(generation) {
			c.header.taken.Add(-int64(words))
		}
	case s.reads() > 0 && mayRescue:
		reads := s.reads() - oneRead
		if l == &c.trial {
			reads = 0
			c.makeRoom(&c.main, words, now)
		}
		// If the record is overwritten meanwhile, its sum will not fit the copy.
		moved := c.reserve(&c.main, words)
		copy(c.bodyAt(moved), body)
		r.sum ^= c.placeSum(place)
		c.seal(moved, r, len(key))
		replace(at, entry, tag|kindEntry|reads|slot(moved))
	default:
		var left slot
		if l == &c.trial {
			left = c.ghost(tag)
		}
		if replace(at, entry, left) {
			c.counters().evictions.Add(1)
		}
	}
}

// find returns the slot that has an entry, however often that has been read.
func (b *bucket) find(entry slot) (*atomic.Uint64, slot) {
	for i := range b {
		if s := slot(b[i].Load()); s&^readsMask == entry {
			return &b[i], s
		}
	}
	return nil, 0
}

// replace fails if the entry has been deleted or replaced, so a move never brings one back.
func replace(at *atomic.Uint64, entry, next slot) bool {
	for at != nil {
		s := at.Load()
		if slot(s)&^readsMask != entry {
			break
		} else if at.CompareAndSwap(s, uint64(next)) {
			return true
		}
	}
	return false
}
