package console

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

// failedCalls includes the tab's icon, which the browser fetches when it likes.
const failedCalls = `(/v1/|/logo\.svg).*(net::ERR_|status of (422|50[34]))`

// centralRestart also shows that a sign-in outlasts the process that gave it.
func centralRestart(o operator) {
	o.excuse(failedCalls)
	central := o.system.Running("central")
	o.visit("Instances")
	o.activate("Restart central")
	o.see("dialog[open]")
	o.activate("Restart")
	// The process may exit before its answer is out, and the browser may then ask its successor too.
	o.until(`() => outcomes.some((text) => text.includes("Restarting central")) || document.querySelector("dialog[open] [role=alert]")`)
	o.closeDialog()
	o.eventually("the successor's row", func() bool {
		return o.shows(rows("Processes"), "central", "running", strconv.Itoa(o.system.Running("central", central)))
	})
	o.see(".connection", "Live")
}

// disconnection reaches the system through a proxy that can hang up.
func disconnection(o operator) {
	o.excuse(failedCalls)
	var cut atomic.Bool
	forward := httputil.NewSingleHostReverseProxy(testenv.Must(url.Parse(o.system.AdminURL)))
	forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if cut.Load() {
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, r)
	}))
	defer proxy.Close()
	defer o.leave()

	o.signIn("", "--url", proxy.URL)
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

// cluster watches three members without an instance, through a follower, while the others die.
func cluster(o operator) {
	o.excuse(failedCalls)
	members := systemtest.UpCluster(o, 1, systemtest.Options{Database: pgtest.URL(o), Plain: true})
	defer o.leave()
	o.system = members.Members[0]
	o.signIn("") // while no election can cut that short
	leader, other := members.Add(), members.Add()
	testenv.Eventually(o, "another member to lead", func() bool {
		switch members.Leader() {
		case o.system:
			_ = o.system.Command("cluster", "transfer").Run() // the next round shows whether it worked
			return false
		case other:
			leader, other = other, leader
		}
		return true
	})
	o.see(".central", "3 of 3 members in touch", "leader", "follower")
	o.see(".branches", "No instance has joined")
	for _, page := range [][2]string{
		{"Traffic", "No requests in this period"}, {"Instances", "No instance has joined"}, {"Applications", "No applications"},
		{"Queues", "No queues"}, {"Daemons", "No daemons"}, {"Locks", "No lock is held"}, {"Caches", "No caches"},
	} {
		o.visit(page[0])
		o.see(".empty", page[1])
	}

	o.visit("Overview")
	leader.Signal(syscall.SIGKILL)
	o.see(".central", "2 of 3 members in touch", "leader", leader.Central+" unreachable")
	o.see(".problems .notice", "is unreachable")
	o.until(`() => /^\(\d+\) Overview/.test(document.title)`)

	other.Signal(syscall.SIGKILL)
	o.see(".connection", "Reconnecting")
	o.see("[role=alert]", "majority")
}
