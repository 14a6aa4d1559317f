package icm

import (
	"math"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/latency"
	"github.com/weft/weft/shm"
)

func (r *rig) startTiming() {
	fd := testenv.Must(shm.CreateTimings(1))
	defer unix.Close(fd)
	timings := testenv.Must(shm.OpenTimings(fd))
	r.tb.Cleanup(timings.Close)
	r.loop.recorder = latency.NewRecorder(&timings.Loops[0])
	r.keeper.Watch(timings, "rig", "")
}

func newAttachedRig(t *testing.T) *rig {
	r := newRig(t)
	r.attach()
	t.Cleanup(r.detach)
	return r
}

func (r *rig) recorded(want int) []latency.Slow {
	r.tb.Helper()
	r.keeper.Fetch(time.Now())
	all := r.keeper.Slow(latency.SlowFilter{})
	if len(all) != want {
		r.tb.Fatalf("recorded %+v, and not %d", all, want)
	}
	return all
}

func (r *rig) report(stream uint32, times protocol.LinkTimes) {
	payload := make([]byte, protocol.LinkTimesSize)
	times.Put(payload)
	r.write(protocol.Header{Type: protocol.TypeLinkTimes, Stream: stream}, payload)
}

// delay moves the start of an exchange's present stage into the past.
func (r *rig) delay(stream uint32, by time.Duration) {
	r.link.streams[stream].stamps.mark -= shm.Time(by)
}

func TestWhatAWorkerDoesNotClaimWasSpentInTheRings(t *testing.T) {
	r := newAttachedRig(t)
	_, stream := r.begin(plainGet)
	r.delay(stream, 10*time.Hour)
	r.report(stream, protocol.LinkTimes{Held: 7 * time.Hour, Locks: 3 * time.Hour, Body: time.Hour, Credit: 2 * time.Hour})
	r.finish(stream)
	got := r.recorded(1)[0]
	for stage, hours := range map[latency.Stage]time.Duration{latency.Network: 1, latency.Queue: 0, latency.Ring: 3, latency.Handler: 4, latency.WriteOut: 2} {
		if got.Stages[stage]/time.Hour != hours || got.LockWait != 3*time.Hour || got.Longest() != latency.LockWait {
			t.Errorf("%v is wrong in %+v", stage, got)
		}
	}
}

func TestAnOlderWorkerHasAllItsTimeInTheHandler(t *testing.T) {
	r := newAttachedRig(t)
	_, stream := r.begin("GET http://user:secret@h/path?secret HTTP/1.1\r\nHost: h\r\n\r\n")
	r.delay(stream, time.Hour)
	r.finish(stream)
	got := r.recorded(1)[0]
	if _, known := got.Stages[latency.Ring]; known || got.Stages[latency.Handler] < time.Hour || got.Host+got.Path != "h/path" || got.Status != 204 || got.RequestID != got.ID {
		t.Errorf("got %+v", got)
	}
}

func TestAWorkerCannotClaimMoreTimeThanPassed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		passed := rapid.Int64Range(0, math.MaxInt64/2).Draw(t, "passed")
		var s stamps
		s.begin(0)
		s.report(rapid.SliceOfN(rapid.Byte(), protocol.LinkTimesSize-1, protocol.LinkTimesSize+1).Draw(t, "frame"))
		s.chargeWorker(shm.Time(passed))
		if s.split.Sum(); s.split[latency.Total] != time.Duration(passed) || s.split[latency.LockWait] > s.split[latency.Handler] {
			t.Fatalf("got %v", s.split)
		}
	})
}

func TestWriteOutLastsUntilTheSocketHasTakenTheReply(t *testing.T) {
	large := []byte("HTTP/1.1 200 OK\r\n\r\n" + strings.Repeat("x", 100<<10))
	for name, begin := range map[string]func(*rig) (peer, uint32){
		"request": func(r *rig) (peer, uint32) { return r.begin(plainGet) },
		"call": func(r *rig) (peer, uint32) {
			client := r.connectCaller()
			r.tb.Cleanup(func() { unix.Close(client.fd) })
			r.send(client, callFrame(1, "echo", 0))
			return client, r.take().Stream
		},
	} {
		for _, leaves := range []bool{false, true} {
			r := newAttachedRig(t)
			client, stream := begin(r)
			testenv.Check(t, unix.SetsockoptInt(client.served, unix.SOL_SOCKET, unix.SO_SNDBUF, 4096))
			r.write(protocol.Header{Type: protocol.TypeHTTPReply, Flags: protocol.FlagEnd, Stream: stream}, large)
			began := time.Now()
			r.recorded(0)
			held := time.Since(began)
			if leaves {
				testenv.Check(t, unix.Shutdown(client.fd, unix.SHUT_RDWR))
				r.event(client.served, unix.EPOLLHUP)
			}
			for len(r.receive(client)) > 0 {
				r.event(client.served, unix.EPOLLOUT)
			}
			if got := r.recorded(1)[0]; got.Stages[latency.WriteOut] < held || got.Path == "" {
				t.Errorf("a %s that was held for %v has %+v", name, held, got)
			}
		}
	}
}

func TestAStreamIsTimedUntilItBegins(t *testing.T) {
	r := newAttachedRig(t)
	_, events := r.begin(plainGet)
	_, download := r.begin(plainGet)
	_, hijacked := r.begin(plainGet)
	flushed := protocol.Header{Type: protocol.TypeHTTPReply, Flags: protocol.FlagOpenEnded, Stream: download}
	r.write(flushed, []byte("HTTP/1.1 200 OK\r\nContent-Type: text/csv\r\n\r\n"))
	r.recorded(0)
	flushed.Stream = events
	r.write(flushed, []byte("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"))
	r.write(protocol.Header{Type: protocol.TypeHTTPHijack, Stream: hijacked}, nil)
	r.recorded(2)
	for _, stream := range []uint32{events, download, hijacked} {
		r.finish(stream)
	}
	if r.recorded(3); r.keeper.Traffic()[0].Ended() != 3 {
		t.Errorf("got %+v", r.keeper.Traffic())
	}
}

func TestARequestThatIsNeverAnsweredIsExplained(t *testing.T) {
	r := newRig(t)
	r.attach()
	_, taken := r.begin("GET /taken HTTP/1.1\r\nHost: h\r\n\r\n")
	client, untaken := r.begin("GET /untaken HTTP/1.1\r\nHost: h\r\n\r\n")
	r.worker.MarkTaken(taken, r.link.streams[taken].serial)
	r.delay(taken, 2*time.Hour)
	r.delay(untaken, time.Hour)
	r.detach()
	testenv.Check(t, unix.Shutdown(client.fd, unix.SHUT_RDWR))
	r.event(client.served, unix.EPOLLHUP)
	got := r.recorded(2)
	if got[0].Path != "/taken" || got[0].Status != 502 || got[0].Longest() != latency.Handler || got[1].Status != 503 || got[1].Longest() != latency.Ring {
		t.Errorf("got %+v", got)
	}
}
