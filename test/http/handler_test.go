package http_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/test/http/pattern"
)

func testContinueIsSentWhenTheHandlerReads(t *testing.T, tw twins) {
	tw.onBoth(t, func(t *testing.T, s site) {
		c := s.send(post(doing("read-all", "text done"), 5, "Expect: 100-continue"))
		c.expect(http.StatusContinue)
		equal(t, c.send("hello").expect(http.StatusOK).body, "done")

		c.send(post(doing("status 413"), 5, "Expect: 100-continue"))
		equal(t, c.expect(http.StatusRequestEntityTooLarge).closes, true)
	})
}

func testHijackGetsTheSocketAndWhatWasReadAhead(t *testing.T, tw twins) {
	tw.onBoth(t, func(t *testing.T, s site) {
		target, id := script("hijack")
		c := s.send(get(doing("write 3000000")) + get(target) + "early ")
		expectPattern(t, c.head(), 3_000_000)
		readExactly(t, c.reader, fmt.Sprintf("%v > %v\nearly ", c.LocalAddr(), c.RemoteAddr()))
		readExactly(t, c.send("late").reader, "late")
		c.closeWrite().expectEOF()
		equal(t, s.notes(id), "hijack: <nil>")
	})
}

func testDeadlinesOfTheResponseController(t *testing.T, tw twins) {
	tw.onBoth(t, func(t *testing.T, s site) {
		target, id := script("read-deadline 50ms", "read-all", "await-cancel")
		s.send(post(target, 10) + "half")
		contains(t, s.notes(id), "timeout")

		target, id = script("write-deadline 50ms", "flood", "await-cancel")
		s.send(get(target))
		contains(t, s.notes(id), "flood: timeout")
	})
}

func TestPanicEndsOnlyItsRequest(t *testing.T) {
	t.Parallel()
	s := up(t, "")
	pid, bystander := s.fetch("/pid"), s.send(get(doing("flush", "gate after", "text unharmed"))).head()
	s.send(get(doing("panic"))).expectEOF()
	_, err := io.ReadAll(s.send(get(doing("text part", "flush", "panic"))).head())
	equal(t, err, io.ErrUnexpectedEOF)
	s.AwaitOutput(`\[probe/1\] own log: http: panic serving .*: asked for`)
	s.fetch("/open?gate=after")
	readExactly(t, bystander, "unharmed")
	equal(t, s.fetch("/pid"), pid)
	s.awaitCounter("worker", "panics", 2)
}

func testGoroutineThatKeepsARequestSeesNoOther(t *testing.T, tw twins) {
	s := tw.weft
	target, id := script("outlive", "gate later", "describe", "read-all", "header X-Late=1", "text late", "flush")
	c := s.send(post(target, 4, "X-Secret: mine") + "mine")
	c.expect(http.StatusOK)
	for range 100 {
		c.send(post("/fields", 6, "X-Secret: theirs") + "theirs").expect(http.StatusOK)
	}
	// This one has the same connection, stream and runner while the late steps run.
	c.send(post(doing("text theirs", "say waiting", "gate last"), 6, "X-Secret: theirs") + "theirs")
	s.AwaitOutput("waiting")
	s.fetch("/open?gate=later")
	const finished = "http: Write called after the handler returned"
	equal(t, s.notes(id), strings.Join([]string{
		"describe: " + id + " [mine] context canceled",
		"read-all: {0 0} " + http.ErrBodyReadAfterClose.Error(),
		"text: 0 " + finished,
		"flush: " + finished,
	}, "\n"))
	s.fetch("/open?gate=last")
	last := c.expect(http.StatusOK)
	equal(t, last.body+last.header.Get("X-Late"), "theirs")
}

// notesInTime is notes for a server whose own timeouts may cut the question short.
func (s site) notesInTime(id string) string {
	s.t.Helper()
	var r reply
	testenv.Eventually(s.t, "the notes", func() (answered bool) {
		r, _ = s.send(get("/notes?id=" + id)).tryReply(http.MethodGet)
		return r.status == http.StatusOK
	})
	return r.body
}

func TestServerTimeoutsAreHonoured(t *testing.T) {
	t.Parallel()
	for flag, test := range map[string]func(*testing.T, site){
		"-read-timeout=1s": func(t *testing.T, s site) {
			target, id := script("read-all")
			s.send(post(target, 10))
			contains(t, s.notesInTime(id), "timeout")
		},
		"-write-timeout=1s": func(t *testing.T, s site) {
			target, id := script("flood")
			s.send(get(target))
			contains(t, s.notesInTime(id), "flood: timeout")
		},
		"-header-timeout=100ms": func(_ *testing.T, s site) { s.send("").expectEOF() },
		"-idle-timeout=100ms": func(_ *testing.T, s site) {
			c := s.send(get("/pid"))
			c.expect(http.StatusOK)
			c.expectEOF()
		},
		"-max-header=1000": func(_ *testing.T, s site) {
			s.send(get("/pid", "Long: "+pattern.String(4900))).expect(http.StatusOK)
			s.send(get("/pid", "Long: "+pattern.String(5200))).expect(http.StatusRequestHeaderFieldsTooLarge)
		},
		"-own-options": func(t *testing.T, s site) {
			contains(t, s.send(request(http.MethodOptions, "*")).expect(http.StatusOK).body, "OPTIONS *")
		},
	} {
		t.Run(flag, func(t *testing.T) { twins{upPlain(t, "", flag), alone(t, flag)}.onBoth(t, test) })
	}
}

func TestUnsupportedServerFieldIsRefusedByName(t *testing.T) {
	t.Parallel()
	s := systemtest.Launch(t, systemtest.Options{App: probe, Plain: true, Args: []string{"-tls"}})
	s.AwaitOutput(`Serve returned: weft: http.Server.TLSConfig is not supported`)
}

func TestProgramsOwnShutdownWaitsForItsRequests(t *testing.T) {
	t.Parallel()
	s := up(t, "", "-own-shutdown")
	target, _ := script("say began", "read-all", "say ended", "text done")
	c := s.send(post(target, 1))
	s.AwaitOutput("began")
	old := s.Running("worker")
	equal(t, syscall.Kill(old, syscall.SIGTERM), nil)
	s.AwaitOutput("shutdown hook ran")
	successor := s.Running("worker", old)
	equal(t, s.fetch("/pid"), fmt.Sprint(successor))
	equal(t, c.send("x").expect(http.StatusOK).body, "done")
	s.AwaitOutput(`(?s)ended\n.*Serve returned: http: Server closed\n.*Shutdown returned: <nil>`)
	equal(t, strings.Count(s.Output(), "shutdown hook ran"), 1)
}

func TestShutdownAndCloseFromWithinEndOnlyThatWorker(t *testing.T) {
	t.Parallel()
	s := up(t, "")
	first := s.Running("worker")
	equal(t, s.fetch(doing("shutdown", "text done")), "done")
	s.AwaitOutput("Serve returned: http: Server closed")
	second := s.Running("worker", first)

	_, err := s.send(get(doing("close", "await-cancel", "gate never"))).tryReply(http.MethodGet)
	equal(t, err, nil) // a 502, since the handler never answered
	third := s.Running("worker", second)
	equal(t, s.fetch("/pid"), fmt.Sprint(third))
}
