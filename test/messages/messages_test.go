// Package messages_test sends messages through real systems, from commands and applications.
package messages_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
)

func TestMain(m *testing.M) {
	systemtest.Main(m)
}

var must, contains = testenv.Check, systemtest.Contains

type system struct {
	*systemtest.System
	t *testing.T
}

func start(t *testing.T, options systemtest.Options) system {
	t.Helper()
	t.Parallel()
	options.Plain = true // a command built with the race detector takes a second to exit
	return system{systemtest.Up(t, options), t}
}

func (s system) listen(args ...string) *systemtest.Process {
	p := systemtest.Start(s.t, s.Command(append([]string{"listen"}, args...)...))
	p.AwaitOutput("weft: listening\n")
	return p
}

// run checks a command's exit code and returns its output.
func (s system) run(code int, stdin string, args ...string) string {
	s.t.Helper()
	cmd := s.Command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	return s.exits(systemtest.Start(s.t, cmd), code)
}

func (s system) exits(p *systemtest.Process, code int) string {
	s.t.Helper()
	return strings.TrimPrefix(p.Exits(code), "weft: listening\n")
}

func (s system) equal(got, want string) {
	s.t.Helper()
	if got != want {
		s.t.Fatalf("got %q, want %q", got, want)
	}
}

func TestSendAndListen(t *testing.T) {
	s := start(t, systemtest.Options{})
	plain, asJSON := s.listen("--count", "5", "news"), s.listen("--count", "5", "--json", "news")
	s.equal(s.run(0, "", "send", "news", "hello"), "")
	contains(t, s.run(0, "\x1b[2J\r\u009b\nsecond\n", "send", "--json", "news"), `"receivers": 2`)
	s.run(0, "one\n\n\xff", "send", "--lines", "news")
	s.equal(s.exits(plain, 0), "hello\n"+`\x1b[2J\r\u009b\nsecond`+"\none\n\n\ufffd\n")
	var want strings.Builder
	for _, payload := range []string{`text":"hello`, `text":"\u001b[2J\r\u009b\nsecond\n`, `text":"one`, `text":"`, `base64":"/w==`} {
		fmt.Fprintf(&want, `{"to":"topic","name":"news","from":{"token":"client"},"%s"}`+"\n", payload)
	}
	s.equal(s.exits(asJSON, 0), want.String())
	contains(t, s.run(0, "", "send", "news", "late"), "nobody listens to the topic news")
}

func TestRepliesAndRefusals(t *testing.T) {
	s := start(t, systemtest.Options{})
	s.listen("--as", "printer", "--reply", "done\x07")
	silent := s.listen("--as", "silent")
	s.equal(s.run(0, "job", "send", "--member", "printer", "--reply"), "done\x07") // not a terminal
	s.equal(s.run(0, "job", "send", "--all", "--reply"), "done\x07")
	contains(t, s.run(1, "", "send", "--all", "--replies", "?"), `printer: done\a`, "silent: error: the receiver declined", "1 of 2")
	contains(t, s.run(2, "", "send", "--member", "printre", "x"), "did you mean printer")
	contains(t, s.run(2, "x\n", "send", "--group", "PUBLIK", "--lines"), "did you mean PUBLIC")
	contains(t, s.run(2, strings.Repeat("x", client.MaxMessage+1), "send", "news"), "limit of 4194304 bytes")
	contains(t, s.run(3, "x\n"+strings.Repeat("x", client.MaxMessage+9), "send", "--lines", "news"), "after line 1", "limit")
	contains(t, s.run(2, "", "send", "news", "two", "words"), "quote")
	contains(t, s.run(1, "", "listen"), "write weft listen")
	contains(t, s.run(1, "", "listen", "--as", "printer"), "is taken", "weft listen")

	systemtest.Pause(t, silent.PID())
	contains(t, s.run(3, "", "send", "--member", "silent", "--reply", "--timeout", "3s", "x"), "missing after 3s", "may have run")
}

func TestListenersOutlastAKilledCentralServer(t *testing.T) {
	s := start(t, systemtest.Options{})
	events := s.listen("--members")
	events.AwaitOutput("snapshot of 0\n")
	member := s.listen("--as", "printer")
	events.AwaitOutput(`start client printer \(running\)`)
	must(t, syscall.Kill(s.Running("central"), syscall.SIGKILL))
	events.AwaitOutput(`snapshot of 1\n +client printer`)
	member.AwaitOutput("may have missed messages to printer")
	s.run(0, "", "send", "--member", "printer", "again")
	member.AwaitOutput("again\n")
	member.Signal(syscall.SIGTERM)
	s.exits(member, 0)
	if events.AwaitOutput("stop client printer"); strings.Contains(events.Output(), "failure") {
		t.Fatal(events.Output())
	}
}

