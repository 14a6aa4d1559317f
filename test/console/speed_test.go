package console

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"sync"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

// timePage goes to an address, and returns the milliseconds until its content is laid out.
const timePage = `(address, title) => new Promise((done) => {
	const began = performance.now();
	const observer = new MutationObserver(() => {
		if (document.querySelector("h1")?.textContent !== title || !document.querySelector(".content:not([aria-busy], .stale)")) return;
		observer.disconnect();
		document.body.getBoundingClientRect();
		done(performance.now() - began);
	});
	observer.observe(document, {subtree: true, childList: true, attributes: true});
	location.hash = address;
})`

// BenchmarkPages times each page in Chromium, from the click to its content, as the system fills.
// "weft-bench interfaces" times the calls behind them.
func BenchmarkPages(b *testing.B) {
	browser := startBrowser(b)
	system := systemtest.Up(b, systemtest.Options{App: "examples/shop", Plain: true, Config: fmt.Sprintf(config, "web1")})
	o := operator{tab: tab{b, browser}, system: system}
	o.signIn("")
	defer o.leave()
	filler, filled := o.dial("import"), 0
	for _, locks := range []int{1000, 100_000, 1_000_000} {
		o.fillSystem(filler, filled, locks)
		filled = locks
		for _, page := range []struct{ address, title string }{
			{"", "Overview"}, {"traffic", "Traffic"}, {"connections", "Connections"}, {"instances", "Instances"},
			{"apps", "Applications"}, {"queues", "Queues"}, {"daemons", "Daemons"}, {"locks", "Locks"}, {"locks?q=777", "Locks"},
			{"locks?name=stock", "Locks"}, {"sessions", "Sessions"}, {"caches", "Caches"}, {"events", "Events"}, {"audit", "Audit log"},
		} {
			b.Run(fmt.Sprintf("locks=%d/%s", locks, cmp.Or(page.address, "overview")), func(b *testing.B) {
				t, total := tab{b, browser}, 0.0
				for b.Loop() {
					t.visit(map[bool]string{false: "Caches", true: "Events"}[page.title == "Caches"])
					total += call[float64](t, timePage, "#/"+page.address, page.title)
				}
				b.ReportMetric(0, "ns/op") // which would include the way back
				b.ReportMetric(total/float64(b.N), "ms/page")
			})
		}
	}
}

// fillSystem adds locks, and for every hundred a daemon and for every thousand a session.
func (o operator) fillSystem(c *client.Client, from, to int) {
	const batch = 1000
	for first := from; first < to; first += batch {
		var requests []client.Request
		var starting sync.WaitGroup
		for n := first; n < first+batch; n++ {
			if requests = append(requests, client.Exclusive("stock", strconv.Itoa(n))); n%100 == 0 {
				starting.Go(func() { testenv.Must(c.Daemons().Start(o.Context(), "counter", client.DaemonOptions{})) })
			}
		}
		answer := o.request("/login", "filling", url.Values{"user": {"user" + strconv.Itoa(first)}})
		o.lock(c, requests...)
		starting.Wait()
		<-answer
	}
}
