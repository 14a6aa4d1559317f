package rollout

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/config"
)

// The limits of the catalog.
const (
	MaxApps     = 256
	MaxSettings = 1024 // of one application, and of the system
	// MaxReleaseText bounds the arguments and environment of one release.
	MaxReleaseText = 64 << 10
	// maxDescription leaves room in one message.
	maxDescription = protocol.MaxMessage * 3 / 4
	maxTimeout     = 24 * time.Hour

	maxJoined  = 16 // rollbacks that wait for one rollout
	maxGivers  = 16
	maxStepped = 1024
	// maxTries is how often one rollout turns to an instance that keeps being lost.
	maxTries = 3
)

const routesKey, instancesKey = "app.routes", "app.instances"

func checkRequest(r catalog.Request) error {
	kinds := []catalog.Kind{catalog.Deploy, catalog.Rollback, catalog.Promote, catalog.Start, catalog.Stop, catalog.Undeploy, catalog.Configure}
	var given []config.Setting
	var name, giver error
	if offline := r.Deployment.Offline; offline != nil {
		given, giver = offline.Settings, protocol.CheckPlainName("a giver", offline.Giver)
	}
	if r.App != System || r.Kind != catalog.Configure {
		name = protocol.CheckPlainName("an application", r.App)
	}
	switch settings, percent := slices.Concat(r.Set, r.Unset, given), r.Deployment.CanaryPercent; {
	case !slices.Contains(kinds, r.Kind):
		return fmt.Errorf("central services cannot %.40q; use the weft binary that started them", r.Kind)
	case r.Timeout < 0 || r.Timeout > maxTimeout:
		return fmt.Errorf("the timeout is %v; choose one up to %v", r.Timeout, maxTimeout)
	case percent < 0 || percent > 99:
		return fmt.Errorf("a canary takes from 1 to 99 percent of the requests, not %d", percent)
	case len(settings) > MaxSettings:
		return errTooManySettings
	case slices.ContainsFunc(settings, func(s config.Setting) bool { return s.App != r.App }):
		return errors.New("one change holds the settings of one application, or of none")
	}
	return cmp.Or(name, giver)
}

var errTooManySettings = fmt.Errorf("an application, and the system, can have at most %d stored settings each", MaxSettings)

// check refuses a rollout that instances could not carry out, whichever way the others that are running end.
func (d *draft) check() error {
	own := func(r *Rollout) bool { return r == d.Rollout }
	all := func(*Rollout) bool { return true }
	if err := cmp.Or(d.checkSize(), d.checkSettings(d.state.targets(own))); err != nil {
		return err
	}
	description := d.state.describe("", own)
	resolved, err := resolve(description, d.App, "")
	if err != nil {
		return err
	}
	if release := d.app.Release(d.Release); d.IsNew { // a canary's environment too
		if _, err := (config.Config{}).ForApp(d.App, release.Args, release.Env, description.Settings); err != nil {
			return err
		}
	}
	d.Instances = resolved.Instances
	if err := d.checkPlacement(); err != nil {
		return err
	}
	was := d.app.Target
	if was.Release == 0 && d.target.Release != 0 && len(resolved.Routes) == 0 {
		d.warn("%s has no HTTP route; give it one with weft config set --app %[1]s routes /PATH", d.App)
	}
	if d.App == System || d.target.Release == 0 || was.Release != 0 && was.Default == d.target.Default && slices.Equal(was.Settings, d.target.Settings) {
		return nil
	}
	return cmp.Or(d.checkRoutes(own), d.checkRoutes(all))
}

// checkPlacement refuses to take an application off all its instances for names that none has, which is a typing mistake.
func (d *draft) checkPlacement() error {
	isSet := slices.ContainsFunc(d.Set, func(s config.Setting) bool { return s.Key == instancesKey })
	if !isSet || d.app.Target.Release == 0 || len(d.Known) == 0 || len(d.Instances) == 0 || meet(d.Instances, d.Known, "") {
		return nil
	}
	return fmt.Errorf("%s, so %s would run nowhere; weft instances lists them", nearmatch.Unknown("instance", d.Instances[0], d.Known), d.App)
}

