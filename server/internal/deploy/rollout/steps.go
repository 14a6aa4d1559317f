package rollout

import (
	"cmp"
	"fmt"
	"maps"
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

// Rollout is a change on its way to the instances. Its JSON is a stored format.
type Rollout struct {
	Request string       `json:"request"`
	Joined  []string     `json:"joined,omitzero"` // the rollbacks that end with it
	Action  catalog.Kind `json:"action"`
	Sender  string       `json:"sender"`
	Giver   string       `json:"giver,omitzero"`
	// Owner holds its lock. The caller sets it.
	Owner string `json:"owner,omitzero"`

	// Next replaces the targets of these applications.
	Next         map[string]Target `json:"next"`
	Release      int               `json:"release,omitzero"`
	IsNew        bool              `json:"is_new,omitzero"`    // it has made Release
	Retried      bool              `json:"retried,omitzero"`   // Release repeats a gift that has failed
	Fetch        bool              `json:"fetch,omitzero"`     // instances may not have Release
	Watch        bool              `json:"watch,omitzero"`     // it has a probation
	Instances    []string          `json:"instances,omitzero"` // app.instances, as it will be
	ReadyTimeout time.Duration     `json:"ready_timeout,omitzero"`

	NeedsStep   bool   `json:"needs_step,omitzero"`
	Stepper     string `json:"stepper,omitzero"`
	StepStarted bool   `json:"step_started,omitzero"`

	Parts    map[string]Part `json:"parts"`             // by instance
	Switched time.Time       `json:"switched,omitzero"` // when the first instance did
	// Doubt says that an instance may have failed unseen, so that only one that serves can justify a commit.
	Doubt   bool            `json:"doubt,omitzero"`
	Failure string          `json:"failure,omitzero"`
	Undone  bool            `json:"undone,omitzero"`
	Events  []catalog.Event `json:"events,omitzero"`

	checked      time.Time // when the workers were last looked at; zero after a switch
	waitingSince time.Time // for an instance
}

// Part is how far a rollout is on one instance.
type Part struct {
	Phase Phase     `json:"phase"`
	Since time.Time `json:"since"` // of the membership that Phase is about
	Tries int       `json:"tries"`
	// Reached says that the instance is described the new state.
	Reached bool `json:"reached,omitzero"`
	// Troubled are the applications whose workers were failing before.
	Troubled []string `json:"troubled,omitzero"`
}

// Phase is the last thing that happened on an instance.
type Phase string

// The phases.
const (
	joined   Phase = "joined"
	prepared Phase = "prepared"
	switched Phase = "switched"
	skipped  Phase = "skipped"
	aside    Phase = "aside" // it does not run the application
	lost     Phase = "lost"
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

// maxWarnings is how many of one instance's are stored and shown.
const maxWarnings = 4

// Result is how an Action went on one instance.
type Result struct {
	Instance string
	Lost     bool   // it did not answer
	Failure  string // it answered with an error
	Skipped  string
	Warnings []string
	Aside    bool
	Running  []catalog.Running
}

// Resume notes that the caller has crashed or lost its lock, and that another owner holds that now.
func (s *State) Resume(name, owner string) {
	r := s.edit(name).Rollout
	r.Owner, r.Doubt, r.checked = owner, true, time.Time{}
}

func (r *Rollout) note(format string, args ...any) {
	r.Events = append(r.Events, catalog.Event{Text: fmt.Sprintf(format, args...)})
}

func (r *Rollout) noteOnce(text string) {
	if event := (catalog.Event{Text: text}); !slices.Contains(r.Events, event) {
		r.Events = append(r.Events, event)
	}
}

func (r *Rollout) warn(format string, args ...any) {
	r.Events = append(r.Events, catalog.Event{Text: fmt.Sprintf(format, args...), Warning: true})
}

// fail turns the rollout round: from now on every instance is described the old state.
func (s *State) fail(r *Rollout, now time.Time, reason string) {
	if r.Failure == "" {
		r.Failure = reason
		s.Touch(now)
	}
}

// having returns the instances whose part meets a condition, those that are to run the application first.
func (r *Rollout) having(condition func(Part) bool) []string {
	var running, others []string
	for _, name := range slices.Sorted(maps.Keys(r.Parts)) {
		switch {
		case !condition(r.Parts[name]):
		case includes(r.Instances, name):
			running = append(running, name)
		default:
			others = append(others, name)
		}
	}
	return append(running, others...)
}

func (r *Rollout) in(phase Phase) []string {
	return r.having(func(p Part) bool { return p.Phase == phase })
}

// admit takes in the instances that have joined since the last look. One that has joined again may have started anew.
func (r *Rollout) admit(live []Instance) {
	for _, instance := range live {
		part, seen := r.Parts[instance.Name]
		if seen && (part.Since.Equal(instance.Since) || part.Tries >= maxTries) {
			continue
		}
		part.Phase, part.Since, part.Tries = prepared, instance.Since, part.Tries+1
		if r.Fetch && includes(r.Instances, instance.Name) {
			part.Phase = joined
		}
		r.Parts[instance.Name] = part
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

// Record takes the results of an action. An instance without one is turned to again.
func (s *State) Record(name string, action Action, results []Result, now time.Time) {
	app := s.edit(name)
	r := app.Rollout
	if action.Undoing {
		r.Undone = len(results) == len(action.Instances)
		r.recordUndoing(results)
		return
	}
	for _, result := range results {
		part := r.Parts[result.Instance]
		switch {
		case action.Verb == Check:
			if problem := r.problemIn(name, result); problem != nil {
				s.fail(r, now, fmt.Sprintf("a worker of %s ended on %s just after the switch: %s", problem.App, result.Instance, problem.Problem))
			}
		case action.Verb == Step:
			s.recordStep(app, result, now)
		case result.Failure != "":
			s.fail(r, now, fmt.Sprintf("%s failed on %s: %s", app.subject(), result.Instance, result.Failure))
		case result.Lost:
			part.Phase, r.Doubt = lost, r.Doubt || action.Verb == Apply
		case result.Aside && r.Release != 0:
			part.Phase = aside
		case result.Skipped != "":
			if part.Phase = skipped; includes(r.Instances, result.Instance) && r.Giver == "" && app.startsWorkers() {
				r.noteOnce(result.Instance + ": " + result.Skipped)
			}
		case action.Verb == Prepare:
			part.Phase = prepared
		default:
			part.Phase, part.Troubled = switched, troubled(result.Running)
			if r.checked = (time.Time{}); includes(r.Instances, result.Instance) {
				r.Switched = cmp.Or(r.Switched, now)
				r.noteOnce(result.Instance + ": " + app.news())
			}
			for _, warning := range result.Warnings[:min(len(result.Warnings), maxWarnings)] {
				r.warn("%s: %.500s", result.Instance, warning)
			}
		}
		r.Parts[result.Instance] = part
	}
}

func (s *State) recordStep(app *App, result Result, now time.Time) {
	switch r := app.Rollout; {
	case result.Lost || result.Skipped != "":
		// Another instance must not start it while this one may still be at it.
		s.fail(r, now, fmt.Sprintf("%s was lost during the one-time step of release %d, which may or may not have finished; the next deploy runs it again", result.Instance, r.Release))
	case result.Failure != "":
		s.fail(r, now, fmt.Sprintf("the one-time step of release %d failed on %s: %s", r.Release, result.Instance, result.Failure))
	default:
		kept := app.Stepped[max(0, len(app.Stepped)+1-maxStepped):]
		r.NeedsStep, app.Stepped = false, append(slices.Clip(kept), app.Release(r.Release).Binary.Digest)
	}
}

func (r *Rollout) recordUndoing(results []Result) {
	for _, result := range results {
		switch part := r.Parts[result.Instance]; {
		case result.Failure != "":
			r.warn("%s: cannot go back yet, and keeps trying: %s", result.Instance, result.Failure)
		case result.Lost:
			part.Phase = lost
			r.Parts[result.Instance] = part
		case part.Phase == switched:
			r.note("%s: rolled back", result.Instance)
		}
	}
}

func troubled(rows []catalog.Running) (apps []string) {
	for _, row := range rows {
		if row.Failures > 0 {
			apps = append(apps, row.App)
		}
	}
	return apps
}

// problemIn returns a row of a report that the rollout is to blame for, or nil.
func (r *Rollout) problemIn(app string, result Result) *catalog.Running {
	for _, row := range result.Running {
		concerned := (app == System || row.App == app) && (r.Release == 0 || row.Release == r.Release)
		if concerned && row.Failures > 0 && !slices.Contains(r.Parts[result.Instance].Troubled, row.App) {
			return &row
		}
	}
	return nil
}
