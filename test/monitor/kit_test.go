// Package monitor_test causes each kind of delay, and looks for it with "weft slow" and "weft top".
package monitor_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

const subject = "test/monitor/subject"

func TestMain(m *testing.M) { systemtest.Main(m) }

type system struct {
	*systemtest.System
	t *testing.T
}

func (s system) run(name string, test func(system)) {
	s.t.Run(name, func(t *testing.T) { test(system{s.System, t}) })
}

// request is one that has been sent, and whose reply nobody has read.
type request struct {
	net.Conn
	t *testing.T
}

func (s system) send(method, target, fields string) request {
	conn := testenv.Must(net.Dial("tcp", s.Addr))
	s.t.Cleanup(func() { conn.Close() })
	testenv.Check(s.t, conn.SetDeadline(time.Now().Add(2*testenv.Patience)))
	testenv.Must(fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: shop.example\r\nConnection: close\r\n%s\r\n", method, target, fields))
	return request{conn, s.t}
}

func (s system) get(target string) request { return s.send(http.MethodGet, target, "") }

func (r request) finish() { testenv.Must(io.Copy(io.Discard, r)) }

func (s system) snapshot() *server.Snapshot {
	return testenv.Must(server.Instance{Dir: s.Dir}.Snapshot(s.t.Context()))
}

func (s system) await(what string, condition func(*server.Snapshot) bool) {
	s.t.Helper()
	testenv.Eventually(s.t, what, func() bool { return condition(s.snapshot()) })
}

// awaitStall returns when a request has reached the worker, and both it and the ICM wait for the client.
func (s system) awaitStall() {
	worker, icm := s.Running("worker"), s.Running("icm")
	s.await("a stall", func(before *server.Snapshot) bool {
		ring := before.Rings[0]
		return slices.ContainsFunc(before.Processes, func(p server.ProcessFigures) bool { return p.PID == worker && p.Counters["active"] == 1 }) &&
			ring.Requests.Unread+ring.Replies.Unread == 0 && systemtest.EveryThread(worker, "S") && systemtest.EveryThread(icm, "S") && s.snapshot().Rings[0] == ring
	})
}

// report is "weft top --json".
type report struct {
	Instances []struct{ Name string }
	Traffic   struct {
		Ended  uint64
		Stages map[server.Stage]struct {
			P99 time.Duration `json:"p99_ns"`
		} `json:"stages_since_start"`
	}
	Processes []server.ProcessFigures
	Queues    []server.QueueStatus
	Rings     []server.RingStatus
	Locks     *struct {
		Waiting []server.LockRow `json:"longest_waiting"`
	}
	Problems []string
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

// top also returns how long it took, which is the time for which a test holds a request up.
func (s system) top() (report, time.Duration) {
	began := time.Now()
	return decode[report](s.t, s.Run("top", "--json", "--interval", "20ms")), time.Since(began)
}

// slow asks again if an instance that stalls has missed the listing.
func (s system) slow(flags ...string) []server.SlowRequest {
	s.t.Helper()
	var output []byte
	testenv.Eventually(s.t, "weft slow to succeed", func() bool {
		var err error
		output, err = s.Command(append([]string{"slow", "--json", "--limit", "1000"}, flags...)...).Output()
		return err == nil
	})
	return decode[[]server.SlowRequest](s.t, string(output))
}

func (s system) awaitSlow(path string) (found server.SlowRequest) {
	s.t.Helper()
	testenv.Eventually(s.t, "weft slow to list "+path, func() bool {
		return slices.ContainsFunc(s.slow(), func(r server.SlowRequest) bool {
			found = r
			return r.Path == path
		})
	})
	return found
}

// wantIn checks that a delay is in a stage. The stages add up, so it is then in no other.
func (s system) wantIn(stage server.Stage, path string, delay time.Duration) server.SlowRequest {
	s.t.Helper()
	r := s.awaitSlow(path)
	var sum time.Duration
	for _, took := range r.Stages {
		sum += took
	}
	if r.Stages[stage] < delay || sum != r.Total {
		s.t.Errorf("a delay of %v is not in the stage %v of %+v", delay, stage, r)
	}
	// The histogram's slowest is within a quarter of the truth, and there are fewer than 100.
	if h := s.snapshot().Applications[0].Stages[stage]; h.Quantile(0.99) < delay*3/4 {
		s.t.Errorf("a delay of %v is not in the histogram of %v: %+v", delay, stage, h)
	}
	return r
}