func (d *draft) checkSize() error {
	if len(d.target.Settings) > MaxSettings {
		return errTooManySettings
	}
	if size := d.app.Release(d.Release).textSize(); size > MaxReleaseText {
		return fmt.Errorf("the arguments and environment have %d bytes; the limit is %d", size, MaxReleaseText)
	}
	total := 0
	for _, app := range d.state.Apps {
		size := app.describedSize(app.Target)
		if app.Rollout != nil {
			size = max(size, app.describedSize(app.Rollout.Next[app.Name]))
		}
		total += size
	}
	if total > maxDescription && d.app.describedSize(d.target) > d.app.describedSize(d.app.Target) {
		return fmt.Errorf("the settings, arguments and environments of all applications would have %d bytes; the limit is %d", total, maxDescription)
	}
	return nil
}

func (r Release) textSize() (size int) {
	for _, text := range slices.Concat(r.Args, slices.Collect(maps.Keys(r.Env)), slices.Collect(maps.Values(r.Env))) {
		size += len(text) + 1
	}
	return size
}

func (a *App) describedSize(t Target) int {
	text, _ := json.Marshal(catalog.Description{Applications: []catalog.Application{a.described(t)}, Settings: t.Settings}) // plain data
	return len(text)
}

// checkSettings checks the changed settings together with all that they can meet.
func (d *draft) checkSettings(targets map[string]Target) error {
	if slices.Equal(d.target.Settings, d.app.Target.Settings) {
		return nil
	}
	var settings, before []config.Setting
	for _, name := range d.state.Names() {
		if d.App == System || name == System || name == d.App {
			settings = append(settings, targets[name].Settings...)
			if app := d.state.Apps[name]; app != nil {
				before = append(before, app.Target.Settings...)
			}
		}
	}
	return config.CheckStored(settings, before...)
}

// checkRoutes refuses a route that another application has on the same instance.
func (d *draft) checkRoutes(ahead func(*Rollout) bool) error {
	instances := map[string]bool{}
	for _, target := range d.state.targets(ahead) {
		for _, s := range target.Settings {
			if s.Key == routesKey {
				instances[s.Instance] = true
			}
		}
	}
	instances[""] = true // stands for every instance that has no routes of its own
	for _, instance := range slices.Sorted(maps.Keys(instances)) {
		description := d.state.describe(instance, ahead)
		description.Settings = slices.DeleteFunc(slices.Clone(description.Settings), func(s config.Setting) bool { return s.Key != routesKey && s.Key != instancesKey })
		own, err := resolve(description, d.App, instance)
		if err != nil {
			return err
		}
		for _, application := range description.Applications {
			other, _ := resolve(description, application.Name, instance) // it was checked when it last changed
			shared := slices.IndexFunc(own.Routes, func(route config.Route) bool { return slices.Contains(other.Routes, route) })
			if application.Name != d.App && shared >= 0 && meet(own.Instances, other.Instances, instance) {
				return fmt.Errorf("%s has the route %s already; choose another for %s, or first change that with weft config set --app %[1]s routes",
					application.Name, own.Routes[shared], d.App)
			}
		}
	}
	return nil
}

// meet reports whether two applications both run on an instance, or with "" on any.
func meet(a, b []string, instance string) bool {
	if instance != "" {
		return includes(a, instance) && includes(b, instance)
	}
	return len(a) == 0 || slices.ContainsFunc(a, func(name string) bool { return includes(b, name) })
}

// includes reports whether the value of app.instances covers an instance.
func includes(instances []string, name string) bool {
	return len(instances) == 0 || slices.Contains(instances, name)
}
