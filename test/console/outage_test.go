package console

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

const failedCalls = `/v1/.*(net::ERR_|status of 50[34])`

// centralRestart also shows that a sign-in outlasts the process that gave it.
func centralRestart(o operator) {
	o.excuse(failedCalls)
	central := o.system.Running("central")
	o.visit("Instances")
	o.activate("Restart central")
	o.confirm("Restart", "Restarting central")
	o.see(rows("Processes"), "central", "running", strconv.Itoa(o.system.Running("central", central)))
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
	members := systemtest.UpCluster(o, 3, systemtest.Options{Database: pgtest.URL(o), Plain: true})
	defer o.leave()
	leader := members.Leader()
	others := slices.DeleteFunc(slices.Clone(members.Members), func(m *systemtest.System) bool { return m == leader })
	o.system = others[0]
	o.signIn("")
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

	others[1].Signal(syscall.SIGKILL)
	o.see(".connection", "Reconnecting")
	o.see("[role=alert]", "majority")
}
