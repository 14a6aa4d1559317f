package rollout

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/config"
)

func (d *draft) planDeploy() (unchanged string, err error) {
	t, asked, others := &d.target, d.Deployment, d.state.Deployed()
	if t.Release == 0 {
		if o := asked.Offline; o != nil && d.app.Gifts[o.Giver] == giftOf(asked, 0) && (!o.Sole || t.SoleOf == o.Giver) {
			return fmt.Sprintf("%s stays undeployed, as its binary is the one that was given last time; weft deploy brings it back", d.App), nil
		}
		if len(others) > 0 && !asked.Create && asked.Offline == nil {
			return "", errors.New(nearmatch.Unknown("application", d.App, others) + "; give its name with --name, or add a new one with --create")
		} else if asked.CanaryPercent != 0 {
			return "", fmt.Errorf("%s has no release to run beside a canary; deploy it without --canary first", d.App)
		} else if err := d.makeRoom(); err != nil {
			return "", err
		}
		t.Default = len(others) == 0
	}
	if t.Settings, err = edited(t.Settings, d.Set, d.Unset); err != nil {
		return "", err
	}
	if asked.Offline != nil {
		return d.planOffline()
	}
	current := d.app.Release(t.Release)
	release := catalog.Release{Args: current.Args, Env: map[string]string{}}
	if asked.Args != nil {
		release.Args = asked.Args
	}
	maps.Copy(release.Env, current.Env)
	maps.Copy(release.Env, asked.Env)
	for _, name := range asked.UnsetEnv {
		delete(release.Env, name)
	}
	if d.Binary == nil {
		return "", errNeedsUpload
	}
	release.Binary = *d.Binary
	switch {
	case asked.CanaryPercent == 0:
		d.makeCurrent(d.add(release))
	case t.Canary != 0 && same(d.app.Release(t.Canary).Release, release):
		d.Release, d.Watch, t.CanaryPercent = t.Canary, true, asked.CanaryPercent
	default:
		t.Canary, t.CanaryPercent = d.add(release), asked.CanaryPercent
	}
	return "", nil
}

// add gives a release its number.
func (d *draft) add(release catalog.Release) int {
	d.app.LastNumber++
	release.Number, release.Created, release.By = d.app.LastNumber, d.Now.UTC(), d.By
	d.app.Releases, d.IsNew = append(slices.Clip(d.app.Releases), Release{Release: release}), true
	d.bringIn(release.Number)
	return release.Number
}

// makeRoom forgets, if it must, applications that are undeployed or whose every deploy has failed.
func (d *draft) makeRoom() error {
	count := func() int {
		return len(slices.DeleteFunc(d.state.Names(), func(name string) bool { return name == System }))
	}
	if count() > MaxApps {
		maps.DeleteFunc(d.state.Apps, func(name string, a *App) bool {
			return name != System && name != d.App && a.Target.Release == 0 && a.Rollout == nil
		})
	}
	if count() > MaxApps {
		return fmt.Errorf("a system has at most %d applications; remove one with weft undeploy", MaxApps)
	}
	return nil
}

// planOffline does only what the giver has changed, so that giving the same again undoes no deploy.
func (d *draft) planOffline() (unchanged string, err error) {
	t, asked, offline := &d.target, d.Deployment, d.Deployment.Offline
	t.Settings = slices.DeleteFunc(t.Settings, isGiven)
	for _, s := range offline.Settings {
		s.Source = config.FromGiven
		t.Settings = append(t.Settings, s)
	}
	t.Settings, d.Watch, d.Giver, d.Stepper = inOrder(t.Settings), true, offline.Giver, offline.Instance
	if offline.Sole {
		d.takeOver()
	}
	last, current := d.app.Gifts[offline.Giver], d.app.Release(t.Release).Release
	// A gift that failed is tried again, until something else has been deployed.
	retry := t.Release == 0 || last.Release == d.app.LastNumber && d.app.Release(last.Release).Failed
	isNew := last != giftOf(asked, last.Release)
	release := catalog.Release{Binary: current.Binary, Args: asked.Args, Env: asked.Env}
	if retry && !isNew && last.Release != 0 && last.Release == d.app.LastNumber {
		release.Binary = d.app.Release(last.Release).Binary
	} else if last.Digest != asked.Digest || t.Release == 0 || retry && d.app.Release(last.Release).Binary.Digest == asked.Digest {
		if d.Binary == nil {
			return "", errNeedsUpload
		}
		release.Binary = *d.Binary
	}
	if isNew || retry {
		if !same(release, current) {
			d.makeCurrent(d.add(release))
			d.Retried = !isNew && current.Number != 0 && !d.NeedsStep
		}
		if d.app.Gifts = maps.Collect(maps.All(d.app.Gifts)); len(d.app.Gifts) >= maxGivers && last.Digest == "" {
			return "", fmt.Errorf("an application has at most %d givers", maxGivers)
		}
		d.app.Gifts[offline.Giver] = giftOf(asked, t.Release)
	} else if was := d.app.Target; slices.Equal(t.Settings, was.Settings) && t.SoleOf == was.SoleOf && t.Stopped == was.Stopped {
		return fmt.Sprintf("%s keeps release %d, as its binary is the one that was given last time", d.App, t.Release), nil
	}
	return "", nil
}

func isGiven(s config.Setting) bool { return s.Source == config.FromGiven }

// takeOver makes the application its giver's only one. The one before is stopped, and hands over its place.
func (d *draft) takeOver() {
	t := &d.target
	if t.SoleOf = d.Giver; t.Retired {
		t.Stopped, t.Retired = false, false
	}
	for _, name := range d.state.Names() {
		if old := d.state.Apps[name].Target; name != d.App && old.SoleOf == d.Giver {
			if old.Release == 0 { // it has been undeployed
				d.Next[name] = Target{}
				return
			}
			t.Default = t.Default || old.Default
			old.SoleOf, old.Default, old.Retired, old.Stopped = "", false, true, true
			old.Settings = slices.DeleteFunc(slices.Clone(old.Settings), func(s config.Setting) bool { return isGiven(s) && s.Key == routesKey })
			d.Next[name] = old
			d.note("%s takes the place of %s, which is stopped; weft undeploy %[2]s removes it", d.App, name)
			return
		}
	}
}

// retiring returns the App whose place the application takes, or nil.
func (d *draft) retiring() *App {
	for name := range d.Next {
		if name != d.App {
			return d.state.Apps[name]
		}
	}
	return nil
}
