package central

import (
	"runtime"
	"time"
)

// How many times as long as it has worked a long job rests, while locks are being taken.
const (
	restOfListings = 15 // encoding a page and collecting its garbage come on top
	restOfChores   = 5  // snapshots and tidying
	restOfSurveys  = 1  // the search for a wide lock, whose connection waits
)

// pacer keeps a long job from taking a core away from lock requests. Yielding is
// not enough: while a goroutine can run, Go looks at the sockets only every 10 ms.
type pacer struct {
	server *Server
	rests  time.Duration
	since  time.Time // when the job last began to work
}

func (s *Server) newPacer(rests time.Duration) *pacer { return &pacer{s, rests, time.Now()} }

func (p *pacer) pause() {
	worked := time.Since(p.since)
	if worked < time.Millisecond/2 {
		return
	}
	if p.server.busy.Load() {
		time.Sleep(p.rests * min(worked, 5*time.Millisecond)) // any more was spent waiting
	} else {
		runtime.Gosched()
	}
	p.since = time.Now()
}
