package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/server/internal/catalog"
)

// Progress returns how far the application's rollout is.
func (a *App) Progress() catalog.Progress {
	return catalog.Progress{App: a.Name, Release: a.Rollout.Release, Events: a.Rollout.Events}
}

// Find returns the App whose running rollout answers a request, or nil.
func (s *State) Find(request string) *App {
	for _, app := range s.Apps {
		if r := app.Rollout; r != nil && (r.Request == request || slices.Contains(r.Joined, request)) {
			return app
		}
	}
	return nil
}

// end commits the rollout, or after a failure forgets it.
func (s *State) end(app *App, w World) Action {
	r := app.Rollout
	serving := r.nameAbsent(w)
	failed := r.Failure != ""
	if !failed {
		for name, target := range r.Next {
			if name == app.Name {
				app.Target = target
			} else {
				s.edit(name).Target = target
			}
		}
	}
	if i := slices.IndexFunc(app.Releases, func(release Release) bool { return release.Number == r.Release }); i >= 0 && (r.IsNew || !failed) {
		app.Releases = slices.Clone(app.Releases)
		app.Releases[i].Failed = failed
	}
	ending := app.Progress()
	if ending.Ended, ending.Failed, ending.Result = true, failed, app.outcome(serving); failed {
		ending.Result = strings.TrimRight(r.Failure, "\n") + "\n" + app.fallback()
	}
	endings := map[string]catalog.Progress{r.Request: ending}
	if r.Action == catalog.Deploy { // whoever has aborted it has got their wish
		ending.Failed, ending.Release, ending.Result = false, app.Target.Release, "the deploy is aborted; "+app.fallback()
	}
	for _, request := range r.Joined {
		endings[request] = ending
	}
	app.Rollout = nil
	if app.prune(w.Policy.KeepReleases); r.Action == catalog.Undeploy && !failed {
		s.forget(app)
	}
	s.Touch(w.Now)
	return Action{Verb: End, Endings: endings}
}

// forget keeps of an undeployed application only what its givers last gave, so that a restart does not bring it back.
func (s *State) forget(app *App) {
	if delete(s.Apps, app.Name); len(app.Gifts) > 0 {
		remains := &App{Name: app.Name, Target: app.Target, Gifts: map[string]Gift{}}
		for giver, gift := range app.Gifts {
			gift.Release = 0
			remains.Gifts[giver] = gift
		}
		s.Apps[app.Name] = remains
	}
}

// nameAbsent warns of each instance that is to run the application and is down, and counts those that have switched.
func (r *Rollout) nameAbsent(w World) (serving int) {
	names := slices.Concat(w.Known, r.Instances, slices.Collect(maps.Keys(r.Parts)))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		phase := r.Parts[name].Phase
		switch isLive := slices.ContainsFunc(w.Live, func(i Instance) bool { return i.Name == name }); {
		case !includes(r.Instances, name):
		case !isLive || phase == lost:
			r.warn("%s is down; it catches up before it is ready again", name)
		case phase == switched:
			serving++
		}
	}
	return serving
}

func (a *App) next() Target { return a.Rollout.Next[a.Name] }

func (a *App) startsWorkers() bool {
	return a.Name == System || a.next().Release != 0 && !a.next().Stopped
}

// subject is what a failure is about.
func (a *App) subject() string {
	if r := a.Rollout; r.Release != 0 {
		return fmt.Sprintf("release %d of %s", r.Release, a.Name)
	}
	return "the change"
}

// news is what has happened on an instance that has switched.
func (a *App) news() string {
	switch r := a.Rollout; {
	case r.Action == catalog.Undeploy:
		return "removed"
	case r.Action == catalog.Configure:
		return "applied"
	case a.next().Stopped:
		return "stopped"
	case r.Release == a.next().Canary:
		return fmt.Sprintf("release %d serves as a canary", r.Release)
	default:
		return fmt.Sprintf("release %d serves", r.Release)
	}
}

func (a *App) outcome(serving int) string {
	where := fmt.Sprintf("on %d instances", serving)
	if serving == 1 {
		where = "on 1 instance"
	}
	switch r, t := a.Rollout, a.Target; {
	case r.Action == catalog.Configure && serving == 0:
		return "the settings are stored"
	case r.Action == catalog.Configure:
		return "the settings are stored, and in force " + where
	case r.Action == catalog.Undeploy:
		return a.Name + " is removed, with its releases and settings"
	case r.Action == catalog.Stop:
		return a.Name + " is stopped"
	case t.Stopped:
		return fmt.Sprintf("%s has release %d, and stays stopped until weft start %[1]s", a.Name, cmp.Or(r.Release, t.Release))
	case serving == 0:
		return fmt.Sprintf("%s has release %d, which instances run when they start", a.Name, cmp.Or(r.Release, t.Release))
	case t.Canary != 0:
		return fmt.Sprintf("%s serves %d%% from release %d and the rest from %d %s; finish with weft promote %[1]s or weft rollback %[1]s",
			a.Name, t.CanaryPercent, t.Canary, t.Release, where)
	default:
		return fmt.Sprintf("%s serves release %d %s", a.Name, t.Release, where)
	}
}

// fallback is where a failure leaves things.
func (a *App) fallback() string {
	switch r := a.Rollout; {
	case r.Release == 0 || r.Action == catalog.Start:
		return "rolled back; nothing has changed"
	case a.Target.Release == 0:
		return a.Name + " is not deployed"
	default:
		return fmt.Sprintf("%s is rolled back to release %d", a.Name, a.Target.Release)
	}
}
