package dispatch

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/internal/daemon/ledger"
	"github.com/weft/weft/server/internal/daemon/ledger/ledgertest"
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// sim is central services, their disk, and the workers and senders around them. Nothing happens in it unasked.
type sim struct {
	t      failer
	limits Limits
	x      *Dispatcher
	disk   ledgertest.Disk
	held   []func() // output that waits for its batch

	lastID, lastToken uint64
	lastLease         byte
	lives             map[protocol.LeaseID]bool
	workers           []*simWorker
	runs              map[string]int // how often each message has been begun
}

func newSim(t failer, limits Limits) *sim {
	s := &sim{t: t, limits: limits, lives: map[protocol.LeaseID]bool{}, runs: map[string]int{}}
	s.boot(1e15)
	return s
}

func (s *sim) boot(now protocol.DaemonTime) {
	l, err := s.disk.Recover()
	if err != nil {
		s.t.Fatalf("%v", err)
	}
	l.LeastLog, s.held = 1, nil
	s.x = New(l, s, s.limits, now)
	for _, w := range s.workers {
		w.link = nil
	}
}

func (s *sim) newLease() protocol.LeaseID {
	s.lastLease++
	s.lives[protocol.LeaseID{s.lastLease}] = true
	return protocol.LeaseID{s.lastLease}
}

// Lock also checks that no other worker may still be running the daemon.
func (s *sim) Lock(lease protocol.LeaseID, id string) (uint64, error) {
	for _, w := range s.workers {
		if w.lease != lease && w.objects[id] != nil {
			s.t.Fatalf("the daemon %s goes to worker %d while worker %d has it", id, lease[0], w.lease[0])
		}
	}
	s.lastToken++
	return s.lastToken, nil
}

func (s *sim) Lives(lease protocol.LeaseID) bool { return s.lives[lease] }
func (s *sim) NewID() string                     { s.lastID++; return fmt.Sprint("id", s.lastID) }
func (*sim) Unlock(protocol.LeaseID, string)     {}
func (*sim) Subscribed(string, int)              {}
func (*sim) Audit(_, _, _, _ string)             {}
func (*sim) Warn(string, ...any)                 {}

func (s *sim) pass(d time.Duration) { s.x.Now = s.x.Now.Add(d) }

func (s *sim) seal() {
	s.disk.Store(s.x.Seal(nil))
	for _, release := range s.held {
		release()
	}
	s.held = nil
}

// run lets all happen that can, for a time.
func (s *sim) run(d time.Duration) {
	for end := s.x.Now.Add(d); ; {
		s.seal()
		moved := false
		for _, w := range slices.Clone(s.workers) {
			for w.step() || w.report() {
				moved = true
			}
		}
		if due := s.x.Due(); !moved && (due == 0 || due > end) {
			s.x.Now = end
			return
		} else if !moved {
			s.x.Now = max(s.x.Now, due)
		}
	}
}

// simWorker does what package daemonhost does, one step at a time.
type simWorker struct {
	*sim
	lease   protocol.LeaseID
	self    protocol.DaemonHost
	link    *simLink
	objects map[string]*object
	returns bool // the next message that was sent ahead
}

type simLink struct {
	*sim
	events  []protocol.DaemonEvent
	reports []func(*Dispatcher) error
}

func (l *simLink) Event(e *protocol.DaemonEvent) {
	event := *e
	l.held = append(l.held, func() { l.events = append(l.events, event) })
}

// object saves the names of the messages and timers that it has handled.
type object struct {
	token, version uint64
	names          []byte
	begun, ignores bool
}

func (s *sim) addWorker(autostarts ...protocol.DaemonAutostart) *simWorker {
	w := &simWorker{sim: s, lease: s.newLease(), objects: map[string]*object{},
		self: protocol.DaemonHost{App: "shop", Instance: "a", Started: s.x.Now, Classes: []string{"list"}, Autostarts: autostarts}}
	s.workers = append(s.workers, w)
	w.connect()
	return w
}

func (w *simWorker) connect() {
	w.link = &simLink{sim: w.sim}
	w.describe()
}

func (w *simWorker) describe() {
	link, self := w.link, w.self
	link.reports = append(link.reports, func(x *Dispatcher) error { return x.Describe(w.lease, link, protocol.Identity{}, self) })
}

func (w *simWorker) disconnect() {
	if w.link != nil {
		w.x.Disconnect(w.lease, w.link)
		w.link = nil
	}
}

func (w *simWorker) end(exited bool) {
	w.link, w.workers = nil, without(w.workers, w)
	delete(w.lives, w.lease)
	w.x.EndLease(w.lease, exited)
}

func (w *simWorker) leave(farewell protocol.DaemonEventKind) {
	w.self.Leaving = farewell
	w.describe()
	for _, id := range slices.Sorted(maps.Keys(w.objects)) {
		w.bidFarewell(id)
	}
}

func (w *simWorker) bidFarewell(id string) {
	if o := w.objects[id]; o.begun {
		w.tell(protocol.DaemonResult{ID: id, Token: o.token, Verdict: protocol.DaemonDone, Kind: w.self.Leaving})
	}
	w.close(id)
}

func (w *simWorker) close(id string) {
	w.tell(protocol.DaemonResult{ID: id, Token: w.objects[id].token, Verdict: protocol.DaemonClosed})
	delete(w.objects, id)
}

func (w *simWorker) tell(r protocol.DaemonResult) {
	link := w.link
	link.reports = append(link.reports, func(x *Dispatcher) error { return x.Result(link, &r) })
}

// report has one frame reach central services.
func (w *simWorker) report() bool {
	if w.link == nil || len(w.link.reports) == 0 {
		return false
	}
	if err := w.link.reports[0](w.x); err != nil {
		w.t.Fatalf("%v", err)
	}
	w.link.reports = w.link.reports[1:]
	return true
}

