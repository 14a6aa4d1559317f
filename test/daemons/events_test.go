package daemons

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
)

// TestOnOneWorker shares a system among the tests that end no process.
func TestOnOneWorker(t *testing.T) {
	t.Parallel()
	r := up(t, systemtest.Options{Config: "[central]\nmax_mailbox = 20\n"})
	for name, test := range map[string]func(*testing.T, *rig){
		"life": testLife, "accept": testAccept, "names": testNames, "failures": testFailures, "parking": testParking,
		"failed error event": testFailedErrorEvent, "limit": testEventLimit, "timers": testTimers, "topics": testTopics,
		"sends": testSendsCommitTogether, "full mailbox": testFullMailbox, "slow receiver": testSlowReceiver, "locks": testLocks,
		"bad input": testBadInput, "permissions": testPermissions, "keys": testKeys, "listing": testListing,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, r.in(t))
		})
	}
}

func testLife(t *testing.T, r *rig) {
	d := r.start("probe")
	equal(t, "the events of the first object", d.ask("say=a").Get("handled"), "3")
	d.send("say=b", "do=restart")
	must(t, d.RestartAndWait(r.context()))
	equal(t, "the events of the third object", d.ask("say=c").Get("handled"), "2")
	details := d.awaitLog("accept start a b restart before-restart restart c")
	equal(t, "the count of events", details.Events, 8)
	equal(t, "the state", details.State, protocol.DaemonStateIdle)

	path, open := gate(t)
	d.send("until=" + path)
	d.send("say=last")
	d.awaitState(protocol.DaemonStateProcessing)
	must(t, d.Stop(r.context()))
	equal(t, "the state", d.show().State, protocol.DaemonStateStopping)
	refused(t, second(d.Send(r.context(), message())), client.ErrDaemonStopping)
	open()
	r.AwaitOutput(fmt.Sprintf(`(?s)probe %s last\n.*probe %[1]s stop\n`, d.ID()))
	testenv.Eventually(t, "the daemon to be gone", func() bool { return second(d.Show(r.context())) != nil })

	quitter := r.start("probe")
	quitter.ask("do=stop")
	r.AwaitOutput(`probe ` + quitter.ID() + ` stop\n`)
}

func testAccept(t *testing.T, r *rig) {
	r.start("probe")
	_, err := r.daemons.Start(client.WithUser(r.context(), "100", "mallory"), "probe", client.DaemonOptions{Name: "unwelcome"})
	refused(t, err, client.ErrDaemonRejected, "not for mallory of 100 through admin")
	refused(t, err, client.ErrDidNotRun)

	handle, err := r.daemons.Start(client.WithUser(r.context(), "100", "alice"), "probe", client.DaemonOptions{Name: "unwelcome"})
	must(t, err)
	body := []byte{0, 0xff, '\n'}
	reply, err := handle.Ask(client.WithUser(r.context(), "200", "bob"), pcp.Message{Body: body, Binary: true})
	must(t, err)
	equal(t, "the caller", reply.Get("caller"), "admin/200/bob")
	equal(t, "who started it", reply.Get("started-by"), "alice")
	equal(t, "the name", reply.Get("name"), "unwelcome")
	equal(t, "the body is the same", bytes.Equal(reply.Body, body), true)
}

func testNames(t *testing.T, r *rig) {
	r.start("counter")
	first, err := r.daemons.Start(r.context(), "counter", client.DaemonOptions{Name: "eu/west"})
	must(t, err)
	twin, err := r.daemons.Start(r.context(), "subject:counter", client.DaemonOptions{Name: "eu/west"})
	refused(t, err, client.ErrDaemonExists, first.ID())
	equal(t, "the twin", twin.ID(), first.ID())

	response, err := http.Get(r.URL + "/add?to=counter/eu/west")
	must(t, err)
	response.Body.Close()
	equal(t, "the status", response.StatusCode, http.StatusOK)
	d := r.attach("subject:counter/eu/west")
	d.ask("add=2")
	equal(t, "the total", d.show().Saved.Get("total"), "3")
}

