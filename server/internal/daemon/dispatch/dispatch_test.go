package dispatch

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/protocol"
)

// one returns a system with a worker and a daemon.
func one(t *testing.T, limits Limits) (*sim, *simWorker, *simSender, string) {
	s := newSim(t, limits)
	w, c := s.addWorker(), s.addSender()
	return s, w, c, c.start()
}

func TestAResultWithAnOldTokenCommitsNothing(t *testing.T) {
	s, w, c, id := one(t, Limits{})
	old := s.x.daemons[id].token
	c.send(id, "name=a", "do=restart")
	s.run(time.Second)
	c.send(id, "name=b")
	s.seal()
	stale := protocol.DaemonResult{ID: id, Token: old, Verdict: protocol.DaemonDone, Kind: protocol.DaemonEventMessage, Number: 2}
	s.expect("the error", s.x.Result(w.link, &stale), nil)
	s.expect("what is pending", s.x.daemons[id].Mailbox.Len(), 1)

	stale.Token, stale.Number = s.x.daemons[id].token, 7
	s.expect("a result out of turn is refused", s.x.Result(w.link, &stale) != nil, true)
}

func TestAFailedErrorEventDelaysTheNext(t *testing.T) {
	s, _, c, id := one(t, Limits{})
	c.send(id, "name=touchy")
	c.send(id, "do=fail")
	s.run(time.Second)
	s.boot(s.x.Now)
	s.workers[0].connect()
	s.run(28 * time.Second)
	d := s.x.daemons[id]
	s.expect("the state and errors", fmt.Sprint(s.x.state(d), " ", d.Errors), "died 2")
	s.run(2 * time.Second)
	s.expect("the errors", d.Errors, 3)
}

func TestOnlyTheCauseOfCrashesIsParked(t *testing.T) {
	s, _, c, culprit := one(t, Limits{})
	bystander := c.start()
	for i := range 5 {
		c.send(bystander, fmt.Sprint("name=b", i))
		c.send(culprit, fmt.Sprint("name=c", i), "do="+map[int]string{0: "crash"}[i])
	}
	for range MaxAttempts {
		s.run(time.Second)
		s.expect("the workers left", len(s.workers), 0)
		s.addWorker()
	}
	s.run(time.Second)
	s.expect("the runs of the cause", s.runs["c0"], MaxAttempts)
	s.expect("the parked", append(s.parked(culprit), s.parked(bystander)...), "[c0]")
	s.expect("the handled", append(s.handled(culprit), s.handled(bystander)...), "[c1 c2 c3 c4 b0 b1 b2 b3 b4]")
}

func TestASilentWorkerCostsNoAttempt(t *testing.T) {
	s, _, c, id := one(t, Limits{})
	c.send(id, "name=a")
	for range 2 * MaxAttempts {
		s.pass(time.Second)
		s.seal()
		s.workers[0].end(false)
		s.addWorker().report()
	}
	s.run(time.Second)
	s.expect("the handled", s.handled(id), "[a]")
}

func TestADueTimerCanStillBeCancelled(t *testing.T) {
	s, w, c, id := one(t, Limits{})
	c.send(id, "name=a", "do=timer")
	c.send(id, "name=b", "do=cancel", "to=a")
	s.seal()
	w.step()
	w.report()
	s.pass(time.Second)
	s.run(time.Second)
	s.expect("the handled", s.handled(id), "[a b]")
}

func TestTimersAndMessagesTakeTurns(t *testing.T) {
	s, w, c, id := one(t, Limits{})
	c.send(id, "name=a", "do=timer")
	c.send(id, "name=b", "do=timer")
	s.seal()
	for w.step() || w.report() {
		s.pass(time.Second)
	}
	c.send(id, "name=c")
	s.run(time.Second)
	s.expect("the handled", s.handled(id), "[a b timer-a c timer-b]")
}

func TestDaemonsMoveToTheNewerWorkers(t *testing.T) {
	s, first, c, id := one(t, Limits{})
	for range 3 {
		c.start()
	}
	peer := s.addWorker()
	peer.link.reports, peer.self.Started = nil, s.x.hostOf(first.lease).Started
	peer.describe()
	s.pass(time.Second)
	left, right := s.addWorker(), s.addWorker()
	first.leave(protocol.DaemonEventBeforeRestart)
	s.run(time.Second)
	s.expect("the daemons of each", []int{len(first.objects), len(peer.objects), len(left.objects), len(right.objects)}, "[0 0 2 2]")
	s.expect("the errors", s.x.daemons[id].Errors, 0)
}

