package session

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/server/internal/session/keeper"
)

const (
	upkeepInterval = time.Second
	// sweepSize is how many sessions end in one transaction, which others' writes share.
	sweepSize = 256
	// orphanInterval is how often locks are checked for having a session.
	orphanInterval = time.Minute
)

// every calls work once an interval. A system without sessions is left alone.
func (s *Service) every(ctx context.Context, work func(apps []string)) {
	select {
	case <-s.used:
	case <-ctx.Done():
	}
	ticker := time.NewTicker(upkeepInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		s.mutex.Lock()
		apps := slices.Collect(maps.Keys(s.apps))
		s.mutex.Unlock()
		work(apps)
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// keepLocks is apart from keepTidy so that it never waits for the store.
func (s *Service) keepLocks(ctx context.Context) {
	s.every(ctx, func(apps []string) {
		for _, app := range apps {
			s.options.Locks.Renew(app)
		}
	})
}

// keepTidy ends what has expired. After a failure it tries again at the next interval; the keeper's writes log the cause.
func (s *Service) keepTidy(ctx context.Context) {
	for !s.learnApps() {
		if !waits.Sleep(ctx, upkeepInterval) {
			return
		}
	}
	checked := map[string]time.Time{}
	s.every(ctx, func(apps []string) {
		s.sweep(ctx)
		for _, app := range apps {
			if time.Since(checked[app]) >= orphanInterval && s.endOrphans(ctx, app) == nil {
				checked[app] = time.Now()
			}
		}
	})
}

func (s *Service) learnApps() bool {
	counts, err := s.options.Store.Counts()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for app := range counts {
		s.know(app)
	}
	return err == nil
}

func (s *Service) sweep(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, upkeepInterval) // a holder may be paused
	defer cancel()
	for more := true; more; {
		now := time.Now().UnixMilli()
		names, _ := s.options.Store.Expired(now, sweepSize)
		ended, err := s.end(ctx, names, now)
		more = err == nil && len(names) == sweepSize && len(ended) > 0
	}
}

// endOrphans releases the locks of sessions that are gone, as after a crash or a restore.
func (s *Service) endOrphans(ctx context.Context, app string) error {
	ctx, cancel := context.WithTimeout(ctx, upkeepInterval)
	defer cancel()
	owners, err := s.options.Locks.Owners(app)
	if err != nil {
		return err
	}
	var orphans []keeper.Name
	for names := range slices.Chunk(owners, sweepSize) {
		found, err := s.options.Store.Read(names)
		if err != nil {
			return err
		}
		orphans = append(orphans, slices.DeleteFunc(names, func(name keeper.Name) bool { return found[name] != nil })...)
	}
	_, _ = s.end(ctx, orphans, time.Now().UnixMilli()) // it goes on without us, and the next check finds what failed
	return nil
}
