package console

import (
	"strings"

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
	o.see("dialog[open]", "Audit log gu")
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

	o.press("/", kb.Backspace, "exports") // chromedp types the slash although the page refuses it; p, r and t are shortcuts elsewhere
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

// readOnly ends signed out, so the step after it signs in.
func readOnly(o operator) {
	token := strings.TrimSpace(string(testenv.Must(o.system.Command("token", "create", "viewer", "read").Output())))
	o.signIn(token)
	o.see("header", "Read-only")
	for _, page := range pages {
		o.visit(page[1])
		if forbidden := o.shows(".empty", "This page needs the scope admin"); forbidden != (page[1] == "Sessions" || page[1] == "Audit log") {
			o.Errorf("%s is forbidden: %v", page[1], forbidden)
		}
		o.count(".actions button:not([aria-disabled], [aria-label^='Last exit'])", 0)
	}
	o.visit("Daemons")
	o.see(rows("Daemons"), "schedule/")
	o.count(rows("Daemons")+" a", 0)
	o.visit("Instances")
	o.activate("Drain web1")
	o.told("This needs the scope admin")
	o.count("dialog[open]", 0)

	o.excuse(`/v1/.*status of 40[13]`)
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
	o.until(`(link) => location.href = link`, link)
	o.told("has been used", "still signed in as admin")
	o.activate("Dismiss")
}
