package rollout

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/config"
)

func (s *system) expectServing(instance, want string) {
	s.Helper()
	serving := s.instances[instance].serving["shop"]
	if got := fmt.Sprint(serving.Release.Binary.Digest, serving.Release.Args, serving.Release.Env); got != want {
		s.Fatalf("%s serves %s, not %s", instance, got, want)
	}
}

func TestEachRollbackGoesFurtherBack(t *testing.T) {
	s := newSystem(t, "one", "two")
	s.expect(deploy("shop", "a"), "one: release 1 serves\ntwo: release 1 serves\nshop serves release 1 on 2 instances")
	s.expect(deploy("shop", "b"), "serves release 2")
	s.expect(deploy("shop", "exits"), "release 3 of shop failed on one: exit status 1\n  panic\nshop is rolled back to release 2")
	s.expect(deploy("shop", "c"), "serves release 4")
	s.expect(deploy("shop", "c"), "serves release 5")
	s.expect(order(catalog.Rollback, "shop"), "serves release 2")
	s.expect(order(catalog.Rollback, "shop"), "serves release 1")
	s.expect(order(catalog.Rollback, "shop"), "refused: shop has no release before 1")
	s.expect(rollbackTo("shop", 5), "serves release 5")
	s.expect(rollbackTo("shop", 5), "has release 5 already")
	s.expect(rollbackTo("shop", 9), "refused: shop has no release 9")
	s.expect(order(catalog.Rollback, "shop"), "serves release 1")
	s.expect(order(catalog.Rollback, "shpo"), `refused: there is no application "shpo" (did you mean shop?)`)
}

func TestArgumentsAndEnvironmentCarryOver(t *testing.T) {
	s := newSystem(t, "one")
	r := deploy("shop", "a")
	r.Deployment.Args, r.Deployment.Env = []string{"-v"}, map[string]string{"A": "1", "B": "2"}
	s.run(r)
	r = deploy("shop", "b")
	r.Deployment.Env, r.Deployment.UnsetEnv = map[string]string{"C": "3"}, []string{"A"}
	s.run(r)
	s.expectServing("one", "b[-v] map[B:2 C:3]")
	r.Deployment.Args = []string{}
	s.run(r)
	s.expectServing("one", "b[] map[B:2 C:3]")
	s.run(rollbackTo("shop", 1))
	s.expectServing("one", "a[-v] map[A:1 B:2]")

	r.Deployment.Env = map[string]string{"A=B": ""}
	s.expect(r, "refused", "cannot name a variable")
	r.Deployment.CanaryPercent = 5
	s.expect(r, "refused", "cannot name a variable")
	r.Deployment.Env = map[string]string{"LONG": strings.Repeat("x", MaxReleaseText)}
	s.expect(r, "refused", "the limit is 65536")
}

func TestACanaryIsWidenedPromotedOrEnded(t *testing.T) {
	s := newSystem(t, "one")
	s.expect(canary("shop", "a", 10), "refused: shop has no release to run beside a canary")
	s.run(deploy("shop", "a"))
	s.expect(order(catalog.Promote, "shop"), "refused: shop has no canary")
	s.expect(canary("shop", "b", 10), "10% from release 2 and the rest from 1")
	s.expect(canary("shop", "b", 50), "50% from release 2")
	s.expect(canary("shop", "crashes", 50), "signal: killed")
	s.expect(order(catalog.Rollback, "shop"), "shop serves release 1 on")
	s.run(canary("shop", "c", 1))
	s.expect(order(catalog.Promote, "shop"), "shop serves release 4 on")
	s.expect(order(catalog.Rollback, "shop"), "shop serves release 1 on")
}

func TestARollbackAbortsADeployAndASecondDeployWaits(t *testing.T) {
	s := newSystem(t, "one", "two")
	s.run(deploy("shop", "a"))
	s.run(deploy("shop", "b"))
	id, _, _ := s.begin(deploy("shop", "c"))
	for s.instances["one"].serving["shop"].Release.Number != 3 {
		s.advance("shop")
	}
	s.expect(deploy("shop", "d"), "waits for the deploy of shop by tester")
	s.expect(set(System, "", "http.queue_length", "5"), "waits for the deploy of shop")
	s.expect(order(catalog.Rollback, "shop"), "one: rolled back", "the deploy is aborted; shop is rolled back to release 2")
	if !s.endings[id].Failed || !strings.Contains(s.told(id), "aborted by tester") {
		t.Fatalf("the deploy was told %q", s.told(id))
	}
	s.expectServing("one", "b[] map[]")
	s.expectServing("two", "b[] map[]")
}

func TestTheStepRunsOnceForEachBinary(t *testing.T) {
	s := newSystem(t, "one", "two")
	s.expect(deploy("shop", "a-step"), "one: running the one-time step")
	s.run(deploy("shop", "b-step"))
	s.run(order(catalog.Rollback, "shop"))
	s.run(deploy("shop", "b-step"))
	if got := fmt.Sprint(s.steps); got != "map[shopa-step:1 shopb-step:1]" {
		t.Fatal(got)
	}
	s.expect(deploy("shop", "badstep"), "the one-time step of release 4 failed on one: no such table")
	s.instances["one"].up, s.instances["two"].up = false, false
	s.expect(deploy("shop", "c-step"), "no instance is up to run it")
}

