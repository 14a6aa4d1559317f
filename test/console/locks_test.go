package console

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
)

func (o operator) dial(label string) *client.Client {
	o.Helper()
	c, err := client.Dial(o.Context(), o.system.Central, client.WithToken(o.system.Token("client")), client.WithLabel(label), client.WithTTL(10*time.Minute))
	testenv.Check(o, err)
	o.Cleanup(func() { c.Close() })
	return c
}

func (o operator) lock(c *client.Client, requests ...client.Request) *client.Lock {
	o.Helper()
	lock, err := c.Lock(o.Context(), requests...)
	testenv.Check(o, err)
	return lock
}

// locks has a request of the shop wait for a lock, finds the holder from the waiter, and removes that lock alone.
func locks(o operator) {
	holder := o.dial(hostile)
	bystander := o.lock(holder, client.Exclusive(hostile, hostile, ""))
	inTheWay := o.lock(holder, client.Exclusive("stock", "linen"))
	answer := o.request("/stock/linen", "blocked"+markup, url.Values{"change": {"1"}})

	o.visit("Locks")
	o.see(rows("Held locks"), hostileShown+" "+hostileShown)
	o.see(rows("Held locks"), "stock linen", hostileShown, "1 waiting")
	o.count("main img", 0)
	o.activate("Largest holders")
	o.see(rows("Largest holders"), hostileShown)
	o.activate(markup)
	o.see(".pager", "2 found")
	o.see(rows("Held locks"), "stock linen", "1 waiting")
	o.activate("Remove the filter owner")
	o.miss(".chip", "owner")
	o.activate("Waiting")
	o.see(rows("Waiters"), "stock linen", "shop/1")
	o.activate("Who holds stock linen")
	o.count(rows("Held locks"), 1)

	o.activate("Remove stock linen")
	o.see("dialog[open]", hostileShown, strconv.FormatUint(inTheWay.Token(), 10))
	o.press(kb.Enter) // a second Enter must not confirm
	o.miss("dialog[open]")
	o.weft("locks --waiters", "linen")

	o.activate("Remove stock linen")
	o.confirm("Remove", "Removed the lock")
	o.expect(answer, http.StatusOK)
	o.see(".empty", "No lock matches")
	o.until(`() => document.activeElement.ariaLabel === "Held locks"`)
	if bystander.Context().Err() != nil {
		o.Error("another lock of the holder was removed too")
	}

	o.visit("Locks")
	o.fill("Name, key, label or host", "onerror")
	o.see(".pager", "1 found")
	o.activate("Remove " + markup)
	o.confirm("Remove", "Removed the lock")
	o.eventually("the holder to be told", func() bool { return bystander.Context().Err() != nil })

	o.visit("Traffic")
	o.see(rows("Slowest requests"), "POST /stock/linen", "200")
	o.activate("Details of blocked")
	o.see("dialog[open]", "Lock wait", "blocked"+markup)
	o.closeDialog()
}

func manyLocks(o operator) {
	var requests []client.Request
	for i := range 250 {
		requests = append(requests, client.Exclusive("orders", "#"+strconv.Itoa(i)))
	}
	o.lock(o.dial("import"), append(requests, client.Shared("prices"))...)

	o.visit("Locks")
	o.count(rows("Held locks"), 100)
	first := o.texts(".key")
	o.activate("Next")
	o.eventually("the second page", func() bool {
		second := o.texts(".key")
		return len(second) == 100 && !slices.ContainsFunc(second, func(key string) bool { return slices.Contains(first, key) })
	})

	o.activate("Largest holders")
	o.see(rows("Largest holders"), "import", "251")
	o.activate("import")
	o.see(".pager", "100 of 251 matches")
	o.activate("prices")
	o.see(".pager", "1 found")
	o.activate("Remove the filter name prices")
	o.see(".pager", "100 of 251 matches")
	o.fill("Name, key, label or host", "#24")
	o.see(".pager", "11 found")
	o.activate("Lock")
	o.see(rows("Held locks")+":first-child", "orders #24 ")

	o.excuse(`/v1/(locks/search|waiters)\?.*owner=nobody.*status of 400`)
	o.until(`() => location.hash = "#/locks?owner=nobody"`)
	o.see("[role=alert]", `"owner"`)
	o.activate("Clear the filters")
	o.loaded("Locks")
}
