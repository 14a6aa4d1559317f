package protocol

import (
	"encoding/binary"
	"math"
	"time"
)

// TypeLinkTimes carries LinkTimes from a worker, just before the last frame of a reply. An older worker sends none.
const TypeLinkTimes Type = 0x19

// LinkTimesSize is the size of encoded LinkTimes: an i64 of nanoseconds for each.
const LinkTimesSize = 32

// LinkTimes is how long a worker had a request, and what it waited for meanwhile.
type LinkTimes struct {
	// Held runs from the start of the handler to the end of the reply, without waits for room in the ring.
	Held time.Duration
	// These are parts of Held: waits for locks, for the request's body, and for credit to reply.
	Locks, Body, Credit time.Duration
}

// Put writes the first LinkTimesSize bytes of dst.
func (t *LinkTimes) Put(dst []byte) {
	_ = dst[LinkTimesSize-1]
	binary.LittleEndian.PutUint64(dst, uint64(t.Held))
	binary.LittleEndian.PutUint64(dst[8:], uint64(t.Locks))
	binary.LittleEndian.PutUint64(dst[16:], uint64(t.Body))
	binary.LittleEndian.PutUint64(dst[24:], uint64(t.Credit))
}

// Decode reports whether payload is long enough. No time is negative afterwards. Further bytes are skipped.
func (t *LinkTimes) Decode(payload []byte) bool {
	if len(payload) < LinkTimesSize {
		return false
	}
	at := func(offset int) time.Duration {
		return time.Duration(binary.LittleEndian.Uint64(payload[offset:]) & math.MaxInt64)
	}
	t.Held, t.Locks, t.Body, t.Credit = at(0), at(8), at(16), at(24)
	return true
}