func TestAStartDuringAShutdownSaysWhich(t *testing.T) {
	for farewell, want := range map[protocol.DaemonEventKind]protocol.DaemonReason{
		protocol.DaemonEventServerShutdown: protocol.DaemonServerShutdown,
		protocol.DaemonEventSystemShutdown: protocol.DaemonSystemShutdown,
		protocol.DaemonEventBeforeRestart:  protocol.DaemonUnavailable,
	} {
		s, w, c, _ := one(t, Limits{})
		for range 2 { // the first crosses the news
			c.begin(protocol.DaemonRequest{Op: protocol.DaemonOpStart, Target: "list", Data: text()})
			s.seal()
			w.leave(farewell)
			s.run(time.Second)
			s.expect("the reason", c.outcome.Err.Reason, want)
		}
		s.expect("the daemons", s.x.Daemons(), 1)
	}
}

func TestAnAutostartRunsOnlyWhereItIsAskedFor(t *testing.T) {
	s := newSim(t, Limits{})
	only := protocol.DaemonAutostart{Class: "list", Name: "only", Params: text("v=1")}
	first := s.addWorker(only)
	s.addWorker()
	s.run(time.Second)
	d := s.x.byAge[0]
	first.leave(protocol.DaemonEventBeforeRestart)
	s.run(3 * time.Second)
	s.expect("the state", s.x.state(d), protocol.DaemonStateWaiting)
	s.expect("it says why", strings.Contains(s.x.info(d).LastError.Reason, "no longer configured"), true)

	only.Params = text("v=2")
	next := s.addWorker(only)
	s.run(time.Second)
	s.expect("the daemons", []int{s.x.Daemons(), len(next.objects)}, "[1 1]")
	s.expect("the parameter", readable(d.Params).Get("v"), 2)

	next.end(true)
	s.addSender().begin(protocol.DaemonRequest{Op: protocol.DaemonOpStop, Target: "list/only"})
	s.run(time.Second)
	s.expect("the daemons after a stop", s.x.Daemons(), 0)
}

func TestFullMemoryRefusesSendersAndIsWorkedOff(t *testing.T) {
	s, _, c, id := one(t, Limits{Bytes: 10_000})
	taken := -1
	for c.outcome.Err == nil {
		taken++
		c.send(id, "name=a")
		s.seal()
	}
	s.expect("the refusal names the limit", strings.Contains(c.outcome.Err.Message, "central.max_daemon_memory"), true)
	s.run(time.Second)
	s.expect("the handled", len(s.handled(id)), taken)
}

func TestDaemonsThatFillEachOtherDoNotWaitForEver(t *testing.T) {
	s, _, c, a := one(t, Limits{Mailbox: 100})
	b := c.start()
	for range 70 {
		c.send(a, "name=a", "do=send", "to="+b)
		c.send(b, "name=b", "do=send", "to="+a)
	}
	s.run(time.Second)
	s.expect("the handled", []int{len(s.handled(a)), len(s.handled(b))}, "[140 140]")
}

func TestAPublicationSpansBatches(t *testing.T) {
	s, _, c, _ := one(t, Limits{Mailbox: 1})
	for range 4 {
		c.send(c.start(), "do=subscribe")
	}
	s.run(time.Second)
	for range 2 {
		p, batches := &Publication{Topic: "news", Data: text("name=n", "pad="+strings.Repeat("x", 1<<20))}, 1
		for ; !s.x.Publish(p); batches++ {
			s.seal()
		}
		s.expect("it takes a batch or two", batches <= 2, true)
		s.seal()
	}
	s.run(time.Second)
	for _, d := range s.x.byAge[1:] {
		s.expect("the handled and missed", fmt.Sprint(s.handled(d.ID), d.Missed), "[n] 1")
	}
}

func TestNumbersAreNotUsedAgainAfterARestore(t *testing.T) {
	s, _, c, id := one(t, Limits{})
	backup, err := s.disk.Recover()
	s.expect("the error", err, nil)
	c.send(id, "name=a")
	s.run(time.Second)
	forgotten := c.outcome.Number

	s.x = New(backup, s, s.limits, s.x.Now)
	c.send(id, "name=b")
	s.expect("the number has risen", s.x.daemons[id].Mailbox.Mails()[0].Number > forgotten, true)
}

func TestSendersAreForgotten(t *testing.T) {
	s, _, c, id := one(t, Limits{})
	keyed := Request{DaemonRequest: protocol.DaemonRequest{Op: protocol.DaemonOpSend, Target: id, Data: text()},
		Caller: &Caller{Scopes: protocol.TokenScopes{protocol.MayCall}}, Asker: Asker{To: c}, Memory: ByKey}
	keyed.Ticket.Seq = 1
	s.x.Request(&keyed)
	s.x.EndLease(c.lease, false)
	s.run(KeyLife - time.Second)
	s.expect("the senders", len(s.x.ledger.Senders()), 1)
	s.run(2 * time.Minute)
	s.expect("the senders", len(s.x.ledger.Senders()), 0)
}
