package console

import (
	"strconv"
	"syscall"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

func instances(o operator) {
	o.visit("Instances")
	o.activate("Drain web2")
	o.confirm("Drain", "web2 is drained")
	o.see(rows("Instances"), "web2", "drained")
	o.weft("instances", "running,drained")
	o.activate("Resume web2")
	o.told("web2 takes traffic again")
	o.see(rows("Instances"), "web2", "running")

	icm := o.second.Running("icm")
	o.activate("Restart web2")
	o.confirm("Restart", "Restarted web2")
	o.see(rows("Processes"), "icm web2 running", strconv.Itoa(o.second.Running("icm", icm)))

	o.weft("instance stop web2")
	o.activate("Start web2")
	o.told("Started web2")
	o.see(rows("Processes"), "shop/1 web2 running")
}

func processes(o operator) {
	o.visit("Instances")
	worker := o.system.Running("worker")
	o.activate("Restart shop/1 on web1")
	o.confirm("Restart", "Restarted shop/1 on web1")
	worker = o.system.Running("worker", worker)
	o.see(rows("Processes"), "shop/1 web1 running", strconv.Itoa(worker))

	testenv.Check(o, syscall.Kill(worker, syscall.SIGKILL))
	o.see(rows("Processes"), "shop/1 web1 running", strconv.Itoa(o.system.Running("worker", worker)))
	o.activate("Last exit of shop/1 on web1")
	o.see("dialog[open]", "killed")
	o.closeDialog()
	o.visit("Overview")
	o.see(".problems .notice", "shop/1 on web1 ended", "killed")
}

func releases(o operator) {
	shop := systemtest.BuildPlain(o, "examples/shop")
	o.system.Run("deploy", shop, hostile)
	o.visit("Applications")
	o.see(rows("Applications"), "shop running 2", "2 of 2")
	o.activate("Releases of shop")
	o.loaded("Releases")
	o.see(rows("Releases"), "2 current", hostileShown)

	o.activate("Roll back to release 1")
	o.confirm("Roll back", "release 1")
	o.see(rows("Releases"), "1 current")
	o.weft("apps --json", `"release": 1`)

	o.system.Run("deploy", "--canary", "10", shop, "third")
	o.activate("End trial of release 3")
	o.confirm("End trial", "release 1")
	o.system.Run("deploy", "--canary", "10", shop, "fourth")
	o.see(".tile", "Release 1 canary 4 at 10%")
	o.activate("Promote release 4")
	o.see("dialog[open]")
	o.system.Run("deploy", "--canary", "10", shop, "a colleague's")
	o.activate("Promote")
	o.see("dialog[open] [role=alert]", "Release 4 is no longer the canary")
	o.closeDialog()
	o.activate("Promote release 5")
	o.confirm("Promote", "release 5")
	o.see(rows("Placement"), "web2 5 1 of 1")

	o.activate("Stop shop")
	o.confirm("Stop", "stopped")
	o.see(".subject", "shop stopped")
	o.activate("Start shop")
	o.confirm("Start", "release 5")
	o.see(".subject", "shop running")

	o.until(`(name) => location.hash = "#/app?name=" + encodeURIComponent(name)`, hostile)
	o.see("[role=alert]", "no application", hostileShown)
	o.activate("Back to applications")
	o.loaded("Applications")
}
