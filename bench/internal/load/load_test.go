package load

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"
)

func open(t *testing.T, workload Workload, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	c, err := Open(t.Context(), netip.MustParseAddrPort(server.Listener.Addr().String()), workload, 1)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestCountsMatchTheServers(t *testing.T) {
	for name, workload := range map[string]Workload{
		"keep-alive": {Request: Get("/"), ReplyLength: 2, Connections: 3},
		"reconnect":  {Request: Get("/", "Connection: close"), ReplyLength: 2, Connections: 3, Reconnect: true},
	} {
		t.Run(name, func(t *testing.T) {
			var served atomic.Int64
			c := open(t, workload, func(w http.ResponseWriter, _ *http.Request) {
				if served.Add(1)%5 == 0 {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
				_, _ = io.WriteString(w, "ok")
			})
			result, err := c.Saturate(t.Context(), 20*time.Millisecond)
			result.Add(c.Opening)
			if all := served.Load(); err != nil || result.Errors != all/5 || result.Replies != all-all/5 {
				t.Errorf("the server got %d requests; the client counts %d replies and %d errors, %v", all, result.Replies, result.Errors, err)
			}
		})
	}
}

func TestPacedLatencyIncludesTheWaitToSend(t *testing.T) {
	const requests, service = 10, 5 * time.Millisecond
	c := open(t, Workload{Request: Get("/"), Connections: 1}, func(http.ResponseWriter, *http.Request) { time.Sleep(service) })
	// All are due within a millisecond, so the last waits for all the others.
	result, err := c.Pace(t.Context(), time.Millisecond, requests*1000)
	if longest := time.Duration(result.Latency.Max()); err != nil || result.Replies != requests || longest < (requests-1)*service {
		t.Errorf("%d replies, the slowest after %v, %v", result.Replies, longest, err)
	}
}

func TestOverloadOutcomes(t *testing.T) {
	const each = 3
	var served atomic.Int64
	c := open(t, Workload{Request: Get("/"), ReplyLength: 2, Body: "ok", Connections: 5 * each, GiveUp: 4 * time.Second}, func(w http.ResponseWriter, r *http.Request) {
		switch served.Add(1) % 5 {
		case 0:
			_, _ = io.WriteString(w, "ok")
		case 1:
			_, _ = io.WriteString(w, "no")
		case 2:
			w.Header().Set("Connection", "close")
			fallthrough
		case 3:
			http.Error(w, "later", http.StatusServiceUnavailable)
		case 4:
			<-r.Context().Done()
		}
	})
	got, err := c.Pace(t.Context(), 5*each*time.Millisecond, 1000)
	if err != nil || got.Replies != each || got.Errors != each || got.Refused != 2*each || got.Abandoned != each || !errors.Is(got.FirstError, errWrongBody) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestPaceDuringSendsAllThatWasDue(t *testing.T) {
	const rate, length = 1000, 20 * time.Millisecond
	arrived, worked := make(chan struct{}), make(chan struct{})
	var served atomic.Int64
	c := open(t, Workload{Request: Get("/"), Connections: 1}, func(http.ResponseWriter, *http.Request) {
		if served.Add(1) == 2 { // the first opened the connection
			close(arrived)
			<-worked
		}
	})
	result, err := c.PaceDuring(t.Context(), rate, func() error {
		<-arrived
		time.Sleep(length)
		close(worked)
		return nil
	})
	if err != nil || result.Replies < int64(rate*length.Seconds()) {
		t.Errorf("%d replies, %v", result.Replies, err)
	}
}
