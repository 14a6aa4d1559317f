package functions_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
	"github.com/weft/weft/test/http/pattern"
)

func TestInputsOfEverySizeComeBackOnTheirOwnStreams(t *testing.T) {
	p := up(t, "http.loops = 2\napp.workers = 2").connect()
	sizes := []int{0, 1, 4096, 64 << 10, protocol.MaxHTTPPayload, protocol.HTTPWindow + 1, protocol.MaxCallPayload, 7, 3 << 20}
	inputs := map[uint32]string{}
	for i, size := range sizes {
		inputs[uint32(i+1)] = pattern.String(size + i)[i:]
	}
	go func() {
		for stream, input := range inputs {
			_, _ = p.Write(callFrame(stream, head{Function: "echo"}, input)) // the reader notices
		}
	}()
	for range sizes {
		a := p.answer()
		a.is(inputs[a.stream])
	}
}

func TestFramesMayArriveByteByByteAndUnknownOnesAreSkipped(t *testing.T) {
	p := upPlain(t, "").connect()
	unknown := protocol.AppendFrame(nil, protocol.Header{Type: 0x6f, Stream: 1}, []byte("from a later version"))
	for _, b := range append(unknown, callFrame(1, head{Function: "echo"}, "hello")...) {
		p.write([]byte{b})
	}
	p.answer().is("hello")
	if stream := p.write(emptyFrame(protocol.TypeCallPing, 77777)).expect(protocol.TypeCallPing).Stream; stream != 77777 {
		t.Errorf("the ping came back on stream %d", stream)
	}
}

func TestIdentityAndDeadlineTravel(t *testing.T) {
	p := upPlain(t, "").connect()
	p.write(callFrame(1, head{Function: "context", Timeout: time.Hour, Tenant: "acme", User: "ada"}, "")).answer().is("{client acme ada} true")
	p.call("context", "").is("{client  } false")
	p.write(callFrame(1, head{Function: "hold", Timeout: 2 * time.Second}, "")).answer().fails(protocol.CallTimedOut, mayHaveRun, "deadline")
	if p.server.System != "WFT" || p.server.Instance == "" {
		t.Errorf("the server is %+v", p.server)
	}
}

func TestFailuresSayWhetherTheCallRan(t *testing.T) {
	s := up(t, "")
	p := s.connect()
	p.call("ecko", "").fails(protocol.CallUnknown, didNotRun, `"ecko" (did you mean echo?)`)
	p.call(strings.Repeat("f", 256), "").fails(protocol.CallBadInput, didNotRun, "255 bytes")
	p.call("double", "two").fails(protocol.CallBadInput, mayHaveRun, "invalid character")
	p.call("fail", "out of stock").fails(protocol.CallFailed, mayHaveRun, "out of stock")
	p.call("fail", strings.Repeat("long ", 1<<18)).fails(protocol.CallFailed, mayHaveRun, "long long")
	p.call("fail", "panic").fails(protocol.CallFailed, mayHaveRun, "panicked")
	p.call("fail", "goexit").fails(protocol.CallFailed, mayHaveRun, "goroutine")
	p.call("zeros", fmt.Sprint(protocol.MaxCallPayload+1)).fails(protocol.CallTooLarge, mayHaveRun, "16777216")
	p.call("fail", "exit").fails(protocol.CallLost, mayHaveRun, "worker died")
	p.call("echo", "the successor").is("the successor")
	s.awaitCounter("active", 0)
}

func TestFailedCallsLocksAreFreeWhenItsAnswerArrives(t *testing.T) {
	p := up(t, "").connect()
	for _, how := range []string{"error", "panic", "goexit", "error"} {
		p.call("lock", how).fails(protocol.CallFailed, mayHaveRun, "")
	}
}

func TestOversizedInputIsRefusedBeforeItIsSent(t *testing.T) {
	s := upPlain(t, "[functions]\naddress = \"127.0.0.1:0\"\nmax_buffered_bytes = 20_000_000")
	p, other := s.connect(), s.connect()
	const tooLarge = protocol.MaxCallPayload + 4096
	p.write(protocol.AppendCall(nil, 1, &head{Function: "echo"}, tooLarge)).answer().fails(protocol.CallTooLarge, didNotRun, "16777216")
	p.write(make([]byte, tooLarge)).call("echo", "in step").is("in step")

	large := strings.Repeat("x", 11_000_000)
	p.write(protocol.AppendCall(nil, 1, &head{Function: "echo"}, len(large)))
	s.awaitCounter("calls", 3)
	other.call("echo", large).fails(protocol.CallUnavailable, didNotRun, "max_buffered_bytes")
	other.call("echo", "small ones pass").is("small ones pass")
	p.Close()
	s.awaitCounter("connections", 1)
	other.call("echo", large).is(large)
}

