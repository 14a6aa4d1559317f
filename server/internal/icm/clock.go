package icm

import "github.com/weft/weft/shm"

// stampShares is how many further requests in a row may do without a reading of the clock.
const stampShares = 7

// sharedClock is a loop's. A reading costs half a percent of a small reply, so a busy loop takes one for several.
type sharedClock struct {
	clock  shm.Clock
	stamp  shm.Time // the latest reading
	shares int      // requests that may still use it
}

// readClock also keeps the reading, for what follows without a system call between.
func (l *loop) readClock() shm.Time {
	l.stamp, l.shares = l.clock.Now(), stampShares
	return l.stamp
}

// shareClock lets requests that are read in a row have one stamp. While a worker is
// still to be woken, the loop has not slept, and its round of events is not over.
func (l *loop) shareClock() shm.Time {
	if l.shares == 0 || len(l.unwoken) == 0 {
		return l.readClock()
	}
	l.shares--
	return l.stamp
}
