package central

import (
	"time"

	"github.com/weft/weft/server/internal/enqueue"
)

const (
	tick = 50 * time.Millisecond
	// A stall during a doze goes unnoticed, so a doze takes only a part of what any lease has left.
	dozeShare   = 4
	longestDoze = time.Second
)

// doze is a time in which the upkeep runs seldom. Any request ends it.
type doze struct {
	interval time.Duration
	roused   chan struct{}
}

// every calls work at an interval, or seldom while the server dozes, until the server stops.
func (s *Server) every(interval time.Duration, work func()) {
	for timer := time.NewTimer(interval); ; work() {
		var roused chan struct{}
		if dozing := s.dozing.Load(); dozing != nil {
			roused = dozing.roused
			timer.Reset(max(interval, dozing.interval))
		} else {
			timer.Reset(interval)
		}
		select {
		case <-timer.C:
		case <-roused:
		case <-s.life.Done():
			return
		}
	}
}

func (s *Server) rouse() {
	if dozing := s.dozing.Load(); dozing != nil && s.dozing.CompareAndSwap(dozing, nil) {
		close(dozing.roused)
	}
}

func (s *Server) keepTime() {
	b := enqueue.Batch{Now: time.Now()}
	// The table sees a renewal at some moment inside Tick, so only the time between two calls counts.
	last := b.Now
	var begun, ended, lastToken uint64
	planned := tick
	s.every(tick, func() {
		b.Now = time.Now()
		elapsed := b.Now.Sub(last)
		if elapsed > planned+tick {
			elapsed = planned // the rest is the server's own stall, in which it read no renewals
		}
		if begun > ended && ended == s.syncsEnded.Load() {
			elapsed = 0 // a connection that waits for the disk reads no renewals either
		}
		stirred := s.stirred.Swap(false)
		calm := s.table.Tick(&b, elapsed)
		begun, ended, last = s.syncsBegun.Load(), s.syncsEnded.Load(), time.Now()
		_ = s.commitUpkeep(&b) // a failure has stopped the server
		locks, token := s.table.Activity()
		s.busy.Store(token != lastToken)
		s.collector.Adjust(locks)
		if planned = min(calm/dozeShare, longestDoze); planned <= tick || stirred || token != lastToken {
			planned = tick
		}
		lastToken = token
		s.dozeFor(planned)
	})
}

// dozeFor sets the interval of the upkeep until the next request.
func (s *Server) dozeFor(interval time.Duration) {
	if current := s.dozing.Load(); current != nil && current.interval == interval {
		return
	}
	if s.rouse(); interval > tick {
		s.dozing.Store(&doze{interval, make(chan struct{})})
		if s.stirred.Load() { // a request since the tick found no doze to end
			s.rouse()
		}
	}
}

// stir follows requests, so that a new or renewed lease is counted from now.
func (s *Server) stir() {
	if !s.stirred.Load() {
		s.stirred.Store(true)
	}
	s.rouse()
}

func (s *Server) keepTidy() {
	s.every(4*tick, func() {
		for b, pacer := (enqueue.Batch{}), s.newPacer(restOfChores); s.life.Err() == nil; pacer.pause() {
			b.Now = time.Now()
			if more := s.table.Tidy(&b); s.commitUpkeep(&b) != nil || !more {
				break
			}
		}
		s.storage.shorten()
	})
}
