//go:build linux

package worker

import (
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/lockwait"
	"github.com/weft/weft/protocol"
)

const timesFrameSize = protocol.HeaderSize + protocol.LinkTimesSize

var processBegan = time.Now()

// clock is cheaper than time.Now, which reads two clocks. The ICM gets only differences.
func clock() time.Duration { return time.Since(processBegan) }

// times is what a worker measures of an exchange.
type times struct {
	began, ended time.Duration
	waits        atomic.Pointer[waits] // nil while there has been none
}

type waits struct {
	locks              lockwait.Watch
	body, credit, ring stopwatch
}

type stopwatch struct{ total atomic.Int64 }

func (s *stopwatch) addSince(began time.Duration) { s.total.Add(int64(clock() - began)) }
func (s *stopwatch) read() time.Duration          { return time.Duration(s.total.Load()) }

func (t *times) waited() *waits {
	if t.waits.Load() == nil {
		t.waits.CompareAndSwap(nil, new(waits))
	}
	return t.waits.Load()
}

// waitFor is wait, on a stopwatch.
func (x *exchange) waitFor(watch *stopwatch, deadline time.Time) {
	defer watch.addSince(clock())
	x.wait(deadline)
}

// timesSize returns the room that goes before a frame with these flags.
func (k *link) timesSize(flags protocol.Flags) int {
	if k.timed && flags.Has(protocol.FlagEnd) {
		return timesFrameSize
	}
	return 0
}

func (x *exchange) putTimes(room []byte) {
	t, w := &x.times, x.times.waits.Load()
	if t.ended == 0 || w != nil {
		t.ended = clock()
	}
	report := protocol.LinkTimes{Held: t.ended - t.began}
	if w != nil {
		report = protocol.LinkTimes{Held: max(report.Held-w.ring.read(), 0), Locks: w.locks.Total(), Body: w.body.read(), Credit: w.credit.read()}
	}
	protocol.Header{Type: protocol.TypeLinkTimes, Stream: x.stream}.Put(room, protocol.LinkTimesSize)
	report.Put(room[protocol.HeaderSize:])
}

// serveTimed lets the end of one request stand for the start of the next, unless the runner may have waited between them.
func (r *runner) serveTimed(x *exchange) {
	if x.times.began = r.justNow; r.justNow == 0 && x.link.timed {
		x.times.began = clock()
	}
	x.serve(&r.scratch)
	if r.justNow = 0; x.hijacked.Load() == nil && x.request.MultipartForm == nil {
		r.justNow = x.times.ended
	}
}
