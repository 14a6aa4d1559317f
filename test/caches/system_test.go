package caches

import (
	"syscall"
	"testing"

	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
)

// twoInstances returns central services, and the worker and controller of each of two instances.
func twoInstances(t *testing.T, args ...string) (central *systemtest.System, w [2]worker, instances [2]*systemtest.System) {
	central = systemtest.Up(t, systemtest.Options{Plain: true, Config: quickDeploys})
	names := []string{"a", "b"}
	for i, name := range names {
		instances[i] = systemtest.Launch(t, systemtest.Options{Join: central.Central, Token: central.Token("admin"), Flags: []string{"--instance", name}, Plain: true})
		instances[i].AwaitOutput(`msg=joined `)
		instances[i].Running("icm")
	}
	central.Run(append([]string{"deploy", systemtest.BuildPlain(t, subject), "--"}, args...)...)
	for i, name := range names {
		w[i] = workers(t, instances[i], name, "subject", 1)[0]
	}
	return central, w, instances
}

func TestInvalidationReachesEveryInstance(t *testing.T) {
	t.Parallel()
	central, w, instances := twoInstances(t, "-label=1")
	here, there := w[0], w[1]
	for range 50 {
		there.fill("v")
		here.expect("/plain/invalidate/k", "ok")
		there.holds("", "v")
		here.expect("/kept/clear/all", "ok")
		there.holds("", "")
	}
	here.fill("here")
	there.fill("there")
	here.holds("here", "here")

	resume := systemtest.Pause(t, there.pid) // the controller needs no worker
	here.expect("/plain/invalidate/k", "ok")
	resume()
	there.holds("", "there")

	resume = systemtest.Pause(t, instances[1].PID())
	here.expect("/kept/invalidate/k", "ok")
	resume()
	there.awaitMiss("/kept/get/k")

	there.fill("v")
	central.Run("deploy", "--create", "--name", "other", systemtest.BuildPlain(t, subject))
	workers(t, instances[0], "a", "other", 1)[0].expect("/kept/clear/all", "ok")
	there.holds("v", "v")
	if rows := listed(central); len(rows) != 8 || rows[0].Instance != "a" || rows[7].Instance != "b" {
		t.Errorf("listed %+v", rows)
	}
	systemtest.Contains(t, central.Run("caches", "clear", "subject", "kept"), "on a\n", "on b\n")
	there.holds("v", "")

	// Central services forget what was announced, so an instance may have missed some.
	testenv.Check(t, syscall.Kill(central.Running("central"), syscall.SIGKILL))
	there.awaitMiss("/plain/get/k")
}

func TestAnInstanceOutOfTouch(t *testing.T) {
	t.Parallel()
	central, w, instances := twoInstances(t, "-max-stale=2s", "-step-waits") // a step is always out of touch
	here, there := w[0], w[1]

	there.fill("v")
	resume := systemtest.Pause(t, instances[1].PID())
	here.expect("/plain/invalidate/k", "ok")
	there.awaitMiss("/plain/get/k") // with no help from its controller
	resume()

	resume = systemtest.Pause(t, central.Running("central"))
	here.fill("v")
	there.fill("v")
	systemtest.Contains(t, here.ask("/plain/invalidate/k"), "other instances may not have the invalidation yet")
	here.expect("/plain/get/k", "")
	there.awaitMiss("/plain/get/k")
	testenv.Eventually(t, "a value that is stored meanwhile", func() bool {
		return there.ask("/plain/set/k?value=new") == "ok" && there.ask("/plain/get/k") == "new"
	})
	resume()
}

func TestAFailedInvalidationIsMadeUpFor(t *testing.T) {
	t.Parallel()
	central, w, _ := twoInstances(t, "-label=1")
	here, there := w[0], w[1]
	there.expect("/plain/set/other?value=v", "ok")
	resume := systemtest.Pause(t, central.Running("central"))
	systemtest.Contains(t, here.ask("/plain/invalidate/k"), "other instances may not have the invalidation yet")
	resume()
	there.awaitMiss("/plain/get/other")
}
