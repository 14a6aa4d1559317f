package load

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// patience is how long a server may answer nothing before a run is given up.
	patience = 20 * time.Second
	// longestWait is how soon a loop notices that its context has ended.
	longestWait = 50 * time.Millisecond
	// readSize takes a head and a small body; the rest of a body is dropped in the kernel.
	readSize    = 4 << 10
	discardSize = 1 << 20
)

// schedule says when one loop's requests are due. Either length or requests ends it.
type schedule struct {
	length   time.Duration
	requests int
	inFlight int
	// Request n is due at offset + n*interval nanoseconds; without an interval, at once.
	offset, interval float64
	// span is the length of each of Result.BySpan.
	span time.Duration
	// over, once set, leaves only the requests that are due.
	over *atomic.Bool
}

// awaited is a request that its client may have to give up.
type awaited struct {
	conn *conn
	due  time.Duration
}

// loop is one thread's connections. Its times count from the start of the run.
type loop struct {
	workload Workload
	epoll    int
	events   []unix.EpollEvent
	buffer   []byte
	conns    []conn
	turn     int // among the workload's Requests

	// idle is a queue in a ring, so that paced requests visit every connection in turn.
	idle                 []*conn
	firstIdle, idleCount int
	// awaited is in the order of the deadlines, and includes requests that have been answered.
	awaited []awaited

	plan       schedule
	start      time.Time
	sent       int
	lastAnswer time.Duration
	result     Result
}

func newLoop(addresses []netip.AddrPort, workload Workload, connections int) (*loop, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	l := &loop{
		workload: workload,
		epoll:    epoll,
		events:   make([]unix.EpollEvent, 256),
		buffer:   make([]byte, max(readSize, min(workload.ReplyLength, discardSize))),
		conns:    make([]conn, connections),
		idle:     make([]*conn, connections),
		result:   NewResult(),
	}
	for i := range l.conns {
		address := addresses[i%len(addresses)]
		l.conns[i] = conn{loop: l, index: int32(i), fd: noSocket, address: unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}}
		l.release(&l.conns[i])
	}
	return l, nil
}

func (l *loop) now() time.Duration { return time.Since(l.start) }

func (l *loop) nextRequest() []byte {
	if len(l.workload.Requests) == 0 {
		return l.workload.Request
	}
	l.turn = (l.turn + 1) % len(l.workload.Requests)
	return l.workload.Requests[l.turn]
}

func (l *loop) inFlight() int { return len(l.conns) - l.idleCount }

func (l *loop) run(ctx context.Context, plan schedule) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// By default the kernel may fire a timer 50 µs late, which would count as latency.
	if err := unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	// A server started from this thread must not inherit that.
	defer func() { _ = unix.Prctl(unix.PR_SET_TIMERSLACK, 0, 0, 0, 0) }()

	l.result.Latency.Reset()
	l.result = Result{Latency: l.result.Latency}
	cpu := threadCPU()
	l.plan, l.sent, l.lastAnswer, l.awaited, l.start = plan, 0, 0, nil, time.Now()
	for ctx.Err() == nil {
		if l.plan.over != nil && l.plan.over.Load() {
			l.plan.over, l.plan.requests = nil, max(int((float64(l.now())-plan.offset)/plan.interval)+1, l.sent, 1)
		}
		untilNext := l.abandonOverdue()
		pause, more := l.sendDue()
		now := l.now()
		switch {
		case l.inFlight() == 0 && !more:
			l.result.Elapsed, l.result.Busy = now, float64(threadCPU()-cpu)/float64(now)
			return nil
		case l.inFlight() == 0:
			l.lastAnswer = now
		case now-l.lastAnswer > patience:
			return fmt.Errorf("%d requests got no reply for %v", l.inFlight(), patience)
		}
		n, errno := wait(l.epoll, l.events, min(pause, untilNext))
		if errno != 0 {
			return os.NewSyscallError("epoll_pwait2", errno)
		}
		for _, event := range l.events[:n] {
			l.conns[event.Fd].ready(event.Events)
			l.sendDue()
		}
	}
	return context.Cause(ctx)
}

// sendDue starts the requests that are due and have a connection. It returns
// how long the loop may sleep, and whether the schedule has more requests.
func (l *loop) sendDue() (pause time.Duration, more bool) {
	// The bound matters when every connection fails at once and is idle again.
	for range l.conns {
		if l.plan.requests > 0 && l.sent == l.plan.requests {
			return longestWait, false
		}
		if l.inFlight() >= l.plan.inFlight {
			return longestWait, true
		}
		now := l.now()
		if l.plan.requests == 0 && now >= l.plan.length && l.sent > 0 {
			return longestWait, false
		}
		due := now
		if l.plan.interval > 0 {
			if due = time.Duration(l.plan.offset + float64(l.sent)*l.plan.interval); due > now {
				return min(due-now, longestWait), true
			}
		}
		if l.sent++; now-due > Tardy {
			l.result.SentLate++
		}
		l.acquire(due).begin(due)
	}
	if l.inFlight() >= l.plan.inFlight {
		return longestWait, true
	}
	return 0, true
}

// abandonOverdue resets the connections whose clients have given up, and returns how long the loop may sleep.
func (l *loop) abandonOverdue() time.Duration {
	for ; len(l.awaited) > 0; l.awaited = l.awaited[1:] {
		c, due := l.awaited[0].conn, l.awaited[0].due
		if c.state != awaitingReply || c.due != due {
			continue
		}
		if left := due + l.workload.GiveUp - l.now(); left > 0 {
			return left
		}
		l.result.Abandoned++
		l.lastAnswer = l.now()
		c.reset()
		l.release(c)
	}
	return longestWait
}

// acquire takes an idle connection for a request.
func (l *loop) acquire(due time.Duration) (c *conn) {
	l.idleCount--
	if l.workload.GiveUp == 0 {
		c, l.firstIdle = l.idle[l.firstIdle], (l.firstIdle+1)%len(l.idle)
		return c
	}
	// Like a pool, take the one that was used last.
	c = l.idle[(l.firstIdle+l.idleCount)%len(l.idle)]
	l.awaited = append(l.awaited, awaited{c, due})
	return c
}

func (l *loop) release(c *conn) {
	c.state = idle
	l.idle[(l.firstIdle+l.idleCount)%len(l.idle)] = c
	l.idleCount++
}

func (l *loop) countReply(due time.Duration) {
	l.lastAnswer = l.now()
	if l.workload.GiveUp > 0 && l.lastAnswer-due > l.workload.GiveUp {
		l.result.Abandoned++
		return
	}
	l.result.Replies++
	if l.lastAnswer < Spans*l.plan.span {
		l.result.BySpan[l.lastAnswer/l.plan.span]++
	}
	_ = l.result.Latency.RecordValue(int64(l.lastAnswer - due)) // its range is an hour
}

func (l *loop) countRefusal() {
	l.lastAnswer = l.now()
	l.result.Refused++
}

func (l *loop) countError(err error) {
	l.lastAnswer = l.now()
	if l.result.Errors++; l.result.FirstError == nil {
		l.result.FirstError = err
	}
}

func (l *loop) close() {
	for i := range l.conns {
		l.conns[i].reset()
	}
	unix.Close(l.epoll)
}