func testFailures(t *testing.T, r *rig) {
	for how, code := range map[string]protocol.DaemonFailureCode{"fail": 101, "panic": 103, "goexit": 103} {
		d := r.start("probe")
		d.send("say=lost", "timer=lost 0s", "do="+how)
		equal(t, "the events of the last object", d.ask("say=next").Get("handled"), "2")
		details := d.awaitLog("accept start" + strings.Repeat(fmt.Sprint(" error:", code), 3) + " next")
		equal(t, "the errors", details.Errors, 3)
		equal(t, "the event", details.LastError.Event, "message")
		if code == 103 {
			contains(t, details.LastError.Stack, "main.misbehave")
		}
	}
	d := r.start("probe", "fail=start")
	d.send("say=waits")
	equal(t, "what waits", d.awaitState(protocol.DaemonStateDied).Pending, 1)
	must(t, d.Discard(r.context()))
	refused(t, second(d.Show(r.context())), client.ErrDaemonUnknown)
}

func testParking(t *testing.T, r *rig) {
	d := r.start("probe")
	path, mend := gate(t)
	first := d.send("say=first", "unless="+path, "do=fail")
	_, err := d.Ask(r.context(), message("do=fail"))
	refused(t, err, client.ErrDaemonFailed, "parked: told to fail")
	d.ask("timer=bad 0s", "then=fail")
	d.await("to park the timer", func(details client.DaemonDetails) bool { return details.Parked == 3 })

	page, err := d.ListParked(r.context(), 0, 2)
	must(t, err)
	equal(t, "the first parked", page.Messages[0].ID, first)
	equal(t, "its field", page.Messages[0].Message.Get("say"), "first")
	equal(t, "its error", page.Messages[0].Failure.Reason, "told to fail")
	page, err = d.ListParked(r.context(), page.Next, 2)
	must(t, err)
	equal(t, "the parked timer", page.Messages[0].Timer, "bad")

	mend()
	equal(t, "the retried", testenv.Must(d.Retry(r.context(), first)), 1)
	refused(t, second(d.Retry(r.context(), first)), client.ErrDaemonUnknown, first)
	equal(t, "the dropped", testenv.Must(d.Drop(r.context(), "")), 2)
	details := d.awaitLog("accept start" + strings.Repeat(" error:101", 9) + " first")
	equal(t, "the parked", details.Parked, 0)
	r.AwaitOutput(`(?s)(runs ` + first + `\n.*){4}`)
	r.AwaitListing("audit", "daemon retry", first)
}

func testFailedErrorEvent(t *testing.T, r *rig) {
	d := r.start("probe", "fail=error")
	d.send("do=fail")
	details := d.awaitState(protocol.DaemonStateDied)
	equal(t, "the errors", details.Errors, 2)
	equal(t, "the event", details.LastError.Event, "error")
	equal(t, "what waits", details.Pending, 1)
}

func testEventLimit(t *testing.T, r *rig) {
	d := r.start("hasty")
	path, _ := gate(t)
	d.send("unless="+path, "create="+path, "do=block")
	failure := d.await("to fail", func(details client.DaemonDetails) bool {
		return details.Errors > 0 && details.LastError.Event == "message"
	}).LastError
	equal(t, "the code", failure.Code, protocol.DaemonFailureCancelled)
	contains(t, failure.Reason, "did not return within 1s")
	contains(t, failure.Stack, "main.misbehave")
	d.ask()
}

func testTimers(t *testing.T, r *rig) {
	d := r.start("probe")
	d.ask("timer=far 1h")
	d.ask("timer=moved 1h")
	d.ask("timer=moved 1ms")
	equal(t, "the timers", len(d.awaitLog("accept start timer:moved").Timers), 1)

	d.ask("timer=cancelled 0s", "cancel=cancelled")
	d.ask("cancel=far")
	d.ask("timer=last 0s")
	equal(t, "the timers", len(d.awaitLog("accept start timer:moved timer:last").Timers), 0)
}

