package dispatch

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weft/weft/protocol"
)

// model has senders, workers and central services take steps and fail in an order that a seed picks.
type model struct {
	*sim
	random  *rand.Rand
	senders []*simSender
	daemons []string
	poison  bool // messages crash workers; otherwise workers are killed, twice at most
	kills   int

	handles, parks map[string][]string // by daemon; each sender's in order
}

func TestEveryMessageCommitsOnceThroughAnyFault(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seed := rapid.Uint64().Draw(t, "seed")
		m := &model{sim: newSim(t, Limits{}), random: rand.New(rand.NewPCG(seed, 0)), poison: seed%2 == 0,
			handles: map[string][]string{}, parks: map[string][]string{}}
		m.addWorker()
		m.addWorker()
		for range 4 {
			m.senders = append(m.senders, m.addSender())
			m.daemons = append(m.daemons, m.senders[0].start())
		}
		for range 2500 {
			m.step()
			m.checkLoads()
		}
		m.heal()
		m.check()
		m.boot(m.x.Now)
		m.check()
	})
}

func pick[T any](m *model, list []T) T { return list[m.random.IntN(len(list))] }

func (m *model) step() {
	if len(m.workers) == 0 {
		m.addWorker()
	}
	w := pick(m, m.workers)
	switch roll := m.random.IntN(1000); {
	case roll < 270:
		w.step()
	case roll < 600:
		w.report()
	case roll < 740:
		m.seal()
	case roll < 860:
		m.request(pick(m, m.senders))
	case roll < 920:
		m.pass(time.Duration(m.random.IntN(60)) * time.Millisecond)
	case roll < 980 && w.link == nil:
		w.connect()
	case roll >= 980:
		m.fault(w)
	}
}

func (m *model) fault(w *simWorker) {
	connected := w.link != nil && m.x.hostOf(w.lease) != nil && m.x.hostOf(w.lease).worker != nil
	switch m.random.IntN(12) {
	case 0: // before the batch is stored
		m.boot(m.x.Now)
	case 1: // after it, and before anybody is told
		m.disk.Store(m.x.Seal(nil))
		m.boot(m.x.Now)
	case 2:
		w.disconnect()
	case 3: // central services have not noticed
		w.link = nil
	case 4:
		if connected {
			w.end(false)
		}
	case 5:
		if m.kills++; !m.poison && m.kills <= 2 {
			w.end(true)
		}
	case 6:
		if w.link != nil && w.self.Leaving == 0 {
			w.leave(pick(m, []protocol.DaemonEventKind{protocol.DaemonEventBeforeRestart, protocol.DaemonEventServerShutdown}))
		}
	case 7, 8:
		w.returns = true
	default:
		if len(m.workers) < 4 {
			m.addWorker()
		}
	}
}

func (m *model) request(c *simSender) {
	if c.outcome == nil {
		c.resend()
		return
	}
	m.checkOutcome(c)
	id, to, name := pick(m, m.daemons), pick(m, m.daemons), fmt.Sprintf("s%d.%d", c.lease[0], c.request.Seq+1)
	do := pick(m, []string{"send", "send", "timer", "restart", "soft", "fail", "crash"})
	if m.random.IntN(3) > 0 || do == "crash" && !m.poison {
		do = ""
	}
	switch do {
	case "soft":
		c.begin(protocol.DaemonRequest{Op: protocol.DaemonOpRestart, Target: id})
		return
	case "fail", "crash":
		m.parks[id] = append(m.parks[id], name)
	case "send":
		m.handles[id] = append(m.handles[id], name)
		m.handles[to] = append(m.handles[to], "sent-"+name)
	case "timer":
		m.handles[id] = append(m.handles[id], name, "timer-"+name)
	default:
		m.handles[id] = append(m.handles[id], name)
	}
	c.begin(protocol.DaemonRequest{Op: protocol.DaemonOpSend, Target: id, Wait: m.random.IntN(30) == 0, Data: text("name="+name, "do="+do, "to="+to)})
}

func (m *model) checkOutcome(c *simSender) {
	asked := readable(c.request.Data)
	switch parks := asked.Get("do") == "fail" || asked.Get("do") == "crash"; {
	case c.request.Wait && parks:
		m.expect("the error of a parked request", c.outcome.Err.Reason, protocol.DaemonFailed)
	case c.outcome.Err != nil:
		m.t.Fatalf("%v", c.outcome.Err)
	case c.request.Wait:
		m.expect("the reply", readable(c.outcome.Data).Get("name"), asked.Get("name"))
	}
}

func (m *model) checkLoads() {
	for _, h := range m.x.hosts {
		sum := load{exclusive: h.exclusive}
		for _, d := range h.daemons {
			sum.busy, sum.events, sum.bytes = sum.busy+min(1, d.events), sum.events+d.events, sum.bytes+d.bytes
		}
		if sum != h.load || h.exclusive && h.events != 1 {
			m.t.Fatalf("a worker's load is %+v, and its daemons' flights make %+v", h.load, sum)
		}
	}
}

// heal ends the faults, and lets the system come to rest.
func (m *model) heal() {
	for range 1000 {
		if !slices.ContainsFunc(m.workers, func(w *simWorker) bool { return w.self.Leaving == 0 }) {
			m.addWorker()
		}
		for _, w := range m.workers {
			if w.link == nil {
				w.connect()
			}
		}
		resting := true
		for _, c := range m.senders {
			if c.outcome == nil {
				c.resend()
				resting = false
			}
		}
		m.run(time.Minute)
		if resting && !slices.ContainsFunc(m.x.byAge, func(d *daemon) bool { return m.x.state(d) != protocol.DaemonStateIdle }) {
			m.expect("the time at which more is due", m.x.Due(), 0)
			m.expect("the askers", len(m.x.askers), 0)
			return
		}
	}
	m.t.Fatalf("the daemons do not come to rest")
}

func (m *model) check() {
	sorted := func(names []string) []string { return slices.Sorted(slices.Values(names)) }
	for _, id := range m.daemons {
		m.expect("the parked messages", sorted(m.parked(id)), sorted(m.parks[id]))
		m.expect("the handled messages", sorted(m.handled(id)), sorted(m.handles[id]))
		for _, c := range m.senders {
			own := func(names []string) []string {
				return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, fmt.Sprintf("s%d.", c.lease[0])) })
			}
			m.expect("the order of a sender's messages", own(m.handled(id)), own(m.handles[id]))
		}
	}
}
