package daemons

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
)

// again starts the system anew on its state. The rig's client stays as it is.
func (r *rig) again(options systemtest.Options) {
	r.t.Helper()
	options.App, options.Args, options.Home = subject, []string{"1"}, r.Home
	r.System = systemtest.Up(r.t, options)
}

func TestEverythingIsKilled(t *testing.T) {
	t.Parallel()
	pgtest.Both(t, func(t *testing.T, database string) {
		t.Parallel()
		options := systemtest.Options{Database: database, Plain: true}
		r := up(t, options)
		d, counter := r.start("probe"), r.start("counter")
		path, open := gate(t)
		d.ask("timer=due 200ms")
		d.send("until=" + path)
		processes := r.Processes()
		for _, p := range processes {
			_ = syscall.Kill(p.PID, syscall.SIGKILL) // it may have followed the controller already
		}
		for _, p := range processes {
			testenv.Eventually(t, p.Name+" to end", func() bool { return !systemtest.Alive(p.PID) })
		}
		sent := make(chan error)
		go func() { sent <- second(counter.Send(r.context(), message("add=7"))) }()
		open()
		r.again(options)
		must(t, <-sent)

		d.await("to have its timer", func(details client.DaemonDetails) bool { return len(details.Timers) == 0 })
		d.ask()
		log := d.show().Saved.Get("log")
		equal(t, "the firings in "+log, strings.Count(log, "timer:due"), 1)
		contains(t, log, "error:102")
		counter.ask("add=0")
		equal(t, "the total", counter.show().Saved.Get("total"), "7")
	})
}

func TestRestartsOfEachPart(t *testing.T) {
	t.Parallel()
	options := systemtest.Options{Config: "[central]\nmax_daemons = 3\n[app.daemons.billing]\nclass = \"probe\"\nparams = {region = \"eu\"}\n"}
	r := up(t, options)
	billing := r.attach("probe/billing")
	equal(t, "the parameter", billing.awaitLog("start").Params.Get("region"), "eu")
	d := r.start("probe")
	d.ask("timer=kept 1h", "subscribe=news")
	r.start("counter")
	refused(t, second(r.daemons.Start(r.context(), "counter", client.DaemonOptions{})), client.ErrTooManyDaemons, "central.max_daemons")

	signal(t, r.Running("central"), syscall.SIGKILL)
	equal(t, "the events of the object that was idle", d.ask("say=a").Get("handled"), "3")

	r.Run("restart", "subject")
	d.awaitLog("accept start a before-restart restart")

	r.Run("stop")
	r.Wait()
	r.again(options)
	equal(t, "the timers", len(d.awaitLog("accept start a before-restart restart system-shutdown restart").Timers), 1)
	must(t, second(r.dial(r.Token("client")).Send(r.context(), client.ToTopic("news"), []byte("b"))))
	equal(t, "the errors", d.awaitLog("accept start a before-restart restart system-shutdown restart news:b").Errors, 0)
	billing.awaitLog("start before-restart restart system-shutdown restart")
}

func TestAMessageThatKillsItsWorker(t *testing.T) {
	t.Parallel()
	r := up(t, systemtest.Options{Plain: true})
	d, bystander := r.start("probe"), r.start("probe")
	path, open := gate(t)
	innocent := bystander.send("say=innocent", "until="+path)
	r.AwaitOutput(`runs ` + innocent + `\n`)
	poison := d.send("do=exit")
	d.send("say=next")
	bystander.await("to see two crashes", func(details client.DaemonDetails) bool { return details.Errors == 2 })
	open()

	details := d.awaitLog("accept start error:102 error:102 error:102 next")
	equal(t, "the parked", details.Parked, 1)
	equal(t, "the message of the last error", details.LastError.MessageID, poison)
	equal(t, "the runs of the message", strings.Count(r.Output(), "runs "+poison+"\n"), 3)
	bystander.ask()
	details = bystander.show()
	equal(t, "the bystander's parked", details.Parked, 0)
	equal(t, "its message's commits", strings.Count(details.Saved.Get("log"), "innocent"), 1)
}

func TestAnEventThatNeverReturns(t *testing.T) {
	t.Parallel()
	r := up(t, systemtest.Options{})
	d, bystander := r.start("hasty"), r.start("probe")
	old := r.Running("worker")
	path, _ := gate(t)
	d.send("say=once", "unless="+path, "create="+path, "do=hang")
	r.AwaitOutput(`ignored its cancellation`)
	details := d.awaitLog("accept start error:104 once")
	contains(t, details.LastError.Stack, "main.misbehave")
	equal(t, "the old worker lives", systemtest.Alive(old), false)
	bystander.awaitLog("accept start before-restart restart")
}

func TestReleases(t *testing.T) {
	t.Parallel()
	r := up(t, systemtest.Options{Config: noProbation, Plain: true})
	d := r.start("probe")
	d.awaitLog("accept start")

	const warning = "daemons cannot run, since the release lacks their class: probe (1)"
	contains(t, r.deploy("2", "other"), "warning: ", warning)
	d.send("say=kept")
	details := d.awaitState(protocol.DaemonStateDied)
	contains(t, details.LastError.Reason, "the release of subject lacks the class probe", "kept")
	r.AwaitOutput(`msg="daemons cannot run" app=subject class=probe`)
	refused(t, d.StopAndWait(r.context()), client.ErrDaemonUnavailable, "lacks the class probe", "--force")

	contains(t, r.deploy("3", "bare"), warning)
	details = d.awaitState(protocol.DaemonStateWaiting)
	contains(t, details.LastError.Reason, "its release lacks the class", "kept")
	equal(t, "what waits", details.Pending, 1)

	equal(t, "a warning", strings.Contains(r.deploy("4"), "warning"), false)
	d.awaitLog("accept start before-restart restart kept")

	r.Run("deploy", "--canary", "50", systemtest.BuildPlain(t, subject), "5")
	for range 4 {
		equal(t, "the release beside a canary", r.start("probe").show().Release, 4)
	}
	r.Run("promote", "subject")
	equal(t, "the release", d.awaitLog("accept start before-restart restart kept before-restart restart").Release, 5)

	contains(t, r.Run("config", "set", "--app", "subject", "app.daemons.typo.class", "prob"), "app.daemons.typo cannot start", "did you mean probe")
	r.attach("prob/typo").awaitState(protocol.DaemonStateDied)
	contains(t, r.Run("daemons", "--failed"), "typo", "lacks the class prob")
}

func TestTheDatabaseIsAway(t *testing.T) {
	t.Parallel()
	database := pgtest.Private(t)
	r := up(t, systemtest.Options{Database: database.URL(t), Plain: true})
	d := r.start("counter")
	d.ask("add=1")
	database.Stop(t)
	stranded := make(chan error)
	go func() { stranded <- second(d.Send(r.context(), message("add=2"))) }()
	r.AwaitOutput(`msg="daemons stand still"`)
	_, err := d.Send(r.context(), message("add=4"))
	refused(t, err, client.ErrDaemonUnavailable, "daemons stand still", "database")
	equal(t, "it did not run", errors.Is(err, client.ErrDidNotRun), true)

	database.Start(t)
	must(t, <-stranded)
	d.ask("add=0")
	equal(t, "the total", d.show().Saved.Get("total"), "3")
}