func testTopics(t *testing.T, r *rig) {
	d := r.start("probe")
	d.ask("subscribe=news")
	publish := func(data []byte) int { return testenv.Must(r.admin.Send(r.context(), client.ToTopic("news"), data)) }
	equal(t, "the receivers", publish(testenv.Must(message("say=fields").Marshal())), 1)
	publish([]byte("plain"))
	d.awaitLog("accept start news:fields news:plain")
	d.ask("unsubscribe=news")
	equal(t, "the receivers", publish(nil), 0)
}

func testSendsCommitTogether(t *testing.T, r *rig) {
	d, receiver := r.start("probe"), r.start("counter")
	d.send("send="+receiver.ID(), "do=fail")
	d.ask("send=" + receiver.ID())
	receiver.ask("add=0")
	equal(t, "the total", receiver.show().Saved.Get("total"), "1")

	_, err := d.Ask(r.context(), message("say=lost", "send=nobody"))
	refused(t, err, client.ErrDaemonFailed, `cannot send: no daemon has the ID "nobody"`)
	d.awaitLog("accept start error:101 error:101 error:101 error:100 error:100 error:100")
}

func testFullMailbox(t *testing.T, r *rig) {
	d := r.start("probe")
	path, open := gate(t)
	for range 20 {
		d.send("until=" + path)
	}
	_, err := d.Send(r.context(), message())
	refused(t, err, client.ErrMailboxFull, "20 pending", "central.max_mailbox")
	refused(t, err, client.ErrDidNotRun)
	open()
	d.awaitState(protocol.DaemonStateIdle)
	d.ask()
}

// A daemon that sends faster than its receiver handles is slowed down, and nothing is parked.
func testSlowReceiver(t *testing.T, r *rig) {
	d, receiver := r.start("counter"), r.start("probe")
	path, open := gate(t)
	receiver.send("until=" + path)
	for range 10 {
		d.ask("add=1", "to="+receiver.ID())
	}
	for range 15 {
		d.send("add=1", "to="+receiver.ID())
	}
	d.awaitState(protocol.DaemonStateWaiting)
	open()
	d.ask("add=0")
	equal(t, "the total", d.show().Saved.Get("total"), "25")
	equal(t, "the receiver's events", receiver.awaitState(protocol.DaemonStateIdle).Events, 2+1+25)
}

func testLocks(t *testing.T, r *rig) {
	d := r.start("probe")
	d.ask("lock=of-an-event")
	l, err := r.admin.Lock(r.context(), client.Exclusive("of-an-event"))
	must(t, err)
	must(t, l.Unlock(r.context()))

	details := d.show()
	page, err := r.admin.List(r.context(), client.Filter{Key: client.Shared("weft.daemon", d.ID()).Key})
	must(t, err)
	equal(t, "the daemon's locks", len(page.Rows), 1)
	equal(t, "the holder", int(page.Rows[0].PID), details.PID)
	equal(t, "the token", page.Rows[0].Token, runs(details)[0].token)
}

func testBadInput(t *testing.T, r *rig) {
	d, ctx := r.start("probe"), r.context()
	refused(t, second(r.daemons.Start(ctx, "countr", client.DaemonOptions{})), client.ErrDaemonUnknown, "countr", "counter")
	refused(t, second(r.daemons.Start(ctx, "probe", client.DaemonOptions{Name: "a b"})), client.ErrDaemonBadInput, "space")
	refused(t, second(r.daemons.Attach(ctx, "nobody")), client.ErrDaemonUnknown, "nobody")
	refused(t, second(r.daemons.Daemon("probe/nobody").Send(ctx, message())), client.ErrDaemonUnknown, "nobody")
	refused(t, second(d.Send(ctx, message("pcp-action=x"))), client.ErrDaemonBadInput, "pcp-")
	refused(t, second(d.Send(ctx, pcp.Message{Body: make([]byte, 1<<20)})), client.ErrDaemonTooLarge, "1048576")
	refused(t, second(r.daemons.Start(ctx, "probe", client.DaemonOptions{Params: pcp.Message{Body: make([]byte, 1<<16)}})), client.ErrDaemonTooLarge)
	raw := r.daemons.Do(ctx, protocol.DaemonRequest{Op: protocol.DaemonOpSend, Target: d.ID(), Data: []byte("no colon\n\n")})
	refused(t, raw.Err, client.ErrDaemonBadInput, "PCP")

	const large = 1<<20 - 1000
	d.ask("save=" + strconv.Itoa(large))
	_, err := d.Ask(ctx, message("save=1048577"))
	refused(t, err, client.ErrDaemonFailed, "the saved state has", "the limit is 1048576")
	equal(t, "the state's size", len(d.show().Saved.Body), large)
}

