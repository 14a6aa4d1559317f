package daemons

import (
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

// cluster is central services and instances that serve release 1 of the subject.
type cluster struct {
	*rig
	instances map[string]*systemtest.System
}

// newCluster builds without the race detector, under which a deploy takes many seconds.
func newCluster(t *testing.T, database string, instances ...string) *cluster {
	t.Helper()
	central := systemtest.Up(t, systemtest.Options{Config: noProbation, Database: database, Plain: true})
	c := &cluster{connect(t, central), map[string]*systemtest.System{}}
	for _, name := range instances {
		c.launch(name)
	}
	c.deploy("1")
	return c
}

func (c *cluster) launch(name string) {
	c.t.Helper()
	c.instances[name] = systemtest.Launch(c.t, systemtest.Options{Join: c.Central, Token: c.Token("admin"), Flags: []string{"--instance", name}, Plain: true})
	c.instances[name].AwaitOutput(`msg=joined `)
	c.instances[name].Running("icm")
}

func signal(t *testing.T, pid int, signal syscall.Signal) {
	t.Helper()
	must(t, syscall.Kill(pid, signal))
}

func TestCountersThroughFaults(t *testing.T) {
	t.Parallel()
	pgtest.Both(t, func(t *testing.T, database string) {
		t.Parallel()
		c := newCluster(t, database, "a", "b", "c")
		l := newLoad(c.rig, 100)
		worker := func(instance string) int { return c.instances[instance].Running("worker") }
		replace := func(s *systemtest.System, role string) {
			old := s.Running(role)
			signal(t, old, syscall.SIGKILL)
			s.Running(role, old)
		}
		briefly := func(pid int) {
			defer systemtest.Pause(t, pid)()
			time.Sleep(300 * time.Millisecond) // the fault is the time that passes
		}
		var resume func()
		faults := []func(){
			func() { replace(c.instances["a"], "worker") },
			func() { c.deploy("2") },
			func() { replace(c.System, "central") },
			func() { briefly(c.Running("central")) },
			func() { briefly(worker("b")) },
			func() { c.Run("instance", "restart", "c") },
			func() { c.deploy("3") },
			func() { replace(c.instances["b"], "worker"); replace(c.System, "central") },
			func() { resume = systemtest.Pause(t, worker("b")) }, // past its lease
			func() { c.instances["a"].Signal(syscall.SIGKILL) },
		}
		for _, fault := range faults {
			l.during(100_000/len(faults), fault)
		}
		l.check()
		resume()
		l.during(1000, func() { c.instances["b"].AwaitRunning() })
		l.check()
	})
}

// load has a sender for each counter. Every tenth message is passed on to the next counter.
type load struct {
	*rig
	counters []daemon
	sent     []int
	totals   []atomic.Int64 // that have been acknowledged
}

func newLoad(r *rig, counters int) *load {
	l := &load{rig: r, sent: make([]int, counters), totals: make([]atomic.Int64, counters)}
	for range counters {
		l.counters = append(l.counters, r.start("counter"))
	}
	return l
}

// during sends messages, and has the fault strike a third of the way through.
func (l *load) during(messages int, fault func()) {
	var senders sync.WaitGroup
	var lasting atomic.Bool
	each, begun := messages/len(l.counters), make(chan struct{})
	begin := sync.OnceFunc(func() { close(begun) })
	for i := range l.counters {
		senders.Go(func() {
			defer begin()
			for n := 0; n < each && l.send(i); n++ {
				if n == each/3 {
					begin()
				} else if lasting.Load() {
					time.Sleep(10 * time.Millisecond) // so that some are left for the end of a long fault
				}
			}
		})
	}
	defer senders.Wait()
	<-begun
	defer time.AfterFunc(20*time.Millisecond, func() { lasting.Store(true) }).Stop()
	defer lasting.Store(false)
	fault()
}

func (l *load) send(i int) bool {
	l.sent[i]++
	amount, next := 1+l.sent[i]%7, (i+1)%len(l.counters)
	m := message("add="+strconv.Itoa(amount), "sender=load", "number="+strconv.Itoa(l.sent[i]))
	if l.sent[i]%10 == 0 {
		m.Set("to", l.counters[next].ID())
		l.totals[next].Add(int64(amount))
	}
	l.totals[i].Add(int64(amount))
	_, err := l.counters[i].Send(l.t.Context(), m)
	if err != nil {
		l.t.Errorf("message %d to counter %d: %v", l.sent[i], i, err)
	}
	return err == nil
}

func (l *load) check() {
	l.t.Helper()
	for range 2 { // the second round is behind all that was passed on
		for _, d := range l.counters {
			d.ask("add=0")
		}
	}
	for i, d := range l.counters {
		details := d.show()
		equal(l.t, "the total", details.Saved.Get("total"), strconv.FormatInt(l.totals[i].Load(), 10))
		equal(l.t, "the messages out of order", details.Saved.Get("disorder"), "")
		equal(l.t, "the parked", details.Parked, 0)
	}
}

func TestSingletonThroughADeployAndAHostsDeath(t *testing.T) {
	t.Parallel()
	pgtest.Both(t, func(t *testing.T, database string) {
		t.Parallel()
		c := newCluster(t, database, "a", "b")
		c.Run("config", "set", "--app", "subject", "app.daemons.only.class", "probe")
		d := c.attach("probe/only")
		d.ask("say=1")
		c.deploy("2")
		d.ask("say=2")
		before := d.await("to run release 2", func(details client.DaemonDetails) bool { return details.Release == 2 })
		c.instances[before.Instance].Signal(syscall.SIGKILL)
		c.instances[before.Instance].Wait()
		testenv.Eventually(t, "the worker to end", func() bool { return !systemtest.Alive(before.PID) })
		d.ask("say=3")

		after := d.show()
		equal(t, "it moved", after.Instance != before.Instance, true)
		contains(t, after.Saved.Get("log"), "start ", " 1 before-restart restart ", " 2 error:102 3")
		// Each object has added its line to the state that the one before had committed.
		all := runs(after)
		for i := 1; i < len(all); i++ {
			equal(t, "the token has risen", all[i].token > all[i-1].token, true)
		}
		equal(t, "the first release", all[0].release, "1")
		equal(t, "the last run", all[len(all)-1], run{after.Token, "2", after.PID})
	})
}

func TestAPausedCopyCommitsNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "", "a", "b")
	d := c.start("probe")
	path, open := gate(t)
	id := d.send("say=once", "until="+path)
	before := d.awaitState("processing")
	old := c.instances[before.Instance]
	old.AwaitOutput(`probe \S+ once\n`)
	resume := systemtest.Pause(t, before.PID)
	open()
	after := d.awaitLog("accept start error:102 once")
	equal(t, "the token has risen", after.Token > before.Token, true)

	// Once the old worker takes a new daemon, it has finished what it was doing.
	resume()
	testenv.Eventually(t, "the old worker to be back", func() bool { return c.start("probe").show().PID == before.PID })
	d.ask()
	equal(t, "the log", d.show().Saved.Get("log"), "accept start error:102 once")
	contains(t, c.instances[after.Instance].Output(), "runs "+id)
}

func TestInstancesComeAndGo(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "", "a", "b")
	c.Run("config", "set", "--app", "subject", "app.daemons.local.class", "probe")
	c.Run("config", "set", "--app", "subject", "app.daemons.local.per", "instance")
	onA, onB := c.attach("probe/local@a"), c.attach("probe/local@b")
	details := onB.awaitLog("start")
	equal(t, "where it runs", details.Instance, "b")
	equal(t, "autostart", details.Autostart, true)
	onA.awaitLog("start")

	var d daemon
	testenv.Eventually(t, "a daemon on a", func() bool { d = c.start("probe"); return d.show().Instance == "a" })
	d.ask("timer=kept 1h")
	c.Run("instance", "stop", "a")
	details = d.awaitLog("accept start server-shutdown restart")
	equal(t, "where it runs", details.Instance, "b")
	equal(t, "its timers", len(details.Timers), 1)

	onA.send("say=kept")
	equal(t, "the state of a's own", onA.show().State, "waiting")
	c.Run("instance", "start", "a")
	onA.awaitLog("start server-shutdown restart kept")
}
