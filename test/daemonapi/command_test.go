package daemonapi

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/weft/weft/client"
)

// weft runs a command whose words have no spaces, and checks its exit code and output.
func (r rig) weft(line string, code int, parts ...string) string {
	r.t.Helper()
	cmd := r.Command(strings.Split(line, " ")...)
	cmd.Stdin = strings.NewReader("\xff\x00")
	output, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != code || strings.ContainsAny(string(output), "\x1b\r\u202e") {
		r.t.Errorf("weft %q exits with %d: %q", line, got, output)
	}
	contains(r.t, string(output), parts...)
	return string(output)
}

func TestCommands(t *testing.T) {
	r := up(t, "")
	id := r.start("--name", "one", "--tenant", "acme", "--user", "ann", "colour=red")
	r.weft("daemon start echo --name one", 1, "one")
	r.weft("daemon start echo --name one --attach", 0, id)
	r.weft("daemon start ecko", 1, "ecko")
	r.weft("daemon start echo reject=closed", 1, "closed")

	if output := r.weft("daemon send "+id+" --key k a=1", 0) + r.weft("daemon send "+id+" --key k a=1", 0); output != "" {
		t.Errorf("send prints %q", output)
	}
	r.weft("daemon send echo/one --reply --body-file - --json", 0, `"body_base64": "/wA="`, `"tally": "||"`)
	r.weft("daemon send echo/one --reply --user bob a=b=c x=\x1b[2J\n --body two\nlines", 0, "a=b=c\n"+`x=\x1b[2J\n`+"\nfrom=/bob\ntally=|||\n\ntwo\nlines\n")
	var shown struct {
		Saved, Params map[string]string
		Body          string `json:"saved_body"`
	}
	must(t, json.Unmarshal([]byte(r.weft("daemon show --json "+id, 0)), &shown))
	if shown.Saved["x"] != "\x1b[2J\n" || shown.Params["colour"] != "red" || shown.Body != "two\nlines" {
		t.Errorf("show gives %+v", shown)
	}
	r.weft("daemon send echo/one word", 1, "FIELD=VALUE")
	r.weft("daemon send echo/one pcp-action=x", 1, "pcp-")
	r.weft("daemon send echo/one a=1 a=2", 1, `"a"`)
	r.weft("daemon send echo/two a=1", 1, "two")
	r.weft("daemon shwo", 1, "show")
	r.weft("daemon list", 1, "weft daemons")

	r.weft("daemon send echo/one --reply fail=\x1b[31mjam\u202e", 1, "jam")
	r.weft("daemon send echo/one --reply fail=again", 1, "again")
	first := strings.Fields(strings.Split(r.weft("daemon parked echo/one", 0, `fail=\x1b[31mjam`, "101"), "\n")[1])[0]
	r.weft("daemon parked echo/one --json", 0, `"message":{"fields":{"fail":"again"}}`)
	r.weft("daemon show echo/one", 0, "2 parked", "code 101", "colour=red", "tenant acme, user ann")
	r.weft("daemons echo --failed", 0, "AUTOSTART", id, "acme", "ann", "101", "again")
	r.weft("daemon drop echo/one ", 1, "--all")
	r.weft("daemon drop echo/one "+first, 0, "Dropped 1")
	r.weft("daemon send echo/one mended=yes", 0)
	r.weft("daemon retry echo/one --all", 0, "Retried 1")
	r.await(id, "has the retried message", func(d client.DaemonDetails) bool { return d.Saved.Get("fail") == "again" && d.Parked == 0 })

	r.weft("daemon restart echo/one", 0)
	r.weft("daemons --json", 0, `"id":"`+id)
	r.weft("daemons --state asleep", 1, "idle")
	r.weft("daemon stop "+id, 0)
	r.weft("daemon show "+id, 1, id)

	stuck := r.start()
	r.weft("daemon send "+stuck+" block=yes", 0)
	r.weft("daemon stop --timeout 3s "+stuck, 3, "--force")
	r.weft("daemon stop --force "+stuck, 0)
	r.weft("daemons --json", 0, "[]")
}
