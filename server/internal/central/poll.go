package central

import (
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/rawsocket"
)

const (
	// pollFor is about what it costs to put a thread to sleep and wake it, twice over.
	pollFor = 60 * time.Microsecond
	// turnLength bounds how long a busy connection keeps the others waiting.
	turnLength = time.Millisecond

	skippedInCompany = 4
	maxSkipped       = 1024
)

// poller looks for a connection's next request for a moment before it sleeps. A
// client that is about to send one then has no thread to wake, which is most of
// a round trip's cost. It polls only while its connection is the one busy one and
// polling pays, so an idle server, a distant client and a shared core cost nothing.
type poller struct {
	latest        *atomic.Pointer[poller] // of all the server's, the last to wait
	skip, penalty int                     // waits without polling: still to come, and after the next failure
}

// poll reports whether something has arrived.
func (p *poller) poll(fd uintptr) bool {
	if p.latest.Load() != p {
		p.latest.Store(p)
		p.skip = max(p.skip, skippedInCompany)
	}
	if p.skip > 0 {
		p.skip--
		return false
	}
	for began := time.Now(); time.Since(began) < pollFor; {
		if rawsocket.Arrived(fd) {
			p.penalty /= 2
			return true
		}
	}
	p.skip, p.penalty = p.penalty, min(2*p.penalty+1, maxSkipped)
	return false
}

// turnstile makes Go look at every socket now and then. Left alone it does so
// only every 10 ms while a connection always has something to read. Waiting for
// an event that is there already does it without putting the thread to sleep.
type turnstile struct {
	event *os.File
	start time.Time
	next  atomic.Int64 // since start
}

func (t *turnstile) open() error {
	fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		return fmt.Errorf("cannot create an eventfd: %w", err)
	}
	t.event, t.start = os.NewFile(uintptr(fd), "turnstile"), time.Now()
	return nil
}

func (t *turnstile) pass(now time.Time) {
	elapsed, next := now.Sub(t.start), t.next.Load()
	if int64(elapsed) < next || !t.next.CompareAndSwap(next, int64(elapsed+turnLength)) {
		return
	}
	event, err := t.event.SyscallConn()
	if err != nil {
		return
	}
	rung := false
	_ = event.Read(func(fd uintptr) bool { // a failure only skips the turn
		if rung = !rung; rung {
			return !rawsocket.Ring(fd)
		}
		return true
	})
	runtime.Gosched()
}
