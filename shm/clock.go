//go:build linux || darwin

package shm

import (
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// Time is a reading of the host's monotonic clock, in nanoseconds. All processes agree on it.
type Time int64

const never Time = math.MaxInt64

// Clock reads that clock through the Go runtime, which needs no system call.
type Clock struct {
	base   time.Time
	offset Time
}

// NewClock sets a Clock by the system's.
func NewClock() Clock {
	var best Clock
	for shortest, tries := time.Duration(math.MaxInt64), 0; tries < 4; tries++ { // any one may be interrupted
		before := time.Now()
		reading := Now()
		if took := time.Since(before); took < shortest {
			shortest, best = took, Clock{before, reading - Time(took/2)}
		}
	}
	return best
}

// Now returns the time.
func (c *Clock) Now() Time { return c.offset + Time(time.Since(c.base)) }

// Now returns the time, for which it makes a system call.
func Now() Time {
	var reading unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &reading) // fails only for an unknown clock
	return Time(reading.Nano())
}

// after takes a length of 0 for one without end.
func (t Time) after(length time.Duration) Time {
	if length == 0 || Time(length) > never-t {
		return never
	}
	return t + Time(length)
}