func testPermissions(t *testing.T, r *rig) {
	ctx := r.context()
	r.start("probe")
	theirs, err := r.daemons.Start(client.WithUser(ctx, "100", "alice"), "hasty", client.DaemonOptions{Name: "theirs"})
	must(t, err)
	userSeenBy := func(m *client.Daemons) string {
		for row, err := range m.All(ctx, client.DaemonFilter{Class: "hasty"}) {
			if must(t, err); row.ID == theirs.ID() {
				return row.User
			}
		}
		return "no row"
	}

	caller := r.dial(r.Token("client")).Daemons()
	must(t, second(caller.Daemon(theirs.ID()).Ask(ctx, message())))
	refused(t, caller.Daemon(theirs.ID()).Stop(ctx), client.ErrDaemonForbidden, "deploy:subject")
	refused(t, second(caller.Daemon(theirs.ID()).Show(ctx)), client.ErrDaemonForbidden)
	equal(t, "the user that a caller sees", userSeenBy(caller), "")
	own, err := caller.Start(ctx, "probe", client.DaemonOptions{})
	must(t, err)
	must(t, own.StopAndWait(ctx))

	reader := r.dial(r.newToken("reader", "read")).Daemons()
	equal(t, "the user that a reader sees", userSeenBy(reader), "alice")
	refused(t, second(reader.Daemon(theirs.ID()).Send(ctx, message())), client.ErrDaemonForbidden, "call")
	refused(t, second(reader.Start(ctx, "probe", client.DaemonOptions{})), client.ErrDaemonForbidden, "call")
	refused(t, second(reader.Daemon(theirs.ID()).ListParked(ctx, 0, 0)), client.ErrDaemonForbidden)
	refused(t, second(r.dial(r.newToken("locker", "locks")).Daemons().List(ctx, client.DaemonFilter{})), client.ErrDaemonForbidden)

	equal(t, "what another's deployer sees", userSeenBy(r.dial(r.newToken("stranger", "deploy:shop")).Daemons()), "no row")
	must(t, r.dial(r.newToken("pipeline", "deploy:subject")).Daemons().Daemon(theirs.ID()).StopAndWait(ctx))
}

func testKeys(t *testing.T, r *rig) {
	d, ctx := r.start("counter"), r.context()
	first := testenv.Must(r.daemons.WithKey("order 1").Daemon(d.ID()).Send(ctx, message("add=5")))
	again := r.dial(r.Token("admin")).Daemons().WithKey("order 1").Daemon(d.ID())
	equal(t, "the repeat's ID", testenv.Must(again.Send(ctx, message("add=5"))), first)
	refused(t, second(again.Send(ctx, message("add=6"))), client.ErrDaemonKeyReused)
	d.ask("add=0")
	equal(t, "the total", d.show().Saved.Get("total"), "5")
}

func testListing(t *testing.T, r *rig) {
	var started []string
	for range 5 {
		started = append(started, r.start("counter").ID())
	}
	var listed string
	for row, err := range r.daemons.All(r.context(), client.DaemonFilter{Class: "counter", Limit: 2}) {
		must(t, err)
		equal(t, "the class", row.App+":"+row.Class, "subject:counter")
		if strings.Contains(strings.Join(started, " "), row.ID) {
			listed += row.ID
		}
	}
	equal(t, "the listing", listed, strings.Join(started, ""))
}
