package kernelwatch

import (
	"time"

	"golang.org/x/sys/unix"
)

// Without the filter a round trip costs a system call, so these bound how often one is asked for.
const (
	samplePeriod = 500 * time.Microsecond // among all of a Watcher's connections
	sampleLife   = 250 * time.Millisecond
)

// Now reads CLOCK_MONOTONIC, the clock of every time that this package is given.
func Now() time.Duration { return clockAtStart + time.Since(started) }

var started, clockAtStart = alignClocks()

// alignClocks keeps the best of a few tries, since the thread can be interrupted between two readings.
func alignClocks() (at time.Time, clock time.Duration) {
	best := time.Duration(1<<63 - 1)
	for range 8 {
		var reading unix.Timespec
		began := time.Now()
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &reading) // Linux always has it
		if took := time.Since(began); took < best {
			best, at, clock = took, began, time.Duration(reading.Nano())
		}
	}
	return at, clock
}

// Watcher follows the connections of one goroutine.
type Watcher struct {
	Table      *Table
	nextSample time.Duration
}

// Socket is what its owner knows of an accepted connection. The zero value is one that is not TCP.
type Socket struct {
	slot *slot // nil unless the filter watches it
	note *note
	key  uint64

	readAt   time.Duration // of the latest read, or 0 until somebody says
	received uint32        // bytes read
	lost     uint32        // as much of the slot's as requests have been charged with
	arrived  uint32        // of the latest request
	rttUS    uint32        // from TCP_INFO
	sampled  uint32        // the moment of that
	tcp      bool
}

// Delays are what a request has met with before its owner read it.
type Delays struct {
	// Network is the round trip, plus what the connection has lost to retransmissions since its previous request.
	Network time.Duration
	// KernelWait runs from the arrival of the request's head to the read that took it. It includes the accept queue.
	KernelWait time.Duration
	// HasNetwork and HasKernelWait say which of the two have been measured.
	HasNetwork, HasKernelWait bool
}

// Accept begins to follow a TCP connection that has just left the accept queue.
func (t *Table) Accept(ends Ends, now time.Duration) Socket {
	s := Socket{tcp: true}
	if s.slot, s.note, s.key = t.find(ends); s.slot != nil {
		established := s.slot.established.Load()
		s.note.request.Store(noRequest)
		s.note.accepted.Store(pair(established, span(established, momentOf(now))))
	}
	return s
}

// Read counts bytes that have been read. Unless ReadAt follows, the next Request is taken to come at once.
func (s *Socket) Read(n int) { s.received, s.readAt = s.received+uint32(n), 0 }

// ReadAt says when the latest Read was.
func (s *Socket) ReadAt(now time.Duration) { s.readAt = now }

// Request measures the request whose head has length bytes, and is followed by after bytes that have been read.
func (w *Watcher) Request(s *Socket, fd, length, after int, now time.Duration) Delays {
	if s.slot == nil || s.slot.key.Load() != s.key {
		return w.sample(s, fd, now)
	}
	if s.readAt == 0 {
		s.readAt = now
	}
	end := s.received - uint32(after)
	lost := s.slot.lost.Load()
	delayed := lost - s.lost
	if arrived := s.slot.arrival(end - 1); arrived != 0 { // or else it is nearest to its predecessor's
		if began := s.slot.arrival(end - uint32(length)); began != 0 {
			delayed = max(delayed, span(began, arrived))
		}
		s.arrived = arrived
	} else if s.arrived == 0 {
		s.arrived = momentOf(s.readAt)
	}
	s.lost = lost
	wait := span(s.arrived, momentOf(s.readAt))
	network := time.Duration(s.slot.rttUS.Load())*time.Microsecond + duration(delayed)
	s.note.request.Store(pair(wait, uint32(network>>momentShift)))
	return Delays{Network: network, KernelWait: duration(wait), HasNetwork: true, HasKernelWait: true}
}

func (w *Watcher) sample(s *Socket, fd int, now time.Duration) Delays {
	if s.tcp && now >= w.nextSample && (s.sampled == 0 || duration(momentOf(now)-s.sampled) >= sampleLife) {
		w.nextSample, s.sampled = now+samplePeriod, momentOf(now)
		if info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			s.rttUS = info.Rtt
		}
	}
	return Delays{Network: time.Duration(s.rttUS) * time.Microsecond, HasNetwork: s.rttUS != 0}
}
