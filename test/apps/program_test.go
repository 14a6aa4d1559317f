package apps_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/server"
)

func TestProgramStartsBeforeWorkersAndStopsAfterThem(t *testing.T) {
	t.Parallel()
	s := launch(t, systemtest.Options{Prefix: "touch gate hold", Config: fmt.Sprintf(`
		[programs.cache]
		command = [%q, "-tag", "cache", "-gate", "gate", "-program", "cache.sock"]
		ready_address = "unix:cache.sock"`, systemtest.Build(t, subject))})
	s.AwaitOutput(`\[cache\] cache waits at the gate`)
	if row := s.row("subject/1", "wait", func(row server.ProcessStatus) bool { return row.Problem != "" }); row.PID != 0 {
		t.Errorf("the worker has started: %+v", row)
	}
	contains(t, s.Run("ps"), "subject/1 waits for the program cache to listen on unix:cache.sock")
	must(t, os.Remove(s.file("gate")))
	s.AwaitServing()

	first, worker := s.Running("program"), s.Running("worker")
	must(t, syscall.Kill(first, syscall.SIGKILL))
	second := s.Running("program", first)
	contains(t, s.Run("ps"), "cache ended", "killed by SIGKILL")
	contains(t, s.Run("restart", "cache"), "restarted cache")
	third := s.Running("program")
	if systemtest.Alive(second) || s.Running("worker") != worker {
		t.Error("the restart did not replace just the program")
	}
	if s.Run("restart"); s.Running("program") != third {
		t.Error("a restart of all interrupted the program")
	}

	s.AwaitRunning()
	reply := make(chan string, 1)
	go func() { reply <- s.fetch("/?do=hold&it=hold") }()
	s.AwaitOutput("holds a request")
	s.Signal(syscall.SIGTERM)
	s.row("subject/1", "drain", func(row server.ProcessStatus) bool { return row.State == "draining" })
	if s.Running("program") != third {
		t.Error("the program did not outlast the worker")
	}
	must(t, os.Remove(s.file("hold")))
	if got, code := <-reply, s.Wait(); got != "" || code != 0 || strings.Count(s.Output(), "cache got SIGTERM") != 2 {
		t.Errorf("the request got %q, and weft up exited with %d", got, code)
	}
}

func TestBrokenProgramsStopNothing(t *testing.T) {
	t.Parallel()
	s := launch(t, systemtest.Options{Plain: true, Config: `
		app.shutdown_timeout = "1s"
		programs.missing.command = ["weft-no-such-program"]
		programs.quitter.command = ["sh", "-c", "echo no licence >&2; exit 3"]
		programs.stubborn.command = ["sh", "-c", "trap '' TERM; echo deaf; exec sleep 600"]`})
	s.AwaitServing()
	s.expect("/", "subject ")
	s.row("quitter", "be retried", func(row server.ProcessStatus) bool { return row.Restarts > 1 })
	contains(t, s.Run("ps"), "correct programs.missing.command", "exit status 3\n  | no licence")
	contains(t, s.Refused("restart", "programs.missing"), "the new missing did not start")

	s.AwaitOutput(`\[stubborn\] deaf`)
	stubborn := s.row("stubborn", "run", running).PID
	if s.Run("stop"); systemtest.Alive(stubborn) || s.Wait() != 0 {
		t.Error("the stop left the program, or failed")
	}
	contains(t, s.Output(), `process=stubborn reason="did not exit within 1s (app.shutdown_timeout)"`)
}
