package icm

import (
	"cmp"
	"math"
	"net/http"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/counters"
)

// tick counts a loop's timer events. A loop that was paused gets one event for
// the whole pause, so its own stall never counts against a client.
type tick uint32

const (
	// TickPeriod is the precision of timeouts and the pace of the ICM's heartbeat.
	TickPeriod = 250 * time.Millisecond

	never tick = math.MaxUint32

	// lingerTimeout is how long a closing connection waits for the client's FIN.
	lingerTimeout = 2 * time.Second
	// headerSlack is what net/http accepts beyond MaxHeaderBytes.
	headerSlack = 4096
)

// wait is what a connection is waiting for. Each has its own timeout.
type wait uint8

const (
	waitNothing wait = iota
	waitHeader
	waitBody
	waitReply
	waitSend
	waitIdle
	waitLinger
	waitKinds
)

// expirer is a watcher that sets deadlines.
type expirer interface{ expire() }

type limits struct {
	timeouts       [waitKinds]tick
	maxHeaderBytes int
}

func ticks[D ~int64](d D) tick {
	// One more, because the current tick is partly over.
	return tick(min((int64(d)-1)/int64(TickPeriod)+2, int64(never/2)))
}

func defaultLimits(s config.HTTP) limits { return newLimits(s, control.ServerLimits{}) }

// newLimits lets what the program's http.Server sets override the configuration.
func newLimits(s config.HTTP, server control.ServerLimits) limits {
	return limits{
		maxHeaderBytes: cmp.Or(server.MaxHeaderBytes, s.MaxHeaderBytes) + headerSlack,
		timeouts: [waitKinds]tick{
			waitHeader: ticks(cmp.Or(config.Duration(server.HeaderTimeout), s.HeaderTimeout)),
			waitIdle:   ticks(cmp.Or(config.Duration(server.IdleTimeout), s.IdleTimeout)),
			waitBody:   ticks(s.BodyTimeout),
			waitReply:  ticks(s.ReplyTimeout),
			waitSend:   ticks(s.SendTimeout),
			waitLinger: ticks(lingerTimeout),
		},
	}
}

func (a limits) orLooser(b limits) limits {
	for i := range a.timeouts {
		a.timeouts[i] = max(a.timeouts[i], b.timeouts[i])
	}
	a.maxHeaderBytes = max(a.maxHeaderBytes, b.maxHeaderBytes)
	return a
}

func (l *loop) startClock() error {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("timerfd_create", err)
	}
	period := unix.NsecToTimespec(TickPeriod.Nanoseconds())
	if err := unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Interval: period, Value: period}, nil); err != nil {
		return os.NewSyscallError("timerfd_settime", err)
	}
	return l.watchInput(fd, watcherFunc(func() {
		if _, err := unix.Read(fd, l.received[:8]); err == nil {
			l.tick()
		}
	}))
}

func (l *loop) tick() {
	l.now++
	l.count(counters.Heartbeat, 1)
	for fd, deadline := range l.deadlines {
		if deadline <= l.now {
			l.watchers[fd].(expirer).expire()
		}
	}
	for _, k := range l.links {
		k.tick()
	}
	if l.acceptor != nil {
		l.acceptor.resume()
	}
	if l.index == 0 {
		l.tickQueues()
	}
	l.flushLog()
}

// retime starts the timeout for what the connection now waits for, unless it is already running.
func (c *conn) retime() {
	next := c.waitingFor()
	if next == c.wait && !c.progressed {
		return
	}
	c.wait, c.progressed, c.unacknowledged = next, false, 0
	deadline := never
	if next == waitIdle && c.idleTimeout != 0 {
		deadline = c.loop.now + c.idleTimeout
	} else if next != waitNothing {
		deadline = c.loop.now + c.loop.limits.timeouts[next]
	}
	c.loop.deadlines[c.fd] = deadline
}

func (c *conn) waitingFor() wait {
	switch x := c.exchange; {
	case c.out.Len() > 0:
		return waitSend
	case c.phase == lingering:
		return waitLinger
	case x == nil && (c.in.Len() > 0 || !c.used):
		return waitHeader
	case x == nil:
		return waitIdle
	case x.link == nil || x.isStream: // a queue keeps its own time
		return waitNothing
	case x.upload.starved:
		return waitBody
	}
	return waitReply
}

func (c *conn) expire() {
	if (c.wait == waitSend || c.wait == waitLinger) && c.kernelIsSending() {
		c.loop.deadlines[c.fd] = c.loop.now + c.loop.limits.timeouts[c.wait]
		return
	}
	if c.wait != waitIdle && c.wait != waitLinger {
		c.loop.count(counters.TimedOut, 1)
	}
	switch {
	case c.wait == waitHeader && c.in.Len() > 0:
		c.fail(http.StatusRequestTimeout, slowHeadText)
	case c.wait == waitBody:
		c.fail(http.StatusRequestTimeout, "the request's body stalled")
	case c.wait == waitReply:
		c.exchange.place.Queue.TimedOut()
		c.fail(http.StatusGatewayTimeout, "the handler did not reply in time")
	case c.wait == waitSend:
		c.reset()
	default:
		c.close()
	}
	c.advance()
}

// kernelIsSending reports whether the socket's send queue may have shrunk since
// the last look. It can hold megabytes, so a slow reader that makes steady
// progress causes no event for minutes.
func (c *conn) kernelIsSending() bool {
	queued, _ := unix.IoctlGetInt(c.fd, unix.SIOCOUTQ) // 0 on error
	previous := c.unacknowledged
	c.unacknowledged = queued
	return queued > 0 && queued != previous
}
