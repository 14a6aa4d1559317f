package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// This file keeps a release that no instance has tried from becoming the one that all of them start with.

// awaitProof is the last step forward. It fails a new release that has served nowhere, unless there is nowhere to try it.
func (s *State) awaitProof(app *App, w World, timeout time.Duration) (_ Action, found bool) {
	r := app.Rollout
	// A given binary is kept even if it crashes, until it is known to fail.
	if !r.IsNew || !r.Switched.IsZero() || app.next().Stopped || r.Giver != "" && !r.Retried {
		return Action{}, false
	}
	couldTry := func(name string) bool { return includes(r.Instances, name) && r.Parts[name].Phase != aside }
	if !r.Doubt && !r.Retried && !slices.ContainsFunc(slices.AppendSeq(slices.Clone(w.Known), maps.Keys(r.Parts)), couldTry) {
		r.warn("no instance runs %s yet, so release %d is untried", app.Name, r.Release)
		return Action{}, false
	}
	giverWaits := r.Giver != "" && r.Stepper != "" // its instance does not start before this has ended
	if !giverWaits && r.mayWait(w.Now, min(timeout, absenceWait)) {
		for _, name := range r.in(skipped) {
			part := r.Parts[name]
			part.Phase = prepared
			r.Parts[name] = part
		}
		return r.awaitInstance(), true
	}
	s.fail(r, w.Now, r.whyUntried(giverWaits))
	return Action{}, false
}

func (r *Rollout) whyUntried(giverWaits bool) string {
	switch {
	case r.Retried && giverWaits:
		return fmt.Sprintf("release %d repeats one that failed; weft restart or weft deploy tries it beside the old one", r.Release)
	case r.Doubt:
		return fmt.Sprintf("the deploy was interrupted before any instance had shown that release %d serves", r.Release)
	}
	return fmt.Sprintf("no instance is up to try release %d; start one, and deploy again", r.Release)
}

// mayWait reports whether the rollout has waited for an instance for less than a time.
func (r *Rollout) mayWait(now time.Time, patience time.Duration) bool {
	r.waitingSince = cmp.Or(r.waitingSince, now)
	return now.Sub(r.waitingSince) < patience
}

func (r *Rollout) awaitInstance() Action {
	r.noteOnce("waiting for an instance")
	return Action{Verb: Check, Pause: checkPause}
}
