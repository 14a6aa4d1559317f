package deploy

import (
	"context"
	"maps"
	"slices"

	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/deploy/rollout"
)

func (s *Service) figures(context.Context, struct{}) (catalog.Figures, error) {
	figures, apps := catalog.Figures{Done: s.done.Load(), Undone: s.undone.Load()}, s.view.Load().Apps
	for _, name := range slices.Sorted(maps.Keys(apps)) {
		if app := apps[name]; name != rollout.System && (app.Target.Release != 0 || app.Rollout != nil) {
			_, stalled := s.stalls.Load(name)
			figures.Apps = append(figures.Apps, catalog.AppFigures{Name: name, Release: app.Target.Release, Canary: app.Target.Canary,
				Stopped: app.Target.Stopped, RollingOut: app.Rollout != nil, Stalled: stalled})
		}
	}
	return figures, nil
}
