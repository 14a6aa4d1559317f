package kernelwatch

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/shm"
)

// Without the filter a round trip costs a system call, so these bound how often one is asked for.
const (
	samplePeriod = 500 * time.Microsecond // among all of a Watcher's connections
	sampleLife   = 250 * time.Millisecond
)

// clock is the filter's too.
var clock = shm.NewClock()

// Watcher follows the connections of one goroutine.
type Watcher struct{ nextSample shm.Time }

// Socket is what its owner knows of an accepted connection. The zero value is one that is not TCP.
type Socket struct {
	slot *slot // nil unless the filter watches it
	note *note
	key  uint64

	readAt   shm.Time // of the latest read, or 0 until somebody says
	received uint32   // bytes read
	charged  uint32   // as in the note
	arrived  uint32   // of the latest request
	rttUS    uint32   // from TCP_INFO
	sampled  uint32   // the moment of that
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
func (t *Table) Accept(ends Ends) Socket {
	s := Socket{tcp: true}
	if s.slot, s.note, s.key = t.find(ends); s.slot != nil {
		established := s.slot.established.Load()
		s.note.request.Store(noRequest)
		s.note.charged.Store(0)
		s.note.accepted.Store(pair(established, span(established, momentOf(clock.Now()))))
	}
	return s
}

// BeforeRead has the slot fetched from the cache of the filter's processor while the read runs, which hides most of a Request's cost.
func (s *Socket) BeforeRead() {
	if s.slot != nil {
		prefetch(s.slot)
	}
}

// Read counts bytes that have been read. Unless ReadEarly follows, the next Request is taken to come at once.
func (s *Socket) Read(n int) { s.received, s.readAt = s.received+uint32(n), 0 }

// ReadEarly says that a Request in the latest Read would not be taken up at once.
func (s *Socket) ReadEarly() {
	if s.slot != nil {
		s.readAt = clock.Now()
	}
}

// IsTCP reports whether it came from Accept.
func (s *Socket) IsTCP() bool { return s.tcp }

// Request measures the request whose head has length bytes, and is followed by after bytes that have been read.
func (w *Watcher) Request(s *Socket, fd, length, after int, now shm.Time) Delays {
	if s.watched() {
		return s.measure(length, after, now)
	}
	return w.sample(s, fd, now)
}

// watched turns false once the client has reset the connection, which frees its slot.
func (s *Socket) watched() bool { return s.slot != nil && s.slot.key.Load() == s.key }

func (s *Socket) measure(length, after int, now shm.Time) Delays {
	if s.readAt == 0 {
		s.readAt = now
	}
	end := s.received - uint32(after)
	lost := s.slot.lost.Load()
	delayed := lost - s.charged
	if delayed != 0 {
		s.charged = lost
		s.note.charged.Store(lost)
	}
	if arrived := s.slot.arrival(end - 1); arrived != 0 { // or else it is nearest to its predecessor's
		if began := s.slot.arrival(end - uint32(length)); began != 0 {
			delayed = max(delayed, span(began, arrived))
		}
		s.arrived = arrived
	} else if s.arrived == 0 {
		s.arrived = momentOf(s.readAt)
	}
	wait := span(s.arrived, momentOf(s.readAt))
	network := time.Duration(s.slot.rttUS.Load())*time.Microsecond + duration(delayed)
	s.note.request.Store(pair(wait, uint32(network>>momentShift)))
	return Delays{Network: network, KernelWait: duration(wait), HasNetwork: true, HasKernelWait: true}
}

func (w *Watcher) sample(s *Socket, fd int, now shm.Time) Delays {
	if s.tcp && now >= w.nextSample && (s.sampled == 0 || duration(momentOf(now)-s.sampled) >= sampleLife) {
		w.nextSample, s.sampled = now+shm.Time(samplePeriod), momentOf(now)
		if info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			s.rttUS = info.Rtt
		}
	}
	return Delays{Network: time.Duration(s.rttUS) * time.Microsecond, HasNetwork: s.rttUS != 0}
}
