package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
)

func TestReloadAppliesOrNamesEveryChange(t *testing.T) {
	for name, c := range map[string]struct{ before, after, applied, unapplied string }{
		"nothing":                    {before: "app.workers = 2", after: "app.workers = 2"},
		"a default that is spelt":    {after: "app.workers = 1\nhttp.idle_timeout = '900s'"},
		"a key that is removed":      {before: "http.queue_length = 1", applied: "http.queue_length"},
		"the function port":          {after: "functions = {address = ':1', max_buffered_bytes = 99999999}", applied: "functions.max_buffered_bytes", unapplied: "functions.address needs a restart"},
		"a listener that is removed": {before: "http.listeners = [{address = ':9'}]", applied: "http.listeners"},
		"a variable that is removed": {before: "app.env.A = 'a'", unapplied: "app.env.A is not the ICM's"},
		"a program":                  {after: "programs.p.command = ['p']", unapplied: "programs.p.command needs a restart"},
		"under a flag":               {after: "system = 'B'", unapplied: "system is overridden by a flag"},
		"under a stored setting":     {after: "http.max_streams = 5", unapplied: "http.max_streams is overridden by a stored setting"},
	} {
		running := Reloaded{Config: local(t, c.before)}
		running.Record(FromFlag, "system")
		file, database := local(t, c.after).From(FromFile), []Setting{stored(Scope{}, "http.max_streams", "7")}
		next := testenv.Must(running.Reload(file, database))
		var unapplied string
		for _, left := range next.Unapplied {
			unapplied += left.Key + " " + left.Reason
		}
		if strings.Join(next.Applied, " ") != c.applied || !strings.HasPrefix(unapplied, c.unapplied) || len(next.Unapplied) != min(len(c.unapplied), 1) {
			t.Errorf("%s: applied %q and not %q", name, next.Applied, unapplied)
		}
		if next.HTTP.Listeners[0].Address != "127.0.0.1:8000" || next.Functions.Address != running.Functions.Address || next.HTTP.QueueLength != Default().HTTP.QueueLength {
			t.Errorf("%s: got %+v and %+v", name, next.HTTP, next.Functions)
		}
		// What has not been applied is named again, unless it only waits for the stored setting to go.
		if again := testenv.Must(next.Reload(file, nil)); len(again.Applied) > 0 || len(again.Unapplied) != len(next.Unapplied) && name != "under a stored setting" {
			t.Errorf("%s: the next reload applies %q and not %q", name, again.Applied, again.Unapplied)
		}
	}
}

func TestReloadPassesOnKeysOfALaterRelease(t *testing.T) {
	running := Reloaded{Config: local(t, "")}
	later := Setting{Key: "http.later", Value: "1", Source: FromFile}
	next := testenv.Must(running.Reload(append(local(t, "http.idle_timeout = '1s'").From(FromFile), later, Setting{Key: "central.later", Value: "1", Source: FromFile}), nil))
	if len(next.Newer) != 1 || next.Newer[0] != later || next.HTTP.IdleTimeout != Duration(time.Second) ||
		fmt.Sprint(next.Applied, next.Unapplied) != "[http.idle_timeout http.later] [{central.later is unknown to the running controller, and needs a restart of weft}]" {
		t.Errorf("got %v, %v and %v", next.Newer, next.Applied, next.Unapplied)
	}
	if got := explained(t, next.Config, "", "http.idle_timeout", nil); got != "'1s' file" {
		t.Errorf("got %s", got)
	}
}
