package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/config"
)

const (
	// checkPause is the time between two looks at the workers during probation.
	checkPause = 100 * time.Millisecond
	// joinPause is the time between two looks for an instance that is about to join.
	joinPause = 10 * time.Millisecond
	// absenceWait is how long a deploy that finds no instance up waits for one that is starting or joining again.
	absenceWait = 10 * time.Second
)

// Instance is a member that is an instance.
type Instance struct {
	Name         string
	Since        time.Time
	Applications []string
}

// World is what a decision depends on beside the State.
type World struct {
	Now    time.Time
	Live   []Instance
	Known  []string // instances that have been members lately
	Policy config.Deploy
}

// Verb is what an Action does.
type Verb string

// The verbs.
const (
	Prepare Verb = "prepare" // call catalog.Prepare
	Step    Verb = "step"    // call catalog.RunStep
	Apply   Verb = "apply"   // call catalog.Report if Survey is set, and then catalog.Apply
	Check   Verb = "check"   // call catalog.Report
	End     Verb = "end"     // store Endings
)

// Action is calls to instances, which the caller makes all at once, after a pause.
type Action struct {
	Verb      Verb
	Pause     time.Duration
	Instances []string
	Timeout   time.Duration
	Binary    catalog.Binary // of Prepare
	Step      catalog.Step
	Survey    bool
	// Undoing says that the action belongs to the way back, which an abort does not interrupt.
	Undoing bool
	// Endings are the answers for the rollout's requests, by their IDs.
	Endings map[string]catalog.Progress
}

// Resume notes that the caller has crashed or lost its lock, and that another owner holds that now.
func (s *State) Resume(name, owner string) {
	r := s.edit(name).Rollout
	r.Owner, r.Doubt, r.checked = owner, true, time.Time{}
}

// fail turns the rollout round: from now on every instance is described the old state.
func (s *State) fail(r *Rollout, now time.Time, reason string) {
	if r.Failure == "" {
		r.Failure = reason
		s.Touch(now)
	}
}

// Next returns what an application's rollout needs done next.
func (s *State) Next(name string, w World) Action {
	app := s.edit(name)
	r := app.Rollout
	timeout := cmp.Or(r.ReadyTimeout, time.Duration(w.Policy.ReadyTimeout))
	if r.Failure == "" {
		if action, found := s.forward(app, w, timeout); found {
			return action
		}
	}
	reached := r.having(func(p Part) bool { return p.Reached })
	if r.NeedsStep && r.StepStarted {
		reached = []string{r.Stepper} // which then ends the step, if that still runs
	}
	if r.Failure != "" && !r.Undone && len(reached) > 0 {
		// The deploy's own timeout may be too short for the old release.
		return Action{Verb: Apply, Instances: reached, Timeout: max(timeout, time.Duration(w.Policy.ReadyTimeout)), Undoing: true}
	}
	return s.end(app, w)
}

func (s *State) forward(app *App, w World, timeout time.Duration) (_ Action, found bool) {
	r := app.Rollout
	r.admit(w.Live)
	if waiting := r.in(joined); len(waiting) > 0 {
		return Action{Verb: Prepare, Instances: waiting, Binary: app.Release(r.Release).Binary}, true
	}
	if r.NeedsStep {
		return s.step(app, w, timeout)
	}
	waiting, serving := r.in(prepared), r.in(switched)
	if r.Watch && len(serving) > 0 {
		// One look after each switch, and when all have switched, looks until probation is over.
		over := r.Switched.Add(time.Duration(w.Policy.Probation))
		if r.checked.IsZero() || len(waiting) == 0 && r.checked.Before(over) {
			var pause time.Duration
			if len(waiting) == 0 {
				pause = min(max(over.Sub(w.Now), 0), checkPause)
			}
			r.checked = w.Now.Add(pause)
			return Action{Verb: Check, Pause: pause, Instances: serving}, true
		}
	}
	if len(waiting) > 0 {
		if part := r.Parts[waiting[0]]; !part.Reached {
			part.Reached = true
			r.Parts[waiting[0]] = part
			s.Touch(w.Now)
		}
		return Action{Verb: Apply, Instances: waiting[:1], Timeout: timeout, Survey: r.Watch && !r.Fetch}, true
	}
	return s.awaitProof(app, w, timeout)
}

func (s *State) step(app *App, w World, patience time.Duration) (_ Action, found bool) {
	r := app.Rollout
	ready := slices.DeleteFunc(r.in(prepared), func(name string) bool { return !includes(r.Instances, name) })
	if _, seen := r.Parts[r.Stepper]; r.Stepper != "" && !seen && r.mayWait(w.Now, patience) {
		return Action{Verb: Check, Pause: joinPause}, true
	}
	if !r.StepStarted && r.Parts[r.Stepper].Phase != prepared {
		if r.Giver == "" { // a drop folder is read before any instance can have joined
			patience = min(patience, absenceWait)
		}
		if len(ready) == 0 && r.mayWait(w.Now, patience) {
			return r.awaitInstance(), true
		} else if len(ready) == 0 {
			s.fail(r, w.Now, fmt.Sprintf("release %d has a one-time step, and no instance is up to run it", r.Release))
			return Action{}, false
		}
		r.Stepper = ready[0]
		for _, instance := range w.Live { // one that runs the application has its secrets
			if slices.Contains(instance.Applications, app.Name) && slices.Contains(ready, instance.Name) {
				r.Stepper = instance.Name
				break
			}
		}
	}
	if !r.StepStarted {
		r.note("%s: running the one-time step", r.Stepper)
	}
	r.StepStarted, r.waitingSince = true, time.Time{}
	step := catalog.Step{
		Application: app.described(Target{Release: r.Release}), Timeout: time.Duration(w.Policy.StepTimeout),
		Settings: s.describe(r.Stepper, func(other *Rollout) bool { return other == r }).Settings,
	}
	return Action{Verb: Step, Instances: []string{r.Stepper}, Step: step, Timeout: step.Timeout}, true
}
