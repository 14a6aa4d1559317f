package console

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weft/weft/internal/testenv"
)

// pages are the titles, by the key that follows "g".
var pages = [][2]string{
	{"t", "Traffic"}, {"n", "Connections"}, {"i", "Instances"}, {"a", "Applications"}, {"q", "Queues"}, {"d", "Daemons"},
	{"l", "Locks"}, {"s", "Sessions"}, {"c", "Caches"}, {"e", "Events"}, {"u", "Audit log"}, {"o", "Overview"},
}

func (o operator) focusIs(name string) {
	o.Helper()
	o.until(`(name) => (document.activeElement.ariaLabel ?? document.activeElement.innerText).startsWith(name)`, name)
}

func keyboard(o operator) {
	o.visit("Overview")
	o.press("?")
	o.see("dialog[open]", "Audit log g u")
	o.closeDialog()
	o.press("gq")
	o.loaded("Queues")
	o.focusIs("Queues")
	o.press("jjjk", kb.Tab)
	o.focusIs("Hold exports on web2")

	// The button stays focused while its row changes and moves.
	o.until(`() => [...document.querySelectorAll(".sort")].find((b) => b.textContent === "State").click() ?? true`)
	o.see(rows("Queues")+":nth-child(2)", "exports", "web2")
	o.weft("queue hold exports --at exit --instance web2")
	o.see(rows("Queues")+":first-child", "exports", "web2", "held")
	o.focusIs("Release exports on web2")
	o.press(kb.Enter)
	o.confirm("Release", "Released")
	o.see(rows("Queues")+":nth-child(2)", "exports", "web2", "open")
	o.focusIs("Hold exports on web2")

	o.press("/", "exports") // each of these letters is a shortcut elsewhere
	o.count(rows("Queues"), 2)
	o.focusIs("Queue, application or instance")
	o.see(".connection", "Live")
	o.press(kb.Escape, "?")
	o.tick("Use single-key shortcuts")
	o.closeDialog()
	o.press("p")
	o.see(".connection", "Live")
	o.activate("Keyboard shortcuts")
	o.tick("Use single-key shortcuts")
	o.closeDialog()
}

func themes(o operator) {
	const isDark = `(want) => (getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128) + "" === want`
	o.visit("Caches")
	o.until(isDark, "false")
	o.activate("Dark theme")
	o.until(isDark, "true")
	o.open(o.system.AdminURL + "/#/caches")
	o.loaded("Caches")
	o.until(isDark, "true")
	o.press("t")
	o.until(isDark, "false")
}

func narrowAndNamed(o operator) {
	o.visit("Overview")
	o.do(chromedp.EmulateViewport(360, 640))
	defer o.do(chromedp.ResetViewport())
	for _, page := range pages {
		o.press("g", page[0])
		o.loaded(page[1])
		faults := call[[]string](o.tab, `() => [
			...(document.documentElement.scrollWidth > innerWidth ? ["the page is wider than the window"] : []),
			...[...document.querySelectorAll("a, button, input, select, [role=region]")]
				.filter((control) => !(control.ariaLabel || control.textContent.trim())).map((control) => "no name: " + control.outerHTML),
			...(document.body.innerText.match(/\b(undefined|NaN|null|Infinity|\[object).*/g) ?? []),
		]`)
		if len(faults) > 0 {
			o.Errorf("%s: %q", page[1], faults)
		}
	}
}

// polling counts the calls of a page whose timers run twenty times as fast.
func polling(o operator) {
	const (
		rests = `async () => { const before = calls; await new Promise((done) => setTimeout(done, 10000)); return calls === before; }`
		polls = `() => calls > 3`
	)
	o.visit("Caches")
	o.until(`() => {
		const {fetch, setTimeout} = window;
		window.calls = 0;
		window.fetch = (...args) => (calls++, fetch(...args));
		window.setTimeout = (f, ms, ...args) => setTimeout(f, ms / 20, ...args);
		return window.restore = () => Object.assign(window, {fetch, setTimeout});
	}`)
	defer o.until(`() => restore()`)
	o.press("r")
	o.until(polls)

	o.activate("Pause updates")
	o.see(".connection", "Paused")
	o.until(rests)
	o.until(`() => !(calls = 0)`)
	o.press("p")
	o.until(polls)

	inFront, closeIt := chromedp.NewContext(o.ctx, chromedp.WithNewWindow(false))
	defer closeIt()
	testenv.Check(o, chromedp.Do(inFront))
	o.until(`() => document.hidden`)
	o.until(rests)
	o.until(`() => !(calls = 0)`)
	closeIt()
	o.until(polls)
}

