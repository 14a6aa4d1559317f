package console

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func overview(o operator) {
	o.visit("Overview")
	o.see(".central", "Single node", "running")
	o.see(".instance", "web1 running", "icm", "shop/1")
	o.see(".instance", "web2 running", "icm", "shop/1")
	o.see(".tile", "Workers 2 of 2")
	o.see(".card > header", "System", "Healthy")
	o.see(rows("Events"), "web2")
	o.activate("web2")
	o.loaded("Instances")
	o.see(rows("Processes"), "icm web2")
	o.miss(rows("Processes"), "web1")
}

func queues(o operator) {
	o.visit("Queues")
	o.activate("Resize exports on web1")
	o.excuse(`/v1/queues/exports/resize.*status of 4`)
	o.fill("Longest wait", "soon")
	o.activate("Save")
	o.see("dialog[open] [role=alert]", "soon")
	o.fill("Longest wait", "10m")
	o.fill("Slots per worker", "3")
	o.fill("Length", "7")
	o.confirm("Save", "Resized exports")
	o.see(rows("Queues"), "exports", "web2", "0 / 3", "0 / 7")

	o.activate("Hold exports on web1")
	o.tick("Only on web1")
	o.confirm("Hold", "Holding exports on web1")
	answer := o.request("/export/"+url.PathEscape(hostile), "queued", nil)
	o.see(rows("Queues"), "exports", "web1", "held at exit", "1 / 7")
	o.see(rows("Queues"), "exports", "web2", "open")
	o.visit("Overview")
	o.see(".problems .notice", "exports on web1 is held at exit", "1 waiting")
	o.see("nav a", "Queues 1")

	o.visit("Queues")
	o.activate("Release exports on web1")
	o.confirm("Release", "Released exports on 2 instances")
	o.expect(answer, http.StatusNotFound)

	o.activate("Hold exports on web1")
	o.tick("The entrance")
	o.confirm("Hold", "on 2 instances")
	o.expect(o.request("/export", "refused", nil), http.StatusServiceUnavailable)
	o.see(rows("Queues"), "exports", "web1", "held at entrance", "1 held")
	o.weft("queue release exports")

	o.visit("Traffic")
	o.activate("All kept")
	o.fill("Path, client or request ID", "queued")
	o.count(rows("Slowest requests"), 1)
	o.see(rows("Slowest requests"), "GET /export/", "onerror", "404")
	o.count("main img", 0)
}

func charts(o operator) {
	o.visit("Traffic")
	o.eventually("a point with traffic", func() bool {
		o.expect(o.request("/products", "", nil), http.StatusOK)
		return o.shows(".legend span", "Handler", "s") && o.shows(rows("Stages"), "Handler", "%")
	})
	o.until(`() => document.querySelector(".stacked .hue-handler .area").getAttribute("d").match(/^M[\d. LMZ]+$/)`)
	o.activate("99th")
	o.see(".chart.lines .legend", "Lock wait")

	o.focus("Latency by stage")
	o.press(kb.Home)
	o.count(".cursor", 2)
	o.press(kb.End)
	o.count(".cursor", 0)
	at := call[[]float64](o.tab, `() => { const box = document.querySelector(".plot").getBoundingClientRect(); return [box.right - 5, box.bottom - 5]; }`)
	o.do(chromedp.MouseEvent("mouseMoved", at[0], at[1]))
	o.count(".cursor", 2)
	o.do(chromedp.MouseEvent("mouseMoved", 0, 0))
	o.count(".cursor", 0)

	o.focus("All applications")
	o.press("s")
	o.until(`() => location.hash.includes("app=shop")`)
	o.focus("All instances")
	o.press(kb.End) // web2, which nobody asks
	o.see(".empty", "No requests in this period")
	o.until(`() => !location.hash.includes("app=")`)
}

func connections(o operator) {
	o.expect(o.request("/products", "", nil), http.StatusOK)
	o.visit("Connections")
	o.see(rows("Sources"), "web2")
	o.see(rows("Connections"), "central")
	o.fill("Address or port", "http")
	o.miss(rows("Connections"), "central")
	o.see(rows("Connections"), "127.0.0.1:", "web1 http", "open")
}

