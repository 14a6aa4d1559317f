package levels

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

func TestRestartingBringsBackNoFailedReleaseAndNoUndeployedApplication(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.build(".weft/drop/blog", "one")
	h.start(h.build("shop", "one"))
	for _, app := range []string{"shop", "blog"} {
		worker := h.Await("worker", "to run", func(row server.ProcessStatus) bool { return row.App == app && row.State == "running" })
		equal(t, string(testenv.Must(os.ReadFile(fmt.Sprintf("/proc/%d/comm", worker.PID)))), app+"\n")
	}
	h.Run("undeploy", "blog")
	h.put("bad.fail", nil)
	h.build("shop", "bad")
	equal(t, h.Command("restart", "shop").Run() != nil, true)

	h.start("./shop")
	equal(t, h.get("/"), "one")
	h.AwaitText("blog stays undeployed", "repeats one that failed")
	h.remove("bad.fail")
	h.Run("restart", "shop")
	equal(t, h.get("/"), "bad")

	h.Run("undeploy", "shop")
	h.settle(`"applications": []`)
	h.launch("./shop")
	h.AwaitOutput("has no application")
	h.AwaitText("shop stays undeployed")
	h.stop()
	h.put(".weft/system.db", []byte(strings.Repeat("damage", 1000)))
	h.launch("./shop")
	h.AwaitOutput("starting from nothing")
}

func TestOnlyAnInstanceThatRunsAReleaseVouchesForIt(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.options.Deployed, h.options.Flags = false, nil
	h.put(".weft/drop/shop", binary(t, stepped, "one"))
	h.launch()
	h.Central = h.AwaitOutput(`msg="central services are up" at=(\S+) `)[1]
	h.AwaitOutput("waiting for an instance")
	a, own := h.joiner("a"), h.joiner("own")
	a.start()
	equal(t, a.get("/"), "one")
	own.start(own.build("other", "local"))
	a.stop()

	next := h.build("upload", "two")
	output, _ := h.Command("deploy", "--name", "shop", "--timeout", "200ms", next).CombinedOutput()
	contains(t, string(output), "a is down", "no instance is up to try release 2", "rolled back to release 1")

	deploy := systemtest.Start(t, h.Command("deploy", "--name", "shop", next))
	deploy.AwaitOutput("waiting for an instance")
	a.start()
	equal(t, deploy.Wait(), 0)
	contains(t, deploy.Output(), "shop serves release 3 on 1 instance")
	equal(t, a.get("/"), "two")
}

func TestARestartDuringADeployStartsWithTheOldRelease(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.start(h.build("shop", "one"))
	h.settle()
	h.put("two.hold", nil)
	deploy := systemtest.Start(t, h.Command("deploy", "--name", "shop", h.build("upload", "two")))
	h.Await("worker", "to be on trial", func(row server.ProcessStatus) bool { return row.Release == 2 })
	h.Signal(syscall.SIGKILL)
	h.Wait()
	h.start("./shop")
	equal(t, h.get("/"), "one")
	h.remove("two.hold")
	equal(t, deploy.Wait(), 0)
	equal(t, h.get("/"), "two")
}

func TestUpServesWhileDeploysAreHeldOff(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.start(h.build("shop", "one"))
	holder := systemtest.Start(t, h.Command("lock", "--ttl", "1m", "weft.deploy", "shop", "--", "sh", "-c", "echo held; exec sleep 600"))
	holder.AwaitOutput("held")
	h.start(h.build("shop", "two"))
	equal(t, h.get("/"), "one")
	h.AwaitOutput("not deployed yet: it waits for the lock weft.deploy")
	holder.Signal(syscall.SIGTERM)
	h.awaitAnswer("/", "two")
}