// step handles one event.
func (w *simWorker) step() bool {
	if w.link == nil || len(w.link.events) == 0 {
		return false
	}
	e := w.link.events[0]
	w.link.events = w.link.events[1:]
	r, o := protocol.DaemonResult{ID: e.ID, Token: e.Token, Kind: e.Kind, Number: e.Number}, w.objects[e.ID]
	resumes := e.Open != nil && e.Open.Resume && o != nil && o.begun && o.version == e.Open.Version
	if resumes {
		o.token, o.ignores, r.Verdict = e.Token, false, protocol.DaemonResumed
		w.tell(r)
	} else if e.Open != nil {
		o = &object{token: e.Token, version: e.Open.Version, names: readable(e.Open.Saved).Body}
		w.objects[e.ID] = o
	}
	switch {
	case o == nil || o.token != e.Token:
	case w.self.Leaving != 0:
		w.bidFarewell(e.ID)
	case e.Kind == protocol.DaemonEventClose:
		w.close(e.ID)
	case resumes, o.ignores && !e.First:
	case w.returns && !e.First:
		w.returns, o.ignores, r.Verdict = false, true, protocol.DaemonReturned
		w.tell(r)
	default:
		o.ignores = false
		w.handle(o, &e, r)
	}
	return true
}

func (w *simWorker) handle(o *object, e *protocol.DaemonEvent, r protocol.DaemonResult) {
	m := readable(e.Data)
	name, do := m.Get("name"), m.Get("do")
	if e.Kind == protocol.DaemonEventError && bytes.Contains(o.names, []byte("touchy")) {
		do = "fail"
	} else if e.Kind == protocol.DaemonEventError && bytes.Contains(o.names, []byte("deadly")) {
		do = "crash"
	}
	w.runs[name]++
	switch do {
	case "block":
		return
	case "crash":
		w.end(true)
		return
	case "fail":
		r.Verdict, r.Failure = protocol.DaemonFaulted, &protocol.DaemonFailure{Code: protocol.DaemonFailureReturned}
		w.tell(r)
		w.close(e.ID)
		return
	case "send":
		r.Sends = []protocol.DaemonSend{{To: m.Get("to"), Data: text("name=sent-" + name)}}
	case "timer":
		r.Timers = []protocol.DaemonTimerChange{{Name: name, Due: 1000, Relative: true, Data: text("name=timer-"+name, "do="+m.Get("then"))}}
	case "cancel":
		r.Timers = []protocol.DaemonTimerChange{{Name: m.Get("to")}}
	case "subscribe":
		r.Topics = []protocol.DaemonTopicChange{{Name: "news", Subscribed: true}}
	case "restart":
		r.Restart = true
	}
	if name != "" {
		o.names = slices.Concat(o.names, []byte(name+" "))
		r.Saved, r.Reply = testenv.Must(pcp.Message{Body: o.names}.Marshal()), text("name="+name)
	}
	r.Verdict, o.version, o.begun = protocol.DaemonDone, o.version+1, e.Kind != protocol.DaemonEventAccept
	if w.tell(r); r.EndsRun() {
		w.close(e.ID)
	}
}

// text makes PCP of "NAME=VALUE".
func text(fields ...string) []byte {
	var m pcp.Message
	for _, field := range fields {
		name, value, _ := strings.Cut(field, "=")
		m.Set(name, value)
	}
	return testenv.Must(m.Marshal())
}

// simSender has one request in flight at a time.
type simSender struct {
	*sim
	lease   protocol.LeaseID
	request protocol.DaemonRequest
	outcome *protocol.DaemonOutcome // nil until it has come
}

func (s *sim) addSender() *simSender {
	return &simSender{sim: s, lease: s.newLease(), outcome: new(protocol.DaemonOutcome)}
}

func (c *simSender) Reply(reply protocol.DaemonReply) {
	c.held = append(c.held, func() {
		if reply.Seq == c.request.Seq {
			c.outcome = &reply.DaemonOutcome
		}
	})
}

func (c *simSender) begin(request protocol.DaemonRequest) {
	request.Seq = c.request.Seq + 1
	c.request, c.outcome = request, nil
	c.resend()
}

func (c *simSender) resend() {
	r := Request{DaemonRequest: c.request, Caller: &Caller{Token: "admin", Scopes: protocol.TokenScopes{protocol.MayAdminister}},
		Asker: Asker{To: c, Seq: c.request.Seq}, Ticket: ledger.Ticket{Sender: ledger.SenderID(c.lease), Seq: c.request.Seq}, Memory: ByLease}
	r.Inspect()
	c.x.Request(&r)
}

// start returns the ID of a daemon that runs.
func (c *simSender) start() string {
	c.run(time.Second)
	c.begin(protocol.DaemonRequest{Op: protocol.DaemonOpStart, Target: "list", Data: text()})
	if c.run(time.Second); c.outcome == nil || c.outcome.Err != nil {
		c.t.Fatalf("the start gave %+v", c.outcome)
	}
	return c.outcome.ID
}

func (c *simSender) send(id string, fields ...string) {
	c.begin(protocol.DaemonRequest{Op: protocol.DaemonOpSend, Target: id, Data: text(fields...)})
}

// handled returns the names that a daemon has committed.
func (s *sim) handled(id string) []string {
	return strings.Fields(string(readable(s.x.daemons[id].Saved).Body))
}

func (s *sim) parked(id string) (names []string) {
	for _, m := range s.x.daemons[id].Parked.Mails() {
		names = append(names, readable(m.Data).Get("name"))
	}
	return names
}

func (s *sim) expect(what string, got, want any) {
	s.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
