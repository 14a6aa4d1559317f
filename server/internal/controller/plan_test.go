package controller

import (
	"strings"
	"testing"

	"github.com/weft/weft/server/internal/config"
)

func TestCanaryGetsItsShareOfWorkers(t *testing.T) {
	for _, c := range []struct{ workers, percent, canaries int }{{1, 1, 1}, {1, 99, 1}, {10, 10, 1}, {10, 11, 2}, {8, 50, 4}, {4, 0, 1}} {
		stable := &recipe{settings: config.App{Workers: c.workers}}
		if places := (target{stable: stable, canary: stable, canaryPercent: c.percent}).places(); len(places) != c.workers+c.canaries {
			t.Errorf("%+v gave %d places", c, len(places))
		}
	}
}

func TestWhichChangesNeedNewWorkers(t *testing.T) {
	for name, change := range map[string]func(*recipe){
		"live: workers":      func(r *recipe) { r.settings.Workers++ },
		"live: routes":       func(r *recipe) { r.settings.Routes = []config.Route{{Prefix: "/a"}} },
		"live: queues":       func(r *recipe) { r.settings.Queues = map[string]config.Queue{"slow": {}} },
		"live: memory limit": func(r *recipe) { r.settings.MemoryLimit++ },
		"live: empty table":  func(r *recipe) { r.settings.Env, r.settings.Args = map[string]string{}, []string{} },
		"release":            func(r *recipe) { r.release++ },
		"back to local":      func(r *recipe) { r.release = 0 },
		"binary":             func(r *recipe) { r.digest = "ab" },
		"argument":           func(r *recipe) { r.settings.Args = []string{""} },
		"secret":             func(r *recipe) { r.settings.Secrets = map[string]string{"A": "/a"} },
		"user":               func(r *recipe) { r.settings.User = "shop" },
		"slots":              func(r *recipe) { r.settings.Slots++ },
		"grace":              func(r *recipe) { r.settings.StreamGrace++ },
	} {
		before := recipe{release: 1, settings: config.Default().App}
		after := before
		if change(&after); before.serves(&after) != strings.HasPrefix(name, "live") {
			t.Errorf("wrong for %s", name)
		}
	}
}

func TestAccountKeepsTheEndOfLongOutput(t *testing.T) {
	exit := Exit{Reason: "exit status 1", Stderr: append(strings.Fields(strings.Repeat(strings.Repeat("x", tailLineSize)+" ", tailLines-1)), "last")}
	if got := exit.account(); len(got) > maxAccount+100 || !strings.HasPrefix(got, "exit status 1\n") || !strings.HasSuffix(got, "x\n  last") {
		t.Errorf("got %d bytes: %.80q", len(got), got)
	}
}
