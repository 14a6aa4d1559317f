// Package rollout makes every decision about what instances should run and how they get there.
// It does no I/O and reads no clock.
//
// The caller owns a State, and for each change works on a Clone, which it stores before anybody
// acts on it:
//
//  1. Begin turns a request into a rollout.
//  2. Next returns an Action. The caller carries it out, and gives the results to Record.
//  3. It repeats 2 until the Action is End.
//
// After a crash it calls Resume on the stored State and goes on with 2. Every Action can be repeated.
package rollout

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/config"
)

// System names the App that holds the settings of the system and of its instances. It has no releases.
const System = ""

// State is the whole catalog. An App in it never changes; it is replaced.
type State struct {
	Version uint64
	Apps    map[string]*App
}

// App is all that is known of an application. Its JSON is a stored format.
type App struct {
	Name       string    `json:"name"`
	Target     Target    `json:"target"`
	Releases   []Release `json:"releases,omitzero"` // the oldest first
	LastNumber int       `json:"last_number,omitzero"`
	// Stepped are the binaries whose one-time step has succeeded.
	Stepped []catalog.Digest `json:"stepped,omitzero"`
	Gifts   map[string]Gift  `json:"gifts,omitzero"` // by giver
	Rollout *Rollout         `json:"rollout,omitzero"`
}

// Target is what instances should run of an application, and all that a rollout changes.
type Target struct {
	Release       int `json:"release,omitzero"` // 0 until a deploy has succeeded
	Canary        int `json:"canary,omitzero"`
	CanaryPercent int `json:"canary_percent,omitzero"`
	// Earlier is where rollbacks lead, the last first.
	Earlier  []int            `json:"earlier,omitzero"`
	Stopped  bool             `json:"stopped,omitzero"`
	Default  bool             `json:"default,omitzero"`
	Settings []config.Setting `json:"settings,omitzero"`
	// SoleOf is the giver whose one application this is. Retired says that it is stopped because that giver has moved on.
	SoleOf  string `json:"sole_of,omitzero"`
	Retired bool   `json:"retired,omitzero"`
}

// Release is a release, and whether its deploy was undone.
type Release struct {
	catalog.Release
	Failed bool `json:"failed,omitzero"`
}

// Gift is what a giver of offline deployments last gave.
type Gift struct {
	Digest catalog.Digest `json:"digest"`
	// Text is a checksum of the arguments and the environment, whose values must not outlive their releases.
	Text    string `json:"text"`
	Release int    `json:"release"` // that it became, or 0 once that has been undeployed
}

func giftOf(d catalog.Deployment, release int) Gift {
	text := sha256.Sum256(fmt.Appendf(nil, "%q %q", d.Args, d.Env)) // fmt sorts a map
	return Gift{Digest: d.Digest, Text: hex.EncodeToString(text[:]), Release: release}
}

// Clone returns a State whose changes leave s as it is.
func (s *State) Clone() *State {
	clone := &State{s.Version, make(map[string]*App, len(s.Apps)+1)}
	maps.Copy(clone.Apps, s.Apps)
	return clone
}

// edit replaces an App by a copy. Its slices must be replaced in turn, not written to.
func (s *State) edit(name string) *App {
	app := *s.app(name)
	if app.Rollout != nil {
		r := *app.Rollout
		r.Parts, r.Events = maps.Clone(r.Parts), slices.Clip(r.Events)
		app.Rollout = &r
	}
	s.Apps[name] = &app
	return &app
}

// app returns an empty App for an unknown name.
func (s *State) app(name string) *App {
	if app := s.Apps[name]; app != nil {
		return app
	}
	return &App{Name: name}
}

// Touch raises the version. Following the clock keeps it above those that an older copy of the database has not seen.
func (s *State) Touch(now time.Time) { s.Version = max(s.Version+1, uint64(max(0, now.UnixMilli()))) }

// Names returns the names of all Apps in order, System too.
func (s *State) Names() []string { return slices.Sorted(maps.Keys(s.Apps)) }

// Deployed returns the names of the applications that have a current release.
func (s *State) Deployed() []string {
	return slices.DeleteFunc(s.Names(), func(name string) bool { return s.Apps[name].Target.Release == 0 })
}

// Settings returns all stored settings.
func (s *State) Settings() []config.Setting {
	settings := []config.Setting{}
	for _, name := range s.Names() {
		settings = append(settings, s.Apps[name].Target.Settings...)
	}
	return settings
}

