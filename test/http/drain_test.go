package http_test

import (
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func TestSIGTERMFailsReadinessFirstFinishesRequestsAndTellsStreams(t *testing.T) {
	t.Parallel()
	s := up(t, "app.stream_grace = \"1h\"\napp.shutdown_timeout = \"2h\"")
	s.fetch("/_weft/ready")
	release := s.occupy()
	told := s.send(get(doing("flush", "gate shutdown", "text goodbye"))).head()
	s.Signal(syscall.SIGTERM)
	testenv.Eventually(t, "readiness to fail", func() bool {
		r, _ := s.send(get("/_weft/ready")).tryReply(http.MethodGet)
		return r.status == http.StatusServiceUnavailable
	})
	s.fetch("/_weft/live")
	release()
	rest, err := io.ReadAll(told)
	equal(t, err, nil)
	equal(t, string(rest), "goodbye")
	equal(t, s.Wait(), 0)
	contains(t, s.Output(), "Serve returned: http: Server closed")
}

func expectCut(t *testing.T, stream io.Reader) {
	t.Helper()
	if rest, err := io.ReadAll(stream); err == nil {
		t.Errorf("a reply that was cut short ended like a whole one, with %q", rest)
	}
}

func TestStreamsAreCutVisiblyAfterTheirGrace(t *testing.T) {
	t.Parallel()
	s := up(t, `app.stream_grace = "1s"`)
	chunked, hijacked := s.send(get(doing("flush", "await-cancel"))).head(), s.hijack()
	unframed := s.send("GET " + doing("flush", "await-cancel") + " HTTP/1.0\r\n\r\n").head()
	s.Signal(syscall.SIGTERM)
	expectCut(t, chunked)
	expectCut(t, unframed)
	hijacked.expectEOF()
	equal(t, s.Wait(), 0)
	equal(t, strings.Contains(s.Output(), "level=ERROR"), false)
}

func TestReplacedICMCutsStreamsAfterTheirGrace(t *testing.T) {
	t.Parallel()
	s := upPlain(t, `app.stream_grace = "100ms"`)
	old, stream := s.Running("icm"), s.send(get(doing("flush", "await-cancel"))).head()
	s.Run("restart", "icm")
	expectCut(t, stream)
	testenv.Eventually(t, "the old ICM to exit", func() bool { return !systemtest.Alive(old) })
	equal(t, strings.Contains(s.Output(), "level=ERROR"), false)
}

func TestProgramThatExitsOnSIGTERMFirstFinishesItsReplies(t *testing.T) {
	t.Parallel()
	t.Run("a request that outlasts the grace of streams", func(t *testing.T) {
		s := up(t, `app.stream_grace = "0s"`, "-exit-on-signal")
		slow := s.send(get(doing("say begun", "gate shutdown", "take 100ms", "text whole")))
		s.AwaitOutput("begun")
		s.Signal(syscall.SIGTERM)
		equal(t, slow.expect(http.StatusOK).body, "whole")
	})
	t.Run("a flushed reply, but no event stream", func(t *testing.T) {
		s := up(t, "app.stream_grace = \"1h\"\napp.shutdown_timeout = \"2h\"", "-exit-on-signal")
		export := s.send(get(doing("flush", "gate shutdown", "take 100ms", "text whole"))).head()
		events := s.send(get(doing("header Content-Type=text/event-stream", "flush", "await-cancel"))).head()
		s.Signal(syscall.SIGTERM)
		rest, err := io.ReadAll(export)
		equal(t, err, nil)
		equal(t, string(rest), "whole")
		expectCut(t, events)
	})
}

func TestBareHijackedConnectionOutlivesItsWrapper(t *testing.T) {
	t.Parallel()
	s := upPlain(t, `app.hang_timeout = "4s"`)
	c := s.send(get(doing("hijack-bare")))
	readExactly(t, c.reader, "collected")
	readExactly(t, c.send("alive").reader, "alive")
	s.awaitCounter("icm", "streams", 1)
	c.Close()
	s.awaitCounter("icm", "streams", 0)
}

func TestWorkerWithoutDescriptorsRefusesHijacksAndGetsANewICM(t *testing.T) {
	t.Parallel()
	s := upWith(t, systemtest.Options{Plain: true, Prefix: "ulimit -n 300"})
	worker := s.Running("worker")
	s.fetch(doing("hoard"))
	s.send(get(doing("hijack", "status 503"))).expect(http.StatusServiceUnavailable)
	s.Run("restart", "icm")
	s.fetch("/pid")
	equal(t, s.Running("worker"), worker)
}
