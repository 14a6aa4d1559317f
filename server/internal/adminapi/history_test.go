package adminapi

import (
	"fmt"
	"testing"
	"time"

	"github.com/weft/weft/server/internal/latency"
)

func second(n int) time.Time { return time.Unix(1e9+int64(n), 0) }

// counted is an instance that has served a number of requests for shop, and one without a route.
func counted(instance string, started, at int, requests uint64) overseen {
	return overseen{instanceFailure: instanceFailure{Instance: instance}, Snapshot: &snapshot{At: second(at), Started: second(started), Applications: []latency.Traffic{
		{App: "shop", Outcomes: map[string]uint64{"2xx": requests}}, {Outcomes: map[string]uint64{"4xx": 1}},
	}}}
}

func TestAHistoryShowsNoSpikeThatDidNotHappen(t *testing.T) {
	var h history
	h.add(second(100), []overseen{counted("a", 0, 100, 5000)})
	h.add(second(110), []overseen{counted("a", 0, 110, 5100), counted("b", 0, 110, 9000)})
	h.add(second(120), []overseen{{instanceFailure: instanceFailure{"a", "it does not answer"}}, counted("b", 0, 120, 9020)})
	if len(h.missing.Failures) != 1 {
		t.Errorf("the failures are %v", h.missing)
	}
	h.add(second(130), []overseen{counted("a", 0, 130, 7000), counted("b", 125, 130, 29)})
	h.add(second(132), []overseen{counted("a", 0, 132, 7008), counted("b", 125, 132, 31)})
	for of, want := range map[part]string{
		{}: "[10 2 98 5]", {app: "shop"}: "[10 2 97.9 5]", {instance: "a"}: "[10 0 95 4]", {app: "other"}: "[0 0 0 0]",
	} {
		var rates []float64
		for _, p := range h.points(of, time.Time{}) {
			rates = append(rates, p.Rate)
		}
		if fmt.Sprint(rates) != want {
			t.Errorf("the rates of %+v are %v, want %s", of, rates, want)
		}
	}
	if later := h.points(part{}, second(130)); len(later) != 1 {
		t.Errorf("after the last but one come %v", later)
	}
}

func TestAHistoryIsBounded(t *testing.T) {
	var h history
	for at := 0; at < 2000; at += 2 {
		h.add(second(at), []overseen{counted("a", 0, at, 7)})
	}
	if want := int(historySpan/(2*time.Second)) + 1; len(h.samples) != want || h.busy {
		t.Errorf("%d samples are kept, want %d; busy is %v", len(h.samples), want, h.busy)
	}
}