// Release returns the release with a number, or one with the number 0.
func (a *App) Release(number int) Release {
	if i := slices.IndexFunc(a.Releases, func(r Release) bool { return r.Number == number }); i >= 0 {
		return a.Releases[i]
	}
	return Release{}
}

// StateOf returns the word for a release in a listing.
func (a *App) StateOf(r Release) string {
	switch {
	case r.Number == a.Target.Release:
		return "current"
	case r.Number == a.Target.Canary:
		return "canary"
	case a.Rollout != nil && r.Number == a.Rollout.Release:
		return "deploying"
	case r.Number == a.Target.Previous():
		return "previous"
	case r.Failed:
		return "failed"
	}
	return "old"
}

// Previous returns the release to which a rollback leads, or 0.
func (t Target) Previous() int {
	if len(t.Earlier) == 0 {
		return 0
	}
	return t.Earlier[len(t.Earlier)-1]
}

// Uses reports whether one of the application's releases has a binary.
func (a *App) Uses(digest catalog.Digest) bool {
	return slices.ContainsFunc(a.Releases, func(r Release) bool { return r.Binary.Digest == digest })
}

// Uses reports whether any release has a binary.
func (s *State) Uses(digest catalog.Digest) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.Apps)), func(a *App) bool { return a.Uses(digest) })
}

// Describe returns what an instance should run: the new state of each rollout that has reached it, and else the old.
func (s *State) Describe(instance string) catalog.Description {
	return s.describe(instance, func(r *Rollout) bool { return r.Failure == "" && r.Parts[instance].Reached })
}

// DescribeStart returns what an instance should start with. A release that is on trial needs the old one beside it.
func (s *State) DescribeStart(instance string) catalog.Description {
	return s.describe(instance, func(*Rollout) bool { return false })
}

func (s *State) describe(instance string, ahead func(*Rollout) bool) catalog.Description {
	targets := s.targets(ahead)
	d := catalog.Description{Version: s.Version, Applications: []catalog.Application{}, Settings: []config.Setting{}}
	for _, name := range s.Names() {
		target := targets[name]
		if target.Release != 0 {
			app := s.Apps[name]
			described := app.described(target)
			described.Candidate = app.Rollout != nil && ahead(app.Rollout)
			d.Applications = append(d.Applications, described)
		}
		for _, setting := range target.Settings {
			if setting.Instance == "" || setting.Instance == instance {
				d.Settings = append(d.Settings, setting)
			}
		}
	}
	return d
}

// targets returns each App's, as if the rollouts that are ahead had been committed.
func (s *State) targets(ahead func(*Rollout) bool) map[string]Target {
	targets := make(map[string]Target, len(s.Apps))
	for name, app := range s.Apps {
		targets[name] = app.Target
	}
	for _, app := range s.Apps {
		if app.Rollout != nil && ahead(app.Rollout) {
			maps.Copy(targets, app.Rollout.Next)
		}
	}
	return targets
}

func (a *App) described(t Target) catalog.Application {
	described := catalog.Application{Name: a.Name, Release: a.Release(t.Release).Release, Stopped: t.Stopped, Default: t.Default}
	if t.Canary != 0 {
		described.Canary, described.CanaryPercent = new(a.Release(t.Canary).Release), t.CanaryPercent
	}
	return described
}

// Resolve returns the settings of an application on an instance that has none of its own.
func (s *State) Resolve(name, instance string) (config.App, error) {
	return resolve(s.DescribeStart(instance), name, instance)
}

func resolve(d catalog.Description, name, instance string) (config.App, error) {
	var local config.Config
	local.Instance.Name = instance
	for _, application := range d.Applications {
		if application.Name == name {
			return d.App(local, application, application.Release)
		}
	}
	return config.App{}, nil
}

// prune drops releases beyond keep: first those that failed, then the oldest. It keeps those that
// serve, the one to which a rollback leads, and the newest.
func (a *App) prune(keep int) {
	t := &a.Target
	needed := []int{t.Release, t.Canary, t.Previous(), a.LastNumber}
	excess := len(a.Releases) - keep
	for _, onlyFailed := range []bool{true, false} {
		a.Releases = slices.DeleteFunc(slices.Clone(a.Releases), func(r Release) bool {
			if excess <= 0 || slices.Contains(needed, r.Number) || onlyFailed && !r.Failed {
				return false
			}
			excess--
			return true
		})
	}
	t.Earlier = slices.DeleteFunc(slices.Clone(t.Earlier), func(number int) bool { return a.Release(number).Number == 0 })
}
