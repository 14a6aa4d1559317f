package controller

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/config"
)

// This file decides which workers a plan calls for. It has no I/O.

// plan is all that an instance should run.
type plan struct {
	description catalog.Description // with only the applications that run here
	paths       paths
}

// paths has the file from which an application runs a binary. Each has its own, which names its processes.
type paths map[catalog.Digest]map[string]string

func (p paths) set(digest catalog.Digest, app, path string) {
	if p[digest] == nil {
		p[digest] = map[string]string{}
	}
	p[digest][app] = path
}

// recipe is what a worker is made from. It never changes.
type recipe struct {
	release  int
	digest   catalog.Digest
	path     string
	settings config.App
	fault    error // why no worker can be made from it
}

// target is what one application should be.
type target struct {
	stable, canary *recipe // canary may be nil
	canaryPercent  int
	stopped        bool
}

// place is one worker of a target.
type place struct {
	name   string
	recipe *recipe
	canary bool
}

func (p plan) recipe(local config.Config, application catalog.Application, release catalog.Release) *recipe {
	r := &recipe{release: release.Number, digest: release.Binary.Digest, path: p.paths[release.Binary.Digest][application.Name]}
	if r.settings, r.fault = p.description.App(local, application, release); r.fault != nil {
		r.settings = config.Default().App // gives the fault a place in "weft ps"
	} else if r.path == "" {
		r.fault = errors.New("its binary has not reached this instance")
	}
	r.settings.Name = application.Name
	return r
}

func (p plan) target(local config.Config, application catalog.Application) target {
	t := target{stable: p.recipe(local, application, application.Release), stopped: application.Stopped}
	if application.Canary != nil {
		t.canary, t.canaryPercent = p.recipe(local, application, *application.Canary), application.CanaryPercent
	}
	return t
}

func (p plan) has(name string) bool {
	return slices.ContainsFunc(p.description.Applications, func(a catalog.Application) bool { return a.Name == name })
}

// places puts the canary's workers beside the others, so that withdrawing it costs no capacity.
func (t target) places() (places []place) {
	name, workers := t.stable.settings.Name, t.stable.settings.Workers
	for i := range workers {
		places = append(places, place{name: fmt.Sprintf("%s/%d", name, i+1), recipe: t.stable})
	}
	for i := 0; t.canary != nil && i < max((workers*t.canaryPercent+99)/100, 1); i++ {
		places = append(places, place{name: fmt.Sprintf("%s/canary-%d", name, i+1), recipe: t.canary, canary: true})
	}
	return places
}

func (t target) equal(other target) bool {
	return t.stopped == other.stopped && t.canaryPercent == other.canaryPercent && t.stable.equal(other.stable) && t.canary.equal(other.canary)
}

// samePaths is for equal targets, whose binaries may have moved.
func (t target) samePaths(other target) bool {
	return t.stable.path == other.stable.path && (t.canary == nil || t.canary.path == other.canary.path)
}

func (r *recipe) equal(other *recipe) bool {
	if r == nil || other == nil {
		return r == other
	}
	return r.release == other.release && r.serves(other) && sameSettings(r.settings, other.settings)
}

// serves reports whether a worker made from r will do where one is wanted from another recipe.
// A binary that ran before it was in the system database only gains its number.
func (r *recipe) serves(wanted *recipe) bool {
	return (r.release == wanted.release || r.release == 0) && r.digest == wanted.digest &&
		fmt.Sprint(r.fault) == fmt.Sprint(wanted.fault) && sameSettings(fixedAtStart(r.settings), fixedAtStart(wanted.settings))
}

// fixedAtStart leaves out the settings that are applied live.
func fixedAtStart(app config.App) config.App {
	app.Binary, app.Routes, app.Queues, app.Instances = "", nil, nil, nil
	app.Workers, app.MemoryLimit, app.StartTimeout = 0, 0, 0
	return app
}

// sameSettings takes an empty list or table for a missing one, as storing them does.
func sameSettings(a, b config.App) bool {
	empty := func(v reflect.Value) bool {
		return (v.Kind() == reflect.Map || v.Kind() == reflect.Slice) && v.Len() == 0
	}
	left, right := reflect.ValueOf(a), reflect.ValueOf(b)
	for i := range left.NumField() {
		if l, r := left.Field(i), right.Field(i); (!empty(l) || !empty(r)) && !reflect.DeepEqual(l.Interface(), r.Interface()) {
			return false
		}
	}
	return true
}

func (r *recipe) String() string {
	if r.release == 0 {
		return r.settings.Name
	}
	return fmt.Sprintf("release %d of %s", r.release, r.settings.Name)
}
