package central

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
)

// Collector paces the garbage collector by the size of the table, unless the
// operator has. Go's default would double a large table's memory, and would
// collect a small one hundreds of times a second.
type Collector struct {
	before  int // the percentage that Close brings back
	percent int
	live    []metrics.Sample
}

// NewCollector returns nil if the pace is not ours to set. Otherwise nothing is collected until Adjust.
func NewCollector(ownsProcess bool) *Collector {
	if !ownsProcess || os.Getenv("GOGC") != "" {
		return nil
	}
	return &Collector{before: debug.SetGCPercent(-1), live: []metrics.Sample{{Name: "/gc/heap/live:bytes"}}}
}

// Close gives the pace back.
func (c *Collector) Close() {
	if c != nil {
		debug.SetGCPercent(c.before)
	}
}

// Adjust sets the pace for a number of locks.
func (c *Collector) Adjust(locks int64) {
	const (
		bytesPerLock = 250
		headroom     = 16 << 20
		leastHeap    = 4 << 20 // Go scales it by the percentage too
	)
	if c == nil {
		return
	}
	metrics.Read(c.live)
	live := max(int64(c.live[0].Value.Uint64()), leastHeap)
	goal := max(live+live/3, locks*bytesPerLock) + headroom
	// A change stops the world for a moment, so small ones are not made.
	if percent := int(100 * (goal - live) / live); percent > c.percent+c.percent/32 || percent < c.percent-c.percent/32 {
		c.percent = percent
		debug.SetGCPercent(percent)
	}
}
