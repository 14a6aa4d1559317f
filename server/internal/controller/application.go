package controller

import (
	"cmp"
	"context"
	"slices"

	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/directory"
	"github.com/weft/weft/server/internal/schedule"
)

// application is one of those in the plan.
type application struct {
	name    string
	target  target  // in force
	units   []*unit // one for each of its places
	change  *change // under way
	refused *target // the latest that failed

	announced bool
	functions []string               // of its newest workers, also while none runs
	queues    []schedule.Declaration // likewise
	recycler  recycler

	daemonClasses []string // as functions
}

func (a *application) settings() *config.App { return &a.target.stable.settings }

func (c *controller) application(name string) *application {
	if i := slices.IndexFunc(c.applications, func(a *application) bool { return a.name == name }); i >= 0 {
		return c.applications[i]
	}
	return nil
}

// hasApplication does not count one that is stopped.
func (c *controller) hasApplication() bool {
	return slices.ContainsFunc(c.applications, func(a *application) bool { return !a.target.stopped })
}

// workers returns the places in force, of all applications.
func (c *controller) workers() (units []*unit) {
	for _, a := range c.applications {
		units = append(units, a.units...)
	}
	return units
}

// wantedWorkers counts the places in force, but for those of stopped applications.
func (c *controller) wantedWorkers() int {
	return len(slices.DeleteFunc(c.workers(), func(u *unit) bool { return u.app.target.stopped }))
}

// binariesInUse lists those that a worker runs or could be started from.
func (c *controller) binariesInUse() (digests []catalog.Digest) {
	c.reading(func() {
		for _, u := range c.listedUnits() {
			if u.recipe != nil {
				digests = append(digests, u.recipe.digest)
			}
		}
	})
	slices.Sort(digests)
	return slices.Compact(digests)
}

// directoryEntries tells the ICM of the applications.
func (c *controller) directoryEntries() (entries []directory.Application) {
	for _, a := range c.applications {
		entry := directory.Application{
			Name: a.name, Routes: a.settings().Routes, Queues: a.settings().Queues, Stopped: a.target.stopped, CanaryPercent: a.target.canaryPercent,
		}
		for _, p := range c.living(RoleWorker) {
			if p.unit.app == a && p.unit.canary {
				entry.Canary = append(entry.Canary, p.id)
			}
		}
		entries = append(entries, entry)
	}
	return entries
}

// unmatchedSettings describes the settings of an application that name something which its code lacks.
func (c *controller) unmatchedSettings(app string) []string {
	return append(c.unmatchedQueues(app), c.unmatchedDaemons(app)...)
}

// announce tells the operator when an application first serves.
func (c *controller) announce(p *child) {
	a := p.unit.app
	if !p.unit.canary {
		a.functions, a.queues, a.daemonClasses = p.hello.Functions, p.hello.Queues, p.hello.DaemonClasses
	}
	if a.announced {
		return
	}
	a.announced = true
	returnStartMemory()
	for _, problem := range c.unmatchedSettings(a.name) {
		c.log.Warn(problem, "app", a.name)
	}
	if len(a.settings().Routes) == 0 {
		c.log.Warn("the application has no route, so it gets calls but no HTTP request; give it one in app.routes", "app", a.name)
	} else {
		for _, port := range c.ports.of(httpKey) {
			c.log.Info("serving", "app", a.name, "at", port.url)
		}
	}
	for _, port := range c.ports.of(functionsKey) {
		c.log.Info("taking calls", "at", port.hostPort(), "functions", len(a.functions), "app", a.name)
	}
}

// reportApplications serves catalog.Report.
func (c *controller) reportApplications(context.Context, struct{}) ([]catalog.Running, error) {
	rows := []catalog.Running{}
	c.reading(func() {
		for _, a := range c.applications {
			for _, r := range []*recipe{a.target.stable, a.target.canary} {
				if r != nil && !a.target.stopped {
					rows = append(rows, c.runningOf(a, r))
				}
			}
		}
	})
	return rows, nil
}

func (c *controller) runningOf(a *application, r *recipe) catalog.Running {
	row := catalog.Running{App: a.name, Release: r.release}
	var latest *Exit
	for _, u := range a.units {
		if u.recipe != r {
			continue
		}
		if !c.unwanted(u) {
			row.Wanted++
		}
		if u.serves() {
			row.Serving++
		}
		if row.Failures += u.failures; u.failures > 0 && (latest == nil || u.lastFailure.At.After(latest.At)) {
			latest, row.Problem = u.lastFailure, u.name+": "+u.lastFailure.account()
		}
	}
	return row
}

// explain serves catalog.Explain.
func (c *controller) explain(_ context.Context, name string) ([]config.Setting, error) {
	var description catalog.Description
	var local config.Config
	c.reading(func() { description, local = c.plan.description, c.installed.settings.Config })
	return description.Explain(local, name)
}

// warnOfOverrides tells the operator once of each local setting that has lost to a stored one.
func (c *controller) warnOfOverrides() {
	var names []string
	for _, a := range c.applications {
		names = append(names, a.name)
	}
	overridden := c.installed.settings.Overridden(names, c.plan.description.Settings)
	for _, s := range overridden {
		if !slices.Contains(c.overridden, s) {
			c.log.Warn("a stored setting overrides a local one; weft config get shows it, and weft config unset removes it", "key", s.Key, "ignored", s.Value, "from", s.Source, "app", s.App)
		}
	}
	c.overridden = overridden
}

func (c *controller) sortApplications() {
	slices.SortFunc(c.applications, func(a, b *application) int { return cmp.Compare(a.name, b.name) })
}