func daemons(o operator) {
	id := strings.TrimSpace(o.weft("daemon start counter --name visits"))
	o.weft("daemon send counter/visits add=5")
	o.system.Run("daemon", "send", id, "add=<b>1</b>", "--body", hostile)
	o.weft("daemon send counter/visits add=two")
	o.weft("daemon send counter/visits add=three")

	o.visit("Daemons")
	o.activate("With parked messages")
	o.see(rows("Daemons"), "counter/visits", " 0 3 add is") // none pending, all parked
	o.count(rows("Daemons"), 1)
	o.activate("Restart counter/visits")
	o.confirm("Restart", "Restarted counter/visits")
	o.audited("daemon", "restart")

	o.activate("counter/visits")
	o.loaded("Daemon")
	o.see(".tile", "Parked 3")
	o.see(".facts", "total 5")
	o.see(rows("Parked messages"), "add=<b>1</b> "+hostileShown, `add is "<b>1</b>"`)
	o.activate("Details of message")
	o.see("dialog[open]", markup+`\x1b[31m \u202e`)
	o.count("main img, dialog img", 0)
	o.closeDialog()

	o.activate("Drop message")
	o.confirm("Drop", "Dropped 1 message")
	o.miss(rows("Parked messages"), "<b>")
	// A message that is tried again fails three more times.
	o.activate("Retry message")
	o.told("Put 1 message back")
	o.see(".tiles", "Errors 12", "Parked 2")
	o.activate("Retry all")
	o.told("Put 2 messages back")
	o.see(".tiles", "Errors 18", "Parked 2")
	o.activate("Drop all")
	o.confirm("Drop", "Dropped 2 messages")
	o.see(".empty", "Nothing is parked")

	o.excuse(`/v1/daemons/` + id + `.*status of 404`) // a refresh may meet its end
	o.activate("Stop counter/visits")
	o.confirm("Stop", "Stopped counter/visits")
	o.loaded("Daemons")
	o.miss(rows("Daemons"), "counter/visits")
}

func sessions(o operator) {
	o.visit("Sessions")
	o.see(".empty", "No sessions")
	for _, user := range []string{"ann", "ann", "ann", markup} {
		o.expect(o.request("/login", "", url.Values{"user": {user}}), http.StatusNoContent)
	}
	o.press("r")
	o.see(rows("Sessions"), markup, "shop")
	o.fill("Exact user name", "ann")
	o.count(rows("Sessions"), 3)
	o.activate("End session")
	o.confirm("End", "Ended 1 session.")
	o.count(rows("Sessions"), 2)
	o.activate("End session")
	o.tick("Every session of ann in shop")
	o.confirm("End", "Ended 2 sessions")
	o.see(".empty", "No session matches")
	o.weft("sessions", "onerror")
}

func caches(o operator) {
	o.expect(o.request("/products", "", nil), http.StatusOK)
	o.visit("Caches")
	o.see(rows("Caches"), "catalogue", "web1", "%")
	o.activate("Clear shop/catalogue on web1")
	o.confirm("Clear", "Cleared shop/catalogue on")
	o.audited("caches clear", "shop/catalogue")
	if strings.Contains(o.weft("caches --instance web1 --json", "catalogue"), `"clears": 0`) { // a stall may add more
		o.Error("the cache was not cleared")
	}
}

func history(o operator) {
	o.weft("queue hold exports --at both")
	o.weft("queue release exports")
	o.visit("Events")
	o.focus("All kinds")
	o.press("q")
	o.see(rows("Events"), "released queue exports web2")
	o.miss(rows("Events"), "worker")

	o.visit("Audit log")
	o.see(rows("Audit log"), "admin", "console signin", "ok")
	o.fill("Action begins with", "queue hold")
	o.miss(rows("Audit log"), "console")
	o.see(rows("Audit log"), "admin", "queue hold", "exports")
	o.fill("Exact token name", "nobody")
	o.see(".empty", "No action matches")
}
