package deploy

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/server/internal/store"
)

const (
	// An instance is named as down until it has been away for forgetAfter.
	forgetAfter = 7 * 24 * time.Hour
	// sightingStep is how exactly that time is kept.
	sightingStep = time.Hour
	maxKnown     = 4096
	// pendingPause is the time between two looks for abandoned uploads, and after a failure.
	pendingPause = time.Minute
)

// knownInstances remembers when each instance was last a member.
type knownInstances struct {
	mutex   sync.Mutex
	seen    map[string]time.Time
	unsaved bool
}

// see reports whether there is something new to store.
func (k *knownInstances) see(name string, at time.Time) bool {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	last, known := k.seen[name]
	if known && at.Sub(last) < sightingStep/2 || !known && len(k.seen) >= maxKnown {
		return false
	}
	if k.seen == nil {
		k.seen = map[string]time.Time{}
	}
	k.seen[name], k.unsaved = at, true
	return true
}

func (k *knownInstances) names() []string {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	return slices.Sorted(maps.Keys(k.seen))
}

// KnownInstances returns the names of those that have been members lately.
func (s *Service) KnownInstances() []string { return s.known.names() }

// allInstances returns the names of those that are members, or have been lately.
func (s *Service) allInstances() []string {
	names := append(s.known.names(), s.instanceNames()...)
	slices.Sort(names)
	return slices.Compact(names)
}

func (s *Service) tidySoon() {
	select {
	case s.untidy <- struct{}{}:
	default:
	}
}

func (s *Service) keepTidy() {
	for pause := sightingStep; ; {
		select {
		case <-s.untidy:
		case <-time.After(pause):
		case <-s.life.Done():
			return
		}
		err := s.tidy(time.Now())
		if pause = sightingStep; err != nil || s.shelf.Pending() {
			pause = pendingPause
		}
		if err != nil && s.life.Err() == nil {
			s.options.Logger.Warn("unused binaries are not removed yet", "error", err)
		}
	}
}

func (s *Service) tidy(now time.Time) error {
	s.changing.Lock()
	err := s.shelf.Forget(s.life, now, s.view.Load().Uses)
	s.changing.Unlock()
	if err == nil {
		err = s.shelf.Sweep(s.life)
	}
	if err == nil {
		err = s.saveKnown(now)
	}
	return err
}

func (s *Service) saveKnown(now time.Time) error {
	k := &s.known
	for _, name := range s.instanceNames() {
		k.see(name, now)
	}
	k.mutex.Lock()
	maps.DeleteFunc(k.seen, func(_ string, seen time.Time) bool { return now.Sub(seen) > forgetAfter })
	seen, unsaved := maps.Clone(k.seen), k.unsaved
	k.unsaved = false
	k.mutex.Unlock()
	if !unsaved {
		return nil
	}
	err := s.db.Change(s.life, func(tx *store.Tx) error {
		_, err := tx.Exec(`DELETE FROM known_instances`)
		for name, at := range seen {
			if err == nil {
				_, err = tx.Exec(`INSERT INTO known_instances (name, seen_ms) VALUES ($1, $2)`, name, at.UnixMilli())
			}
		}
		return err
	})
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.unsaved = k.unsaved || err != nil
	return err
}
