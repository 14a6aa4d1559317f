package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft/server/internal/catalog"
)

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