func readOnly(o operator) {
	token := strings.TrimSpace(string(testenv.Must(o.system.Command("token", "create", "viewer", "read").Output())))
	o.signIn(token)
	defer o.signIn("")
	o.see("header", "Read-only")
	for _, page := range pages {
		o.visit(page[1])
		if forbidden := o.shows(".empty", "This page needs the scope admin"); forbidden != (page[1] == "Sessions" || page[1] == "Audit log") {
			o.Errorf("%s is forbidden: %v", page[1], forbidden)
		}
		o.count(".actions button:not([aria-disabled], [aria-label^='Last exit'])", 0)
	}
	o.visit("Instances")
	o.activate("Drain web1")
	o.told("This needs the scope admin")
	o.count("dialog[open]", 0)

	o.excuse(`/v1/.*status of 401`)
	o.weft("token revoke viewer")
	o.see(".signin", "Sign in to Weft", "weft console")
	o.count("table", 0)
}

func signingInAndOut(o operator) {
	o.excuse(`/v1/.*status of 401`)
	link := o.link("")
	o.open(link)
	o.loaded("Overview")
	o.until(`() => !location.href.includes("link")`)
	key := call[string](o.tab, `() => localStorage.getItem("weft.key")`)
	o.activate("Sign out")
	o.see(".signin", "Sign in to Weft")
	o.until(`async (key) => (await fetch("/v1/whoami", {headers: {Authorization: "Console " + key}})).status === 401`, key)

	o.open(link)
	o.see(".signin [role=alert]", "link")
	o.until(`(link) => location.href = link`, o.link("")) // as if pasted into the same tab
	o.loaded("Overview")
}

const threeMembers = `{"members": [
	{"id": "a", "name": "db1", "address": "10.0.0.1:3200", "leader": true, "voter": true, "lag": 0, "reachable": true},
	{"id": "b", "name": "db2", "address": "10.0.0.2:3200", "leader": false, "voter": true, "lag": 1200, "reachable": true},
	{"id": "c", "name": "db3", "address": "10.0.0.3:3200", "leader": false, "voter": true, "lag": 0, "reachable": false}]}`

// throughProxy reaches the system through a proxy that can hang up, and that stands in for a cluster's list of members.
func throughProxy(o operator) {
	o.excuse(`/v1/.*(net::ERR_|status of 50)`)
	var cut atomic.Bool
	forward := httputil.NewSingleHostReverseProxy(testenv.Must(url.Parse(o.system.AdminURL)))
	forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case cut.Load():
			panic(http.ErrAbortHandler)
		case r.URL.Path == "/v1/cluster":
			_, _ = io.WriteString(w, threeMembers) // fails only when the browser has left
		default:
			forward.ServeHTTP(w, r)
		}
	}))
	defer proxy.Close()
	defer o.do(chromedp.Navigate("about:blank"))

	o.signIn("", "--url", proxy.URL)
	o.see(".central", "2 of 3 members in touch")
	o.see(".central li", "db1", "leader")
	o.see(".central li", "db2", "1,200 behind", "follower")
	o.see(".problems .notice", "db3 is unreachable")
	o.until(`() => /^\(\d+\) Overview/.test(document.title)`)

	o.visit("Queues")
	cut.Store(true)
	o.press("r")
	o.see("[role=alert]", "Central services do not answer", "What you see is from")
	o.see(".connection", "Reconnecting")
	o.see(".stale "+rows("Queues"), "exports")
	o.activate("Hold exports on web1")
	o.see("dialog[open]")
	o.activate("Hold")
	o.see("dialog[open] [role=alert]", "may have taken effect")
	o.closeDialog()

	cut.Store(false)
	o.see(".connection", "Live")
	o.count("main [role=alert], .stale", 0)
}
