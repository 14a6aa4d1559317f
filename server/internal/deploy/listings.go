package deploy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/deploy/rollout"
)

func mayList(ctx context.Context, app string) error {
	return central.Require(ctx, protocol.MayRead, protocol.MayDeploy(app))
}

func (s *Service) listApps(ctx context.Context, _ struct{}) ([]catalog.AppStatus, error) {
	v := s.view.Load()
	if err := central.Require(ctx, protocol.MayRead); err != nil && !slices.ContainsFunc(central.ScopesOf(ctx), protocol.TokenScope.IsDeploy) {
		return nil, err
	}
	rows := map[string]*catalog.AppStatus{}
	row := func(name string) *catalog.AppStatus {
		if rows[name] == nil {
			rows[name] = &catalog.AppStatus{Name: name, Routes: []string{}, Instances: []catalog.AppInstance{}}
		}
		return rows[name]
	}
	for name, app := range v.Apps {
		if name == rollout.System || app.Target.Release == 0 && app.Rollout == nil {
			continue
		}
		r := row(name)
		if r.Release, r.Canary, r.CanaryPercent = app.Target.Release, app.Target.Canary, app.Target.CanaryPercent; app.Rollout != nil {
			r.Rollout = app.Rollout.Action
		}
		settings, _ := v.Resolve(name, "") // they were checked when they were stored
		for _, route := range settings.Routes {
			r.Routes = append(r.Routes, route.String())
		}
	}
	instances := s.instanceNames()
	reports := atOnce(s, instances, func(to member) []catalog.Running {
		running, _ := report(ctx, to) // one that does not answer has no workers to count
		return running
	})
	for i, running := range reports {
		for _, one := range running {
			r := row(one.App)
			problem, _, _ := strings.Cut(one.Problem, "\n") // the rest is stderr
			r.Instances = append(r.Instances, catalog.AppInstance{Instance: instances[i], Release: one.Release, Wanted: one.Wanted, Serving: one.Serving, Problem: problem})
			r.Wanted, r.Serving = r.Wanted+one.Wanted, r.Serving+one.Serving
		}
	}
	list := []catalog.AppStatus{}
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		if r, app := rows[name], v.Apps[name]; mayList(ctx, name) == nil {
			r.State = stateOf(r, app != nil && app.Target.Stopped)
			list = append(list, *r)
		}
	}
	return list, nil
}

func stateOf(row *catalog.AppStatus, stopped bool) string {
	switch {
	case stopped:
		return "stopped"
	case row.Serving == 0:
		return "down"
	case row.Serving < row.Wanted:
		return "degraded"
	}
	return "running"
}

func (s *Service) listReleases(ctx context.Context, name string) ([]catalog.ReleaseStatus, error) {
	v := s.view.Load()
	app := v.Apps[name]
	if err := mayList(ctx, name); err != nil {
		return nil, err
	} else if app == nil || len(app.Releases) == 0 {
		return nil, v.Unknown(name)
	}
	rows := []catalog.ReleaseStatus{}
	for _, r := range app.Releases {
		rows = append(rows, catalog.ReleaseStatus{
			Number: r.Number, State: app.StateOf(r), Binary: r.Binary, Created: r.Created, By: r.By,
			Args: append([]string{}, r.Args...), Env: append([]string{}, slices.Sorted(maps.Keys(r.Env))...),
		})
	}
	return rows, nil
}

// masked hides passwords, and from all but an administrator the values of variables too.
func masked(ctx context.Context, settings []config.Setting) []config.Setting {
	for i, setting := range settings {
		isVariable := rollout.Under(setting.Key, "app.env") || rollout.Under(setting.Key, "programs") && strings.Contains(setting.Key, ".env.")
		if settings[i] = setting.Masked(); isVariable && !isAdmin(ctx) {
			settings[i].Value = "'(hidden)'"
		}
	}
	return settings
}

func (s *Service) listSettings(ctx context.Context, _ struct{}) ([]config.Setting, error) {
	return masked(ctx, s.view.Load().Settings()), nil
}

func (s *Service) listValues(ctx context.Context, scope config.Scope) ([]catalog.InstanceValues, error) {
	v, live := s.view.Load(), s.instances()
	isLocal := slices.ContainsFunc(live, func(i rollout.Instance) bool { return slices.Contains(i.Applications, scope.App) })
	if scope.App != "" && !isLocal && !slices.Contains(v.Deployed(), scope.App) {
		return nil, v.Unknown(scope.App)
	}
	instances := s.instanceNames()
	if scope.Instance != "" {
		if known := s.allInstances(); !slices.Contains(known, scope.Instance) {
			return nil, errors.New(nearmatch.Unknown("instance", scope.Instance, known) + "; weft instances lists them")
		} else if !slices.Contains(instances, scope.Instance) {
			return nil, fmt.Errorf("%s is down, and only it knows its file and flags", scope.Instance)
		}
		instances = []string{scope.Instance}
	}
	return atOnce(s, instances, func(to member) catalog.InstanceValues {
		values, err := ask[[]config.Setting](ctx, to, catalog.Explain, scope.App, answerTimeout)
		if err != nil {
			return catalog.InstanceValues{Instance: to.name, Error: reasonOf(err)}
		}
		return catalog.InstanceValues{Instance: to.name, Values: masked(ctx, values)}
	}), nil
}