func TestWaitingCallsThatEndNeverRun(t *testing.T) {
	s := up(t, "app.slots = 1\nhttp.queue_length = 3")
	p, leaver := s.connect(), s.connect()
	p.start(1, "hold", "first")
	s.AwaitOutput("holding first")
	leaver.start(1, "say", "left")
	p.start(2, "say", "cancelled").start(3, "say", "waited")
	s.awaitCounter("queued", 3)
	p.start(4, "say", "refused").answer().fails(protocol.CallUnavailable, didNotRun, "queue is full")
	leaver.Close()
	p.write(emptyFrame(protocol.TypeCallCancel, 2)).answer().fails(protocol.CallCancelled, didNotRun, "")
	s.awaitCounter("queued", 1)
	p.write(callFrame(2, head{Function: "say", Timeout: time.Millisecond}, "late")).answer().fails(protocol.CallTimedOut, didNotRun, "")

	p.write(emptyFrame(protocol.TypeCallCancel, 1)).answer().fails(protocol.CallCancelled, mayHaveRun, "")
	p.answer().is("waited")
	s.AwaitOutput("(?s)ended first.*ran waited")
	if ran := strings.Count(s.Output(), "] ran "); ran != 1 {
		t.Errorf("%d calls ran", ran)
	}
}

func TestDeadWorkersCallsRunElsewhereOnlyIfNotBegun(t *testing.T) {
	s := up(t, "")
	p, worker := s.connect(), s.Running("worker")
	p.start(1, "hold", "begun")
	s.AwaitOutput("holding begun")
	check(t, syscall.Kill(worker, syscall.SIGSTOP))
	testenv.Eventually(t, "the worker to stop", func() bool { return systemtest.EveryThread(worker, "T") })
	p.start(2, "say", "once")
	s.awaitCounter("active", 2)
	check(t, syscall.Kill(worker, syscall.SIGKILL))
	p.answer().fails(protocol.CallLost, mayHaveRun, "worker died")
	p.answer().is("once")
}

func TestClientThatNeverReadsHoldsUpOnlyItself(t *testing.T) {
	s := upPlain(t, `http.send_timeout = "1s"`)
	deaf, other := s.connect(), s.connect()
	for stream := range uint32(8) {
		deaf.start(stream+1, "zeros", "8000000")
	}
	s.awaitCounter("calls", 8)
	other.call("echo", "served").is("served")
	s.awaitCounter("connections", 1)
	s.awaitCounter("active", 0)
}

func TestOnlyAProofOfTheCallKeyOpensThePort(t *testing.T) {
	s := up(t, "")
	wrong := s.token()
	wrong.Secret[0]++
	for _, token := range []protocol.Token{wrong.CallKey(), s.token(), {Name: "nobody"}} {
		var err error
		testenv.Eventually(t, "the call keys", func() bool { err = s.dial().greet(token); return !errors.Is(err, protocol.CodeUnavailable) })
		if !errors.Is(err, protocol.CodeUnauthorized) {
			t.Errorf("%v: got %v", token, err)
		}
	}
	for _, first := range [][]byte{callFrame(1, head{Function: "say"}, "unproven"), []byte("GET / HTTP/1.1\r\n\r\n")} {
		s.dial().write(first).expect(protocol.TypeFatal)
	}
	p := s.connect().start(1, "hold", "a")
	s.AwaitOutput("holding a")
	p.start(1, "say", "on a stream in use").expect(protocol.TypeFatal)
	s.AwaitOutput("ended a")
	if strings.Contains(s.Output(), "] ran ") {
		t.Error("a call ran")
	}
}

func (p *port) expectGoodbye() {
	p.t.Helper()
	p.expect(protocol.TypeCallGoodbye)
	if _, err := p.start(1, "say", "too late").reader.Read(); !errors.Is(err, io.EOF) {
		p.t.Fatalf("got %v after the goodbye", err)
	}
	p.Close()
}

func TestSilentClientGetsAGoodbye(t *testing.T) {
	upPlain(t, `http.idle_timeout = "2s"`).connect().expectGoodbye()
}

func TestReplacedICMFinishesItsCalls(t *testing.T) {
	s := up(t, `app.stream_grace = "0s"`)
	p, idle := s.connect().start(2, "hold", "a"), s.connect()
	s.AwaitOutput("holding a")
	s.Run("restart", "icm")
	idle.expectState(protocol.CallsMoving)
	idle.expectGoodbye()
	p.expectState(protocol.CallsMoving)
	p.call("echo", "still served").is("still served")
	s.connect().call("echo", "new").is("new")
	s.release()
	p.answer().is("released")
	p.expectGoodbye()
	s.AwaitRunning()
}

func TestStopFinishesCallsAndRunsNoNewOne(t *testing.T) {
	s := up(t, "")
	p := s.connect().start(2, "hold", "a")
	s.AwaitOutput("holding a")
	s.Signal(syscall.SIGTERM)
	p.expectState(protocol.CallsDrained)
	s.Await("worker", "to drain", func(row server.ProcessStatus) bool { return row.State == "draining" })
	p.call("say", "new").fails(protocol.CallUnavailable, didNotRun, "stopping")
	p.write(emptyFrame(protocol.TypeCallCancel, 2)).answer().fails(protocol.CallCancelled, mayHaveRun, "")
	p.expectGoodbye()
	if code := s.Wait(); code != 0 || strings.Contains(s.Output(), "] ran ") {
		t.Errorf("exit code %d", code)
	}
}
