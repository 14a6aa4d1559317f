package icm

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/balance"
	"github.com/weft/weft/server/internal/http1"
	"github.com/weft/weft/server/internal/kernelwatch"
	"github.com/weft/weft/server/internal/latency"
	"github.com/weft/weft/server/internal/schedule"
	"github.com/weft/weft/shm"
)

const readSize = 64 << 10

// loop is one event loop with its connections and its link to each worker.
type loop struct {
	icm      *icm
	epoll    int
	counters *shm.CounterRow
	acceptor *acceptor // only the first loop has one
	index    int

	plan      *schedule.Plan
	limits    limits            // the loosest of any application
	appLimits map[string]limits // of the applications that have tighter ones

	watchers  []watcher // by descriptor
	deadlines []tick    // by descriptor; dense, so that a sweep reads little memory
	now       tick
	links     map[int]*link
	unwoken   []*link // links with frames that a sleeping worker has not heard of
	unflushed []*callConn
	gates     int
	exchanges uint64 // that it has begun
	picker    balance.Picker
	kernel    kernelwatch.Watcher

	recorder *latency.Recorder // nil unless requests are timed
	bulletin bulletin
	sharedClock

	bell  shm.Doorbell
	inbox struct {
		sync.Mutex
		mail
		rung bool
	}
	opened mail

	spareConns      spares[conn]
	spareExchanges  spares[exchange]
	spareDepartures spares[departure]

	parser   http1.Parser
	received []byte // what a socket read lands in
	composed []byte // where a request frame or a reply of our own is put together
	gathered gather
	logLines []byte
	labelIDs []byte
	date     http1.Date
	batch    batch
}

// mail is what other goroutines leave for a loop.
type mail struct {
	tasks    []func()
	accepted []accepted
	verdicts []verdict
	resumed  []int // descriptors that used up their turn
}

func newLoop(m *icm, counters *shm.CounterRow) (l *loop, err error) {
	l = &loop{icm: m, counters: counters, links: map[int]*link{}, received: make([]byte, readSize), now: 1, sharedClock: sharedClock{clock: shm.NewClock()}}
	l.index, l.plan, l.limits = len(m.loops), new(schedule.Plan), defaultLimits(m.settings)
	if l.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	if m.settings.IOUring {
		l.useRing()
	}
	if l.bell, err = shm.NewDoorbell(); err != nil {
		return nil, err
	}
	if err = l.watchInput(int(l.bell), watcherFunc(l.openMail)); err != nil {
		return nil, err
	}
	return l, l.startClock()
}

// deliver changes the inbox, from any goroutine, and wakes the loop.
func (l *loop) deliver(add func(*mail)) {
	l.inbox.Lock()
	add(&l.inbox.mail)
	rung := l.inbox.rung
	l.inbox.rung = true
	l.inbox.Unlock()
	if !rung {
		l.bell.Ring()
	}
}

func (l *loop) post(task func()) {
	l.deliver(func(m *mail) { m.tasks = append(m.tasks, task) })
}

// resumeLater gives the other descriptors a turn before this one continues.
func (l *loop) resumeLater(fd int) {
	l.deliver(func(m *mail) { m.resumed = append(m.resumed, fd) })
}

func (l *loop) openMail() {
	l.inbox.Lock()
	l.opened, l.inbox.mail, l.inbox.rung = l.inbox.mail, l.opened, false
	l.inbox.Unlock()

	m := &l.opened
	l.shares = 0 // a new connection may be younger than the stamp
	for _, a := range m.accepted {
		l.adopt(a)
	}
	for _, v := range m.verdicts {
		v.carryOut()
	}
	for _, fd := range m.resumed {
		if w := l.watchers[fd]; w != nil {
			w.ready(0)
		}
	}
	for _, task := range m.tasks {
		task()
	}
	clear(m.tasks)
	clear(m.verdicts)
	*m = mail{m.tasks[:0], m.accepted[:0], m.verdicts[:0], m.resumed[:0]}
}

func (l *loop) count(column int, change int64) { l.counters[column].Add(change) }

// each acts on a loop's connections of one kind.
func each[Conn watcher](l *loop, act func(Conn)) {
	for _, w := range l.watchers {
		if c, ok := w.(Conn); ok {
			act(c)
		}
	}
}

func (l *loop) endGrace() {
	each(l, func(c *conn) {
		if x := c.exchange; x != nil && x.isStream && !x.hijacking {
			c.reset()
		} else {
			c.closeIfIdle()
		}
	})
	each(l, (*callConn).sayGoodbyeIfIdle)
}

// spares keeps used values, so that steady traffic allocates nothing. Each loop
// has its own, because it may still look at a value that it has just put back.
type spares[T any] struct{ pool sync.Pool }

func (s *spares[T]) get() *T {
	if value, ok := s.pool.Get().(*T); ok {
		return value
	}
	return new(T)
}

func (s *spares[T]) put(value *T) { s.pool.Put(value) }
