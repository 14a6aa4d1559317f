package console

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weft/weft/internal/testenv"
)

// browser is one tab of Chromium, and what its pages have complained of.
type browser struct {
	ctx context.Context

	mutex      sync.Mutex
	complaints []string
	excused    []*regexp.Regexp
}

func startBrowser(t testing.TB) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.StartTimeout(testenv.Patience), chromedp.WindowSize(1000, 700),
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("force-prefers-reduced-motion", true),
		chromedp.Flag("blink-settings", "preferredColorScheme=1")) // light, whatever the desktop has
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	b := &browser{ctx: ctx}
	messages := chromedp.Console(ctx) // with exceptions, failed loads and breaches of the content security policy
	go func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			b.mutex.Lock()
			b.complaints = append(b.complaints, fmt.Sprintf("%s %s: %s", message.Type, message.URL, message.Text))
			b.mutex.Unlock()
		}
	}()
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx) // release kills what does not close
		closeTab()
		release()
		b.report(t)
	})
	return b
}

// excuse allows complaints that match a pattern from now on: they may arrive after the step that caused them.
func (b *browser) excuse(pattern string) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.excused = append(b.excused, regexp.MustCompile(pattern))
}

func (b *browser) report(t testing.TB) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, complaint := range b.complaints {
		if !slices.ContainsFunc(b.excused, func(excuse *regexp.Regexp) bool { return excuse.MatchString(complaint) }) {
			t.Error("the browser's console has:", complaint)
		}
	}
	b.complaints = nil
}

// tab works the browser for one test, with the keyboard.
type tab struct {
	testing.TB
	*browser
}

func (t tab) do(steps ...chromedp.Action[chromedp.Void]) {
	t.Helper()
	run(t, chromedp.Steps(steps...))
}

func run[T any](t tab, action chromedp.Action[T]) T {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.ctx, testenv.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	testenv.Check(t, err)
	return result
}

// call runs a JavaScript function in the page.
func call[T any](t tab, function string, args ...string) T {
	t.Helper()
	return run(t, chromedp.Evaluate[T](fmt.Sprintf("(%s)(...%s ?? [])", function, testenv.Must(json.Marshal(args))), chromedp.EvalAwaitPromise))
}

// until waits for a JavaScript function to be true, and shows the page if it never is.
func (t tab) until(function string, args ...string) {
	t.Helper()
	t.eventually(fmt.Sprintf("%s of %q", function, args), func() bool {
		return call[bool](t, "async (...args) => !!(await ("+function+")(...args))", args...)
	})
}

// nextChange spares the browser looks at a page that is as it was. Not every condition is about the page, so it gives up soon.
const nextChange = `() => new Promise((done) => {
	const observer = new MutationObserver(done);
	observer.observe(document, {subtree: true, childList: true, attributes: true, characterData: true});
	setTimeout(() => done(observer.disconnect()), 400);
}).then(() => {})`

func (t tab) eventually(what string, condition func() bool) {
	t.Helper()
	var met bool
	defer func() {
		if !met {
			t.Log("the page says:\n", t.text("body"))
		}
	}()
	testenv.Eventually(t, what, func() bool {
		if met = condition(); !met {
			call[chromedp.Void](t, nextChange)
		}
		return met
	})
}

func (t tab) texts(selector string) []string {
	t.Helper()
	return call[[]string](t, `(selector) => [...document.querySelectorAll(selector)].map((e) => (e.innerText ?? e.textContent).replace(/\s+/g, " "))`, selector)
}

func (t tab) text(selector string) string {
	t.Helper()
	return strings.Join(t.texts(selector), "\n")
}

func (t tab) shows(selector string, parts ...string) bool {
	t.Helper()
	return slices.ContainsFunc(t.texts(selector), func(text string) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
	})
}

// see waits for one element that has all the texts.
func (t tab) see(selector string, parts ...string) {
	t.Helper()
	t.eventually(fmt.Sprintf("%s with %q", selector, parts), func() bool { return t.shows(selector, parts...) })
}

// miss waits until no element has all the texts.
func (t tab) miss(selector string, parts ...string) {
	t.Helper()
	t.eventually(fmt.Sprintf("no %s with %q", selector, parts), func() bool { return !t.shows(selector, parts...) })
}

// rows selects the rows of the table with a label.
func rows(label string) string { return fmt.Sprintf("[aria-label=%q] tbody tr", label) }

func (t tab) count(selector string, want int) {
	t.Helper()
	t.until(`(selector, want) => document.querySelectorAll(selector).length == want`, selector, fmt.Sprint(want))
}

// focus goes to the first control outside the menu whose accessible name begins with a text: in the dialog, if one is open.
func (t tab) focus(name string) {
	t.Helper()
	t.until(`(name) => {
		const controls = [...(document.querySelector("dialog[open]") ?? document).querySelectorAll("a:not(nav a), button, input, select, figure")];
		const found = controls.find((c) => (c.ariaLabel ?? (c.labels?.[0] ?? c).textContent).startsWith(name));
		found?.focus();
		found?.select?.();
		return found === document.activeElement;
	}`, name)
}

func (t tab) press(keys ...string) {
	t.Helper()
	t.do(chromedp.KeyEvent(strings.Join(keys, "")))
}

func (t tab) activate(name string) {
	t.Helper()
	t.focus(name)
	t.press(kb.Enter)
}

func (t tab) tick(name string) {
	t.Helper()
	t.focus(name)
	t.press(" ")
}

// fill replaces the text of a field.
func (t tab) fill(name, text string) {
	t.Helper()
	t.focus(name)
	t.press(kb.Backspace, text)
}

// confirm presses a dialog's button and waits for the outcome.
func (t tab) confirm(verb string, outcome ...string) {
	t.Helper()
	t.see("dialog[open]")
	t.activate(verb)
	t.miss("dialog[open]")
	t.told(outcome...)
}

// told waits for the outcome of an action. It reads a record, because a message leaves the page after a few seconds.
func (t tab) told(outcome ...string) {
	t.Helper()
	t.until(`(...parts) => outcomes.some((text) => parts.every((part) => text.includes(part))) && outcomes.splice(0)`, outcome...)
}

// leave closes the console, which would otherwise complain of a server that ends.
func (t tab) leave() {
	t.Helper()
	t.do(chromedp.Navigate("about:blank"))
}

// open loads the console afresh.
func (t tab) open(url string) {
	t.Helper()
	t.leave()
	t.do(chromedp.Navigate(url))
	t.until(`() => {
		window.outcomes = [];
		new MutationObserver((changes) => outcomes.push(...changes.flatMap((c) => [...c.addedNodes].map((n) => n.textContent))))
			.observe(document.getElementById("toasts"), {childList: true});
		return true;
	}`)
}

// visit follows the menu to a page and waits for its content.
func (t tab) visit(title string) {
	t.Helper()
	t.until(`(title) => {
		const link = [...document.querySelectorAll("nav a")].find((a) => a.textContent.startsWith(title));
		link?.click();
		return link;
	}`, title)
	t.loaded(title)
}

func (t tab) loaded(title string) {
	t.Helper()
	t.until(`(title) => document.querySelector("h1")?.textContent === title && document.querySelector(".content:not([aria-busy], .stale)")`, title)
}

func (t tab) closeDialog() {
	t.Helper()
	t.press(kb.Escape)
	t.miss("dialog[open]")
}
