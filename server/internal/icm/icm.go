// Package icm is the process that owns the client connections. Its event loops
// parse HTTP, find each request a slot, and move bodies and replies between
// sockets and the workers' rings. It runs no application code.
//
// A request passes through the files in this order: accept.go, proxy.go,
// request.go, admit.go, exchange.go, upload.go, link.go and reply.go. A function call has
// callgate.go, callconn.go and call.go in place of proxy.go and request.go. stages.go
// times both. Everything that belongs to a loop is touched only by that loop's goroutine.
package icm

import (
	"errors"
	"io"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/schedule"
	"github.com/weft/weft/shm"
)

// icm is what the loops share.
type icm struct {
	settings  config.HTTP
	functions config.Functions
	channel   *control.Channel
	loops     []*loop
	accessLog *accessLog // nil if there is none

	system    atomic.Pointer[system]
	scheduler *schedule.Scheduler
	planning  planning
	events    chan QueueEvent

	callBytes            atomic.Int64 // of large inputs
	connections, streams atomic.Int64
	unready, refusing    atomic.Bool
	draining             atomic.Bool
}

// Run serves as the controller on channel directs, until it has drained or the
// controller is gone.
func Run(channel *control.Channel) error {
	start, err := channel.Receive()
	if err != nil {
		return err
	}
	m, err := newICM(channel, start)
	if err != nil {
		return err
	}
	// A spare processor would only spin in search of work whenever a loop wakes.
	runtime.GOMAXPROCS(len(m.loops))
	prepareThreads()

	ended := make(chan error, len(m.loops)+2)
	for _, l := range m.loops {
		go func() { ended <- l.run() }()
	}
	go func() { ended <- m.obey(ended) }()
	go m.returnIdleMemory()
	go m.tellEvents()
	return <-ended
}

func newICM(channel *control.Channel, start control.Message) (*icm, error) {
	settings, err := readSettings(start.Settings)
	if err != nil {
		return nil, err
	}
	m := &icm{channel: channel, settings: settings.HTTP, functions: settings.Functions}
	m.system.Store(new(system))
	m.newScheduler()
	table, err := shm.OpenCounters(start.Files[0])
	if err != nil {
		return nil, err
	}
	control.CloseFiles(start.Files[:1])
	if m.settings.AccessLog != "" {
		m.accessLog = newAccessLog(m.settings.AccessLog)
	}
	for i := range m.settings.Loops {
		l, err := newLoop(m, &table.Rows[i])
		if err != nil {
			return nil, err
		}
		m.loops = append(m.loops, l)
	}
	m.loops[0].acceptor, err = newAcceptor(m.loops[0], start.Files[1:], start.Workers)
	return m, err
}

func (m *icm) obey(ended chan<- error) error {
	for {
		message, err := m.channel.Receive()
		if errors.Is(err, io.EOF) {
			return errors.New("the controller is gone")
		} else if err != nil && !errors.Is(err, control.ErrFilesLost) { // that fails only one worker's link
			return err
		}
		if message.Kind != control.Ask {
			slog.Debug("told", "kind", message.Kind, "worker", message.Peer)
		}
		switch worker := message.Peer; message.Kind {
		case control.Attach:
			l := m.loops[message.Loop]
			l.post(func() { l.attach(worker, message.Name, message.Files) })
		case control.Timings:
			if err := m.openTimings(message); err != nil {
				return err
			}
		case control.Offer:
			offered := control.Message{Kind: control.Offered, Peer: worker}
			if err := m.offer(message); err != nil {
				offered.Reason = err.Error()
			}
			m.tellCallers()
			m.tell(offered)
		case control.Recount:
			m.replan(func(*planning) { m.scheduler.Recount(worker, message.Queues) })
		case control.Retire:
			m.retire(worker)
		case control.Detach:
			m.withdraw(worker)
			m.inEveryLoop(func(l *loop) { l.detach(worker) })
		case control.Ask:
			go func() { m.tell(m.answerer(message.Question).Reply(message)) }()
		case control.Accept:
			m.loops[0].post(m.loops[0].acceptor.start)
			m.tell(control.Message{Kind: control.Accepting})
		case control.Directory:
			next, err := newSystem(message.Settings)
			if err != nil {
				return err
			}
			m.system.Store(next)
			m.loops[0].post(func() { m.loops[0].acceptor.reserveFor(next.Workers) })
			m.direct(next.Directory)
			m.tellCallers()
			m.tell(control.Message{Kind: control.Directed, Version: message.Version})
		case control.Unready:
			m.unready.Store(true)
			m.tellCallers()
		case control.Refuse:
			m.refusing.Store(true)
			go m.reportEmptyQueue()
		case control.Drain:
			m.stopAccepting() // before the answer to any later message
			go func() {
				m.drain(message.Worker.StreamGrace, message.Worker.RequestGrace)
				ended <- nil
			}()
		default:
			control.CloseFiles(message.Files) // of a newer controller's message
		}
	}
}

// tell ignores errors: obey notices a controller that is gone.
func (m *icm) tell(message control.Message) { _ = m.channel.Send(message) }

func (m *icm) inEveryLoop(task func(*loop)) {
	var done sync.WaitGroup
	for _, l := range m.loops {
		done.Add(1)
		l.post(func() {
			defer done.Done()
			task(l)
		})
	}
	done.Wait()
}

// stopPoll is how often a stopping ICM looks at what is left. Being told would
// put a check into every request.
const stopPoll = 2 * time.Millisecond

func (m *icm) reportEmptyQueue() {
	// After this no loop is still admitting a request.
	m.inEveryLoop(func(l *loop) { l.refuseQueued(func(x *exchange) bool { return x.place.Queue.Blocked() }) })
	for m.total(counters.Queued) > 0 {
		time.Sleep(stopPoll)
	}
	m.inEveryLoop(func(*loop) {}) // every granted request has reached its link
	m.tell(control.Message{Kind: control.Emptied})
}

func (m *icm) stopAccepting() {
	m.draining.Store(true)
	m.inEveryLoop(func(l *loop) {
		if l.acceptor != nil {
			l.acceptor.stop()
		}
	})
	m.tellCallers()
}

// drainPause lets an ICM that waits long for its last connections sleep most of that time.
func drainPause(waited, grace time.Duration) time.Duration {
	return max(5*stopPoll, min(waited/8, grace-waited, TickPeriod))
}

// drain returns when the last connection is closed. An
// idle one gets idleGrace to bring a last request, whose reply announces the
// close: closing it unannounced could lose a request that is on its way.
// Streams get as long. What still waits for a slot after queueGrace is told
// that it did not run, before the controller's patience ends. A second drain,
// with shorter graces, may overtake the first.
func (m *icm) drain(idleGrace, queueGrace time.Duration) {
	if m.refusing.Load() {
		idleGrace, queueGrace = 0, 0 // the instance is stopping, so a last request would be refused anyway
	}
	for began := time.Now(); m.connections.Load() > 0; time.Sleep(drainPause(time.Since(began), idleGrace)) {
		if time.Since(began) >= queueGrace {
			m.inEveryLoop(func(l *loop) { l.refuseQueued(func(*exchange) bool { return true }) })
		}
		if time.Since(began) >= idleGrace {
			m.inEveryLoop((*loop).endGrace)
		}
	}
	if m.accessLog != nil {
		m.inEveryLoop((*loop).flushLog)
		m.accessLog.wait()
	}
}
