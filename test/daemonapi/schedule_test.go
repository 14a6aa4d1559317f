package daemonapi

import (
	"strconv"
	"syscall"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
)

const everySecond = "=* * * * * *"

// runs returns a function that waits for a schedule's next run.
func (r rig) runs(name string) func() (tick string, pid int) {
	told, err := r.admin.Subscribe(r.ctx, name)
	must(r.t, err)
	return func() (string, int) {
		r.t.Helper()
		m, err := told.Next(r.ctx)
		must(r.t, err)
		run := testenv.Must(pcp.Parse(m.Data))
		return run.Get("tick"), testenv.Must(strconv.Atoi(run.Get("pid")))
	}
}

func (r rig) deploy(schedules ...string) {
	r.t.Helper()
	r.Run(append([]string{"deploy", systemtest.Build(r.t, subject)}, schedules...)...)
}

func TestEachTickRunsOnceWhateverItsOutcome(t *testing.T) {
	r := up(t, "app.workers = 2", "plain"+everySecond, "failing"+everySecond, "panicking"+everySecond, "overrunning"+everySecond, "impatient"+everySecond)
	runs := map[string]func() (string, int){}
	codes := map[string]protocol.DaemonFailureCode{"plain": 0, "failing": 101, "panicking": 103, "overrunning": 104}
	for name := range codes {
		runs[name] = r.runs(name)
	}
	for name, code := range codes {
		last := ""
		for range 3 {
			tick, _ := runs[name]()
			if tick <= last {
				t.Errorf("%s ran for %s after %s", name, tick, last)
			}
			last = tick
		}
		r.await("schedule/"+name, "shows its outcome", func(d client.DaemonDetails) bool {
			if code == 0 {
				return d.Saved.Get("outcome") == "succeeded" && d.Errors == 0
			}
			return d.Saved.Get("outcome") == "failed" && d.LastError.Code == code && d.Parked == 0
		})
	}
	r.await("schedule/overrunning", "has skipped ticks", func(d client.DaemonDetails) bool { return d.Saved.Get("skipped") != "0" })
	r.await("schedule/impatient", "skips late ticks", func(d client.DaemonDetails) bool { return d.Saved.Get("outcome") == "too late" })
	r.weft("daemon start schedule", 1, "starts by itself")
}

func TestTickOutlivesOneWorkerButNotTwo(t *testing.T) {
	r := up(t, "")
	next := r.runs("endless")
	r.deploy("endless" + everySecond)
	var ticks [3]string
	for i := range ticks {
		var pid int
		ticks[i], pid = next()
		must(t, syscall.Kill(pid, syscall.SIGKILL))
	}
	if ticks[1] != ticks[0] || ticks[2] <= ticks[1] {
		t.Errorf("the runs were for %q", ticks)
	}
}

func TestScheduleFollowsReleases(t *testing.T) {
	const address = "schedule/plain"
	r := up(t, "", "plain=0 0 29 2 *")
	id := r.await(address, "waits for a leap day", func(d client.DaemonDetails) bool { return len(d.Timers) == 1 && d.Timers[0].Due.Day() == 29 }).ID
	r.deploy("plain" + everySecond)
	r.await(address, "follows the new expression", func(d client.DaemonDetails) bool { return d.Saved.Get("outcome") == "succeeded" })
	r.deploy("other=@yearly")
	removed := r.await(address, "has no worker", func(d client.DaemonDetails) bool { return d.PID == 0 })
	r.deploy("plain" + everySecond)
	r.await(id, "runs again", func(d client.DaemonDetails) bool { return d.Saved.Get("last") > removed.Saved.Get("last") })
	r.weft("deploy "+systemtest.Build(t, subject)+" plain=often", 1, "not a cron expression")
}
