package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/weft/weft/server/internal/catalog"
)

func drawRequest(t *rapid.T) catalog.Request {
	app := rapid.SampledFrom([]string{"shop", "shop", "shop", "blog"}).Draw(t, "app")
	digest := rapid.SampledFrom([]catalog.Digest{"a", "b", "c", "d-step", "e-step", "exits", "crashes", "exits-step", "badstep"}).Draw(t, "binary")
	return rapid.SampledFrom([]catalog.Request{
		deploy(app, digest), deploy(app, digest), deploy(app, digest), canary(app, digest, 10), give(app, digest), drop(app, digest),
		order(catalog.Rollback, app), rollbackTo(app, rapid.IntRange(1, 6).Draw(t, "to")), order(catalog.Promote, app),
		order(catalog.Stop, app), order(catalog.Start, app), order(catalog.Undeploy, app),
		set(app, "", "workers", fmt.Sprint(len(digest))), set(System, "", "http.queue_length", fmt.Sprint(len(digest))),
	}).Draw(t, "request")
}

// TestAnyOrderOfRequestsAndFaultsLeavesOneKnownRelease interleaves requests, the steps of their
// rollouts, crashes of central services, and instances that die and join.
func TestAnyOrderOfRequestsAndFaultsLeavesOneKnownRelease(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := []string{"one", "two", "three"}
		s := newSystem(t, names[:2]...)
		s.policy.KeepReleases, s.policy.Probation = 3, s.policy.Probation/4
		var begun []string
		for range rapid.IntRange(20, 90).Draw(t, "turns") {
			switch turn, running := rapid.IntRange(0, 19).Draw(t, "turn"), s.running(); {
			case turn < 14 && len(running) > 0:
				s.advanceAndCheck(rapid.SampledFrom(running).Draw(t, "rollout"))
			case turn < 17:
				if id, reception, err := s.begin(drawRequest(t)); err == nil && reception.Progress != nil && !reception.Progress.Ended {
					begun = append(begun, id)
				}
			case turn == 17:
				for _, app := range running { // the calls have had their effect, and their answers are lost
					if s.pending[app].Verb != Step && rapid.Bool().Draw(t, "carried out") {
						s.carryOut(app, s.pending[app])
					}
				}
				s.crash()
			default:
				if name := rapid.SampledFrom(names).Draw(t, "instance"); s.instances[name] != nil && s.instances[name].up {
					s.instances[name].up = false
				} else {
					s.join(name)
				}
			}
			for name := range s.instances {
				s.describe(name)
			}
		}
		s.finish()
		for _, id := range begun {
			if !s.endings[id].Ended {
				t.Fatalf("%s has no answer", id)
			}
		}
		for name := range s.instances {
			if got, want := text(s.describe(name)), text(s.state.Describe("newcomer")); got != want || strings.Contains(got, "candidate") {
				t.Fatalf("%s is to run %s, and a new instance %s", name, got, want)
			}
		}
	})
}

func (s *system) advanceAndCheck(name string) {
	before, pending := s.state.Apps[name], s.pending[name]
	r := before.Rollout
	if pending.Verb == Step && s.steps[name+string(pending.Step.Application.Release.Binary.Digest)] > 0 {
		s.Fatalf("the step of %s runs again", text(pending.Step))
	}
	s.advance(name)
	ending, after := s.endings[r.Request], s.state.app(name)
	if !ending.Ended {
		return
	}
	want := r.Next[name]
	if ending.Failed {
		want = before.Target
	} else if r.Action == catalog.Undeploy {
		maps.DeleteFunc(s.steps, func(key string, _ int) bool { return strings.HasPrefix(key, name) })
	}
	got := after.Target
	if got.Previous() != want.Previous() || len(after.Releases) > max(s.policy.KeepReleases, 4) {
		s.Fatalf("pruning has left %s of %s", text(after), text(want))
	}
	if got.Earlier, want.Earlier = nil, nil; text(got) != text(want) {
		s.Fatalf("%s has left %s, not %s", text(ending), text(got), text(want))
	}
	for instance, i := range s.instances {
		serving, told := i.serving[name], s.told(r.Request)
		if strings.Contains(told, instance+" is down") || strings.Contains(told, instance+": cannot go back") {
			continue
		}
		if !i.up || serving.Release.Number != got.Release || newest(serving).Number != cmp.Or(got.Canary, got.Release) {
			s.Fatalf("after %q, %s is not named and serves %s", told, instance, text(serving))
		}
	}
	binary := after.Release(r.Release).Binary
	if !ending.Failed && r.IsNew && r.Giver == "" && is(binary, "exits") && !got.Stopped {
		s.Fatalf("a release that exits was committed: %s", text(after))
	}
	for instance, i := range s.instances { // the push
		if i.up {
			s.catchUp(instance)
		}
	}
}