func TestAReleaseThatMayHaveKilledItsOnlyInstanceIsNotCommitted(t *testing.T) {
	s := newSystem(t, "one")
	s.run(deploy("shop", "a"))
	id, _, _ := s.begin(deploy("shop", "b"))
	for s.pending["shop"].Verb != Apply {
		s.advance("shop")
	}
	s.instances["one"].up = false
	if s.finish(); !strings.Contains(s.told(id), "interrupted before any instance had shown that release 2 serves") {
		t.Fatal(s.told(id))
	}
}

func TestGivingTheSameAgainUndoesNoDeploy(t *testing.T) {
	s := newSystem(t, "one")
	s.run(give("shop", "a"))
	s.run(deploy("shop", "b"))
	s.expect(give("shop", "a"), "keeps release 2")
	s.run(give("shop", "a", "-v"))
	s.expectServing("one", "b[-v] map[]")
	s.run(give("shop", "c", "-v"))
	s.expectServing("one", "c[-v] map[]")

	s.expect(give("shop", "badstep"), "release 5 failed")
	s.expect(give("shop", "badstep"), "release 6 failed")
	s.run(deploy("shop", "d"))
	s.expect(give("shop", "badstep"), "keeps release 7")
}

func TestAGivenApplicationTakesThePlaceOfTheOneBefore(t *testing.T) {
	s := newSystem(t, "one")
	expect := func(name string, inService bool) {
		t.Helper()
		if app := s.instances["one"].serving[name]; app.Stopped == inService || app.Default != inService {
			t.Fatalf("%s is %s", name, text(app))
		}
	}
	s.run(give("a", "a"))
	s.expect(give("b", "b"), "b takes the place of a")
	expect("a", false)
	expect("b", true)
	s.run(give("a", "a"))
	expect("a", true)
	expect("b", false)
	s.run(order(catalog.Stop, "a"))
	if s.expect(give("a", "a"), "keeps release 1"); !s.state.Apps["a"].Target.Stopped {
		t.Fatal("giving it again has undone weft stop")
	}
}

func TestARouteHasOneApplicationOnEachInstance(t *testing.T) {
	s := newSystem(t, "one", "two")
	s.run(deploy("shop", "a"))
	unasked := deploy("shpo", "a")
	unasked.Deployment.Create = false
	s.expect(unasked, "refused", "did you mean shop?", "--create")
	s.expect(deploy("blog", "b"), "blog has no HTTP route")
	s.expect(set("blog", "", "routes", "/"), "refused: shop has the route / already")
	s.expect(set("blog", "two", "routes", "/"), "refused: shop has the route / already")
	s.expect(set("shop", "", "instances", "one"), "in force on 1 instance")
	s.expect(set("blog", "two", "routes", "/"), "in force")
	s.expect(set("shop", "", "instances", "one", "two"), "refused: blog has the route / already")

	_, _, _ = s.begin(set("blog", "", "routes", "/api"))
	s.expect(set("shop", "", "routes", "/api"), "refused: blog has the route /api already")
}

func TestSettingsAreSetAndUnset(t *testing.T) {
	s := newSystem(t, "one")
	s.run(deploy("shop", "a"))
	s.run(set("shop", "", "env.A", "1"))
	s.expect(set("shop", "", "env.A", "1"), "so already")
	s.run(set("shop", "", "env.B", "2"))
	s.run(set("shop", "other", "workers", "2"))
	if got := text(s.state.Describe("one").Settings); !strings.Contains(got, "env.B") || strings.Contains(got, "workers") {
		t.Fatal(got)
	}
	s.expect(set("shop", "", "workers", "-1"), "refused", "app.workers")
	unset := catalog.Request{Kind: catalog.Configure, App: "shop", Unset: []config.Setting{{Scope: config.Scope{App: "shop"}, Key: "app.env"}}}
	s.expect(unset, "in force")
	s.expect(unset, "refused: app.env is not stored")
	unset.App = System
	s.expect(unset, "refused: one change holds the settings of one application")
	if s.expect(order(catalog.Undeploy, "shop"), "is removed"); len(s.state.Settings()) > 0 || s.state.Uses("a") {
		t.Fatal(text(s.state))
	}
}

func TestFailedDeploysPushNoGoodReleaseOut(t *testing.T) {
	s := newSystem(t, "one")
	s.policy.KeepReleases = 4
	for _, digest := range []catalog.Digest{"a", "b", "c", "d", "exits", "exits", "exits"} {
		s.run(deploy("shop", digest))
	}
	var kept []string
	for _, r := range s.state.Apps["shop"].Releases {
		kept = append(kept, fmt.Sprint(r.Number, " ", s.state.Apps["shop"].StateOf(r)))
	}
	if got := strings.Join(kept, ", "); got != "2 old, 3 previous, 4 current, 7 failed" {
		t.Fatal(got)
	}
}

func TestTheNumberOfApplicationsIsLimited(t *testing.T) {
	s := newSystem(t, "one")
	s.state.Apps = map[string]*App{}
	for i := range MaxApps - 1 {
		name := fmt.Sprint("app", i)
		s.state.Apps[name] = &App{Name: name, Target: Target{Release: 1}, Releases: []Release{{Release: catalog.Release{Number: 1}}}}
	}
	s.policy.Probation = 0
	s.expect(deploy("broken", "exits"), "broken is not deployed")
	s.expect(deploy("last", "a"), "last serves release 1")
	s.expect(deploy("more", "a"), "refused: a system has at most 256 applications")
}
