package deploy_test

import (
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server"
)

func TestABadReleaseIsRolledBackEverywhereAndShowsItsStderr(t *testing.T) {
	t.Parallel()
	s := start(t, setup{instances: 3, config: noProbation})
	finish, v2 := s.load(s.urls()...), s.binary("v2")
	const fallback = "shop is rolled back to release 1"
	s.Begin("deploy", v2, "-fault", "step").Exits(1, "one-time step of release 2 failed", "no such column", fallback)
	s.Begin("deploy", v2, "-exits-on", "web1").Exits(1, "release 3 of shop failed on web1", `cannot read the price list \x1b[2J`, fallback)
	s.Begin("deploy", s.binary("v3"), "-exits-on", "web3").Exits(1, "web2: release 4 serves", "failed on web3", "web1: rolled back", "web2: rolled back", fallback)
	s.expectServing("v1")
	s.RefusedAsLate([]string{v2, "-fault", "unready"}, "not ready after", "the cache is cold", fallback)
	s.expectServing("v1")
	if versions := finish(); slices.Contains(versions, "v2") {
		t.Error("a release that never got ready has had a request")
	}

	s.Run("config", "set", "deploy.probation", "1m")
	onProbation := s.Begin("deploy", "--no-args", v2)
	testenv.Eventually(t, "the switch", func() bool { return s.instances[0].get("/") == "v2" })
	s.instances[0].get("/crash")
	onProbation.Exits(1, "just after the switch", "a late surprise", fallback)
	s.expectServing("v1")
	var states []string
	for _, release := range systemtest.List[server.ReleaseStatus](s.System, "releases", "shop") {
		states = append(states, release.State)
	}
	equal(t, slices.Compact(states), "current", "failed")
}

func TestDeploysAtOnceAKilledCommandAndAnAbort(t *testing.T) {
	t.Parallel()
	s := start(t, setup{instances: 2, config: noProbation})
	finish := s.load(s.urls()...)
	first := s.Begin("deploy", s.binary("v2"), "-gate", "web2")
	open := s.awaitGate()
	second := s.Begin("deploy", "--no-args", s.binary("v3"))
	second.AwaitOutput("waiting for the deploy of shop by admin")
	systemtest.Contains(t, s.Run("locks"), "weft.deploy")
	open()
	first.Exits(0, "shop serves release 2 on 2 instances")
	second.Exits(0, "shop serves release 3 on 2 instances")
	s.expectServing("v3")

	s.closeGate()
	killed := s.Begin("deploy", s.binary("v2"), "-gate", "web2")
	open = s.awaitGate()
	killed.Signal(syscall.SIGKILL)
	killed.Wait()
	open()
	s.awaitRolloutEnd()
	s.expectServing("v2")

	for _, gate := range []string{"web2", "v4"} { // halfway through the instances, and in the one-time step
		s.closeGate()
		aborted := s.Begin("deploy", s.binary(strings.Replace(gate, "web2", "v3", 1)), "-gate", gate)
		s.awaitGate()
		systemtest.Contains(t, s.Run("rollback", "shop"), "the deploy is aborted; shop is rolled back to release 4")
		aborted.Exits(1, "aborted by admin")
		s.expectServing("v2")
		waiter := testenv.Must(strconv.Atoi(s.noted("waiting")[0]))
		testenv.Eventually(t, "the aborted release's process to end", func() bool { return !systemtest.Alive(waiter) })
	}
	finish()
}

func TestTheCommandFollowsThroughACrashOfCentralServicesAtEachStage(t *testing.T) {
	t.Parallel()
	pgtest.Both(t, func(t *testing.T, url string) {
		s := start(t, setup{instances: 2, config: noProbation, database: url})
		finish := s.load(s.urls()...)
		crashAtGate := func(version string, args ...string) *systemtest.Process {
			s.closeGate()
			p := s.Begin(append([]string{"deploy", s.binary(version)}, args...)...)
			open := s.awaitGate()
			s.Crash("central")
			open()
			return p
		}
		crashAtGate("v2", "-gate", "v2").Exits(0, "central services are away", "shop serves release 2 on 2 instances")
		crashAtGate("v3", "-gate", "web2").Exits(0, "shop serves release 3 on 2 instances")
		s.expectServing("v3")
		crashAtGate("v2", "-gate", "web2", "-exits-on", "web2").Exits(1, "price list", "rolled back to release 3")
		s.expectServing("v3")

		s.Run("config", "set", "deploy.probation", "1s")
		p := s.Begin("deploy", "--no-args", s.binary("v4"))
		p.AwaitOutput("uploading")
		s.Crash("central")
		p.AwaitOutput("web2: release 5 serves")
		s.Crash("central")
		p.Exits(0, "shop serves release 5 on 2 instances")
		s.expectServing("v4")
		equal(t, s.noted("steps"), "v1", "v2", "v3", "v4")
		finish()
	})
}

func TestInstancesThatAreDownPausedOrNewEndOnTheRelease(t *testing.T) {
	t.Parallel()
	s := start(t, setup{instances: 4, config: noProbation})
	healthy, dying, paused, down := s.instances[0], s.instances[1], s.instances[2], s.instances[3]
	down.Run("stop")
	p := s.Begin("deploy", s.binary("v2"), "-gate", dying.name)
	open := s.awaitGate()
	newcomer := s.join()
	newcomer.AwaitServing()
	s.expectServing("v1", newcomer)
	paused.Signal(syscall.SIGSTOP)
	defer paused.Signal(syscall.SIGCONT)
	dying.Signal(syscall.SIGKILL)
	p.Exits(0, "web2 is down", "web3 is down", "web4 is down", "shop serves release 2 on 2 instances")
	s.expectServing("v2", healthy, newcomer)

	open()
	paused.Signal(syscall.SIGCONT)
	testenv.Eventually(t, "the paused instance to catch up", func() bool { return paused.get("/") == "v2" })
	for _, i := range []*instance{dying, down} {
		s.launch(i, i.Home)
		i.AwaitServing()
		testenv.Eventually(t, i.name+" to be ready", func() bool { return !strings.HasPrefix(i.get("/_weft/ready"), "503") })
		s.expectServing("v2", i)
	}
}

func TestADeployWaitsForADatabaseThatIsAway(t *testing.T) {
	t.Parallel()
	database := pgtest.Private(t)
	s := start(t, setup{instances: 2, config: noProbation, database: database.URL(t)})
	finish := s.load(s.urls()...)
	p := s.Begin("deploy", s.binary("v2"), "-gate", "web1")
	open := s.awaitGate()
	database.Stop(t)
	open()
	p.AwaitOutput("the change is held up")
	database.Start(t)
	p.Exits(0, "shop serves release 2 on 2 instances")
	s.expectServing("v2")
	s.awaitOrder("v2")
	equal(t, finish(), "v1", "v2")
}
