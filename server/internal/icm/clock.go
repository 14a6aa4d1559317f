package icm

import (
	"time"

	"github.com/weft/weft/server/internal/latency"
	"github.com/weft/weft/shm"
)

const (
	// stampShares is how many further requests or replies in a row may do without a reading of the clock.
	stampShares = 7
	// A write of less than smallWrite bytes is taken to last as long as those before, unless they took more than briefWrite.
	smallWrite = 4096
	briefWrite = 50 * time.Microsecond
)

// sharedClock is a loop's. A reading costs half a percent of a small reply, so a busy loop takes one for several.
type sharedClock struct {
	clock           shm.Clock
	stamp           shm.Time // the latest reading
	shares          int      // requests that may still use it
	unclockedWrites int      // since it
	usualWrite      time.Duration
}

// readClock also keeps the reading, for what follows without a system call between.
func (l *loop) readClock() shm.Time {
	l.stamp, l.shares, l.unclockedWrites = l.clock.Now(), stampShares, 0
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

// timeWrite charges the write that has just been made. Those that more follows are given the
// mean of the last ones that were clocked together, and the next that is clocked gets the rest.
func (l *loop) timeWrite(s *stamps, mayShare bool) {
	if mayShare && l.unclockedWrites < stampShares && l.usualWrite > 0 {
		l.unclockedWrites++
		s.add(latency.WriteOut, l.usualWrite)
		return
	}
	others, before := time.Duration(l.unclockedWrites), l.stamp
	took := time.Duration(l.readClock() - before)
	mean := took / (others + 1)
	s.add(latency.WriteOut, max(took-others*l.usualWrite, mean))
	if l.usualWrite, s.mark = mean, l.stamp; mean > briefWrite {
		l.usualWrite = 0
	}
}
