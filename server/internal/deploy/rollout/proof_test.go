package rollout

import (
	"strings"
	"testing"

	"github.com/weft/weft/server/internal/catalog"
)

func TestAReleaseIsCommittedUntriedOnlyWhereNothingCouldTryIt(t *testing.T) {
	s := newSystem(t)
	s.expect(deploy("shop", "a"), "release 1 is untried", "shop has release 1")
	s.join("own")
	s.instances["own"].aside = true
	s.expect(deploy("shop", "b"), "release 2 is untried", "shop has release 2")

	s.join("one")
	s.expect(deploy("shop", "c"), "serves release 3 on 1 instance")
	s.instances["one"].skips = "is stopped"
	s.expect(deploy("shop", "exits"), "one: is stopped\nwaiting for an instance\nno instance is up to try release 4", "rolled back to release 3")
	s.instances["one"].up = false
	s.expect(deploy("shop", "exits"), "one is down", "no instance is up to try release 5")

	s.expect(order(catalog.Rollback, "shop"), "shop has release 2")
	s.run(order(catalog.Stop, "shop"))
	s.expect(deploy("shop", "d"), "shop has release 6, and stays stopped")
}

// after begins a request, lets it wait for a while, changes the system, and checks how the request ends.
func (s *system) after(r catalog.Request, change func(), want string) {
	s.Helper()
	id, _, _ := s.begin(r)
	for range 20 {
		s.advance(r.App)
	}
	change()
	if s.finish(); !strings.Contains(s.told(id), want) {
		s.Fatalf("%q is missing from:\n%s", want, s.told(id))
	}
}

func TestADeployWaitsForAnInstanceThatIsAboutToServe(t *testing.T) {
	s := newSystem(t)
	s.after(drop("shop", "a-step"), func() { s.join("one") }, "serves release 1")
	s.instances["one"].up = false
	s.after(deploy("shop", "b"), func() { s.join("one") }, "serves release 2")
	s.instances["one"].skips = "is starting"
	s.after(deploy("shop", "exits"), func() { s.instances["one"].skips = "" }, "release 3 of shop failed on one")
}

func TestAnInstanceThatRestartsAfterItsTurnTakesAnother(t *testing.T) {
	s := newSystem(t, "one", "two")
	s.run(deploy("shop", "a"))
	_, _, _ = s.begin(deploy("shop", "b"))
	for s.state.Apps["shop"].Rollout.Parts["two"].Phase != switched {
		s.advance("shop")
	}
	s.join("one")
	s.expectServing("one", "a[] map[]")
	s.finish()
	s.expectServing("one", "b[] map[]")
}

func TestAGiftThatHasFailedDoesNotSlipInAtTheNextStart(t *testing.T) {
	s := newSystem(t, "one")
	s.run(give("shop", "a"))
	broken := give("shop", "exits")
	broken.Deployment.Offline.Instance = "one"
	s.expect(broken, "rolled back to release 1")
	s.instances["one"].skips = "is starting"
	s.expect(broken, "release 3 repeats one that failed", "rolled back to release 1")
	s.instances["one"].skips = ""
	s.expect(broken, "release 4 of shop failed on one")
}

func drop(app string, digest catalog.Digest) catalog.Request {
	r := give(app, digest)
	r.Deployment.Offline = &catalog.Offline{Giver: "drop"}
	return r
}

func TestGivingTheSameAgainUndoesNoUndeploy(t *testing.T) {
	for _, gift := range []func(catalog.Digest) catalog.Request{
		func(digest catalog.Digest) catalog.Request { return give("shop", digest, "-password") },
		func(digest catalog.Digest) catalog.Request { return drop("shop", digest) },
	} {
		s := newSystem(t, "one")
		s.run(gift("a"))
		s.run(order(catalog.Undeploy, "shop"))
		if s.crash(); strings.Contains(text(s.state), "password") || s.state.Uses("a") {
			t.Fatal(text(s.state))
		}
		s.expect(gift("a"), "shop stays undeployed")
		s.expect(order(catalog.Undeploy, "shop"), "refused: there is no application")
		s.expect(deploy("shop", "b"), "serves release 1")
		s.expect(gift("a"), "keeps release 1")
		s.run(order(catalog.Undeploy, "shop"))
		s.expect(gift("c"), "serves release 1")
	}
	s := newSystem(t, "one")
	s.run(give("shop", "a"))
	s.run(order(catalog.Undeploy, "shop"))
	s.run(give("blog", "b"))
	s.expect(give("shop", "a"), "shop takes the place of blog", "serves release 1")
}

func TestAMistypedInstanceDoesNotStopAnApplication(t *testing.T) {
	s := newSystem(t, "web1")
	s.run(deploy("shop", "a"))
	s.expect(set("shop", "", "instances", "wbe1"), "refused", "did you mean web1?", "would run nowhere")
	s.expect(set("shop", "", "instances", "web1", "web2"), "web2 is down", "in force on 1 instance")
}
