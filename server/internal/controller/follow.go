package controller

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/server/internal/bootstrap"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/executable"
)

// This file turns descriptions into plans. They come from a rollout, from catching up, or from the local copy.

// follower is what the instance knows of what it should run.
type follower struct {
	watch        bool
	bootstrapped chan struct{} // closed when run level 2 is over
	news, untidy nudge         // central services may have another description; the disk may need work
	giving       sync.Mutex    // held while the given binary is deployed

	// mu is taken before the controller's, and keeps plans in order. Nothing waits for a child while holding it.
	mu sync.Mutex
	stock
	latest     catalog.Description // of all applications
	heard      bool                // latest is from central services
	unanswered error               // why they last gave none
	held       catalog.Description // latest, with earlier releases in the place of those whose binary is lacking
	plan       plan
	applying   map[string]int // rollouts that wait, by application
	steps      map[string]*stepRun

	given      *bootstrap.Given // nil if there is none
	givenStamp executable.Stamp
	deployDue  bool // run level 1 has yet to get through

	copy      bootstrap.Copy // as on the disk, or zero
	whyNoCopy error
}

// nudge wakes a goroutine once, however often it is nudged meanwhile.
type nudge chan struct{}

func (n nudge) send() {
	select {
	case n <- struct{}{}:
	default:
	}
}

func (f *follower) init(watch bool) {
	f.watch, f.bootstrapped, f.news, f.untidy = watch, make(chan struct{}), make(nudge, 1), make(nudge, 1)
	f.applying, f.steps = map[string]int{}, map[string]*stepRun{}
	f.fetching, f.verified, f.reserved = make(chan struct{}, 1), map[catalog.Digest]executable.Stamp{}, map[catalog.Digest]time.Time{}
}

func (f *follower) locked(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

// hear takes a description from central services, unless a later one has overtaken it.
func (f *follower) hear(description catalog.Description) {
	if f.heard && description.Version < f.latest.Version {
		return
	}
	if f.latest, f.heard, f.unanswered = description, true, nil; f.given != nil {
		f.given = new(f.given.After(description))
	}
}

// runsHere returns the part of a description that this instance runs. It needs the follower's mutex.
func (c *controller) runsHere(description catalog.Description) catalog.Description {
	selection := bootstrap.Selection{Local: c.config}
	if given := c.follower.given; given != nil {
		selection.Given, selection.Dedicated = new(given.After(description)), c.central == nil
	}
	return selection.Of(description)
}

// replan makes the plan from the latest description. An application whose binary is lacking stays as it
// was, if there is a binary for that. It needs the follower's mutex.
func (c *controller) replan() plan {
	f := &c.follower
	usable := func(digest catalog.Digest) bool { return f.has(digest) || f.plan.paths[digest] != nil }
	complete := func(app catalog.Application) bool {
		return !slices.ContainsFunc(bootstrap.Needs(app), func(b catalog.Binary) bool { return !usable(b.Digest) })
	}
	held, p := f.latest, plan{description: c.runsHere(f.latest), paths: paths{}}
	held.Applications = slices.Clone(held.Applications)
	for i, app := range p.description.Applications {
		if earlier := bootstrap.Find(f.plan.description, app.Name); !complete(app) && earlier.Name != "" && !earlier.Stopped && complete(earlier) {
			app = earlier
			p.description.Applications[i] = app
			if j := slices.IndexFunc(held.Applications, func(a catalog.Application) bool { return a.Name == app.Name }); j >= 0 && app.Release.Number != 0 {
				held.Applications[j] = app
			}
		}
		for _, binary := range bootstrap.Needs(app) {
			if digest := binary.Digest; usable(digest) {
				p.paths.set(digest, app.Name, f.shelf.Path(digest, app.Name))
				delete(f.reserved, digest)
			}
		}
	}
	f.held, f.plan = held, p
	f.untidy.send()
	return p
}

// applyLatest fetches what the latest description needs for one application, or for none if app is empty, and waits for it to serve.
func (c *controller) applyLatest(ctx context.Context, app string, timeout time.Duration, online bool) (catalog.Outcome, error) {
	f := &c.follower
	var wanted catalog.Application
	f.locked(func() {
		wanted = bootstrap.Find(c.runsHere(f.latest), app)
		f.applying[app]++
	})
	defer f.locked(func() {
		if f.applying[app]--; f.applying[app] == 0 {
			delete(f.applying, app)
		}
	})
	if wanted.Name != "" {
		if err := c.obtain(ctx, online, bootstrap.Needs(wanted)...); err != nil {
			return catalog.Outcome{}, fmt.Errorf("%s: %w", app, err)
		}
	}
	var wait func(context.Context, time.Duration) (catalog.Outcome, error)
	f.locked(func() { wait = c.adopt(c.replan(), app) })
	outcome, err := wait(ctx, timeout)
	outcome.Aside = wanted.Release.Number == 0
	return outcome, err
}