func TestGroupCommands(t *testing.T) {
	s := start(t, systemtest.Options{})
	contains(t, s.run(1, "", "group", "add", "BATCH", "app1_00"), `no instance "app1_00"`, "--force")
	contains(t, s.run(0, "", "group", "add", "--force", "BATCH", "app1_00", "app2_00"), "app1_00,app2_00")
	s.run(0, "", "group", "remove", "BATCH", "app1_00")
	s.equal(s.run(0, "", "groups"), "GROUP   INSTANCES  AVAILABLE\nBATCH   app2_00    -\nPUBLIC  (all)      -\n")
	contains(t, s.run(1, "", "group", "delete", "BTACH"), "did you mean BATCH")
	contains(t, s.run(1, "", "group", "delte", "BATCH"), "did you mean delete")
	s.run(0, "", "group", "delete", "BATCH")
	var groups []protocol.Group
	must(t, json.Unmarshal([]byte(s.run(0, "", "groups", "--json")), &groups))
	s.equal(fmt.Sprint(groups), "[{PUBLIC true [] []}]")
}

func (s system) get(path string) string { return systemtest.Get(s.URL + path).Body }

func TestWorkersSendAndReceive(t *testing.T) {
	s := start(t, systemtest.Options{App: "test/messages/subject"})
	c, err := client.Dial(t.Context(), s.Central, client.WithToken(s.Token("client")))
	must(t, err)
	defer c.Close()
	var worker client.Member
	testenv.Eventually(t, "the worker to be listed", func() bool {
		members, err := c.Members(t.Context())
		return err == nil && slices.ContainsFunc(members, func(m client.Member) bool {
			worker = m
			return m.Kind == protocol.KindWorker && int(m.PID) == s.Running("worker")
		})
	})
	for _, to := range [][]string{{"--member", worker.Name}, {"--group", "PUBLIC"}, {"--all"}, {"roll"}} {
		s.equal(s.run(0, "you", append([]string{"send", "--reply"}, to...)...), worker.Name+" heard you")
	}
	news := s.listen("--json", "--count", "1", "news")
	s.equal(s.get("/publish?text=extra"), "<nil>")
	contains(t, s.exits(news, 0), `"token":"app:subject"`, `"member":"`+worker.Name, `"text":"extra"`)
	s.listen("--as", "printer", "--reply", "done")
	s.equal(s.get("/request?to=printer"), "done<nil>")

	events := s.listen("--members")
	events.AwaitOutput("snapshot")
	must(t, syscall.Kill(int(worker.PID), syscall.SIGKILL))
	events.AwaitOutput(`(?s)failure worker ` + worker.Name + `.*start worker|start worker.*failure worker ` + worker.Name)
}

func TestSendingLinesStopsAtTheFirstFailureWhileStdinIsOpen(t *testing.T) {
	s := start(t, systemtest.Options{})
	printer := s.listen("--as", "printer", "--count", "3")
	stdin, lines, err := os.Pipe()
	must(t, err)
	defer lines.Close()
	cmd := s.Command("send", "--lines", "--member", "printer")
	cmd.Stdin = stdin
	sender := systemtest.Start(t, cmd)
	stdin.Close()
	fmt.Fprint(lines, "1\r\n2\n3\n")
	s.equal(s.exits(printer, 0), "1\n2\n3\n")
	fmt.Fprint(lines, "4\n5\n")
	output := s.exits(sender, 3)
	contains(t, output, "after line 3,", `no member "printer"`)
	if strings.Contains(output, "did not run") {
		t.Error(output)
	}
}

func TestSendingToNoInboxFails(t *testing.T) {
	s := start(t, systemtest.Options{})
	contains(t, s.run(2, "", "send", "--all", "x"), "no inbox")
	contains(t, s.run(2, "x\n", "send", "--group", "PUBLIC", "--lines"), "no inbox")
	for _, name := range []string{"a/b", "a,b", ".a"} {
		contains(t, s.run(1, "", "group", "set", "G", name, "--force"), "cannot name an instance")
	}
}
