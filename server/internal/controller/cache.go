package controller

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/shm"
)

// This file makes the memory of caches, and decides who shares it and how long it lasts.

// region is the memory of one cache. An application has several of one name while releases overlap.
// Workers can write all of it, so nothing that the controller decides depends on its content.
type region struct {
	control.Region
	app    string
	canary bool
	fd     int
	cache  *shm.Cache

	recipe   *recipe // of its newest worker that is not retired, or was the last such
	users    []*child
	shed     bool
	shedding sync.WaitGroup
}

// regions are those of the instance. Their mutex is taken after the controller's, and keeps each mapped.
type regions struct {
	mu  sync.Mutex
	all []*region
	relayState
}

func (s *regions) each(do func(*region)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.all {
		do(r)
	}
}

// sameRelease is serves, but for restarts.
func (r *recipe) sameRelease(other *recipe) bool {
	return other != nil && (r.release == other.release || r.release == 0) && r.digest == other.digest &&
		sameSettings(fixedAtStart(r.settings), fixedAtStart(other.settings))
}

// suits keeps a canary apart, so that what it stores harms only its own share of requests.
// A region that has been shed is left to the draining workers, and to what they have stored since.
func (r *region) suits(u *unit, wanted control.Region) bool {
	return !r.shed && r.app == u.app.name && r.Region == wanted && r.canary == u.canary && (r.OutlivesRelease || r.recipe.sameRelease(u.recipe))
}

// lendRegion answers control.AskRegion.
func (c *controller) lendRegion(p *child, wanted control.Region) (fd int, err error) {
	if err := cmp.Or(protocol.CheckPlainName("a cache", wanted.Name), shm.CheckCacheSize(wanted.Size)); err != nil {
		return -1, err
	} else if wanted.Layout != shm.CacheVersion {
		return -1, fmt.Errorf("the application %w", control.CheckFormat("cache", wanted.Layout, shm.CacheVersion))
	}
	<-c.followInvalidations().Done()
	c.reading(func() {
		c.regions.mu.Lock()
		defer c.regions.mu.Unlock()
		var r *region
		if r, err = c.regionFor(p, wanted); err == nil {
			fd, err = unix.FcntlInt(uintptr(r.fd), unix.F_DUPFD_CLOEXEC, 0)
		}
	})
	return fd, err
}

func (c *controller) regionFor(p *child, wanted control.Region) (*region, error) {
	s, u := &c.regions, p.unit
	if u.app == nil || p.exited {
		return nil, errors.New("only a running worker has caches")
	}
	held := slices.DeleteFunc(slices.Clone(s.all), func(r *region) bool { return !slices.Contains(r.users, p) || r.Region == wanted })
	if len(held) >= control.MaxRegions {
		return nil, fmt.Errorf("the application has %d caches already, which is the limit", len(held))
	}
	declared := config.Size(wanted.Size)
	for _, r := range held {
		declared += config.Size(r.Size)
	}
	i := slices.IndexFunc(s.all, func(r *region) bool { return r.suits(u, wanted) })
	if err := c.checkCacheBudget(u.app.name, declared); err != nil {
		return nil, err
	} else if i < 0 {
		// One program may declare another size at each start.
		s.drop(func(r *region) bool {
			return r.app == u.app.name && r.Name == wanted.Name && r.canary == u.canary && len(r.users) == 0 && r.recipe.sameRelease(u.recipe)
		})
		r, err := newRegion(u, wanted)
		if err != nil {
			return nil, err
		}
		i, s.all = len(s.all), append(s.all, r)
	}
	r := s.all[i]
	if r.recipe = u.recipe; !slices.Contains(r.users, p) {
		r.users = append(r.users, p)
	}
	return r, nil
}

func newRegion(u *unit, wanted control.Region) (r *region, err error) {
	r = &region{Region: wanted, app: u.app.name, canary: u.canary}
	if r.fd, err = shm.CreateCache(wanted.Size); err != nil {
		return nil, err
	}
	if r.cache, err = shm.OpenCache(r.fd, shm.CacheLimits{}); err != nil {
		unix.Close(r.fd)
	}
	return r, err
}

// checkCacheBudget counts each application once, with its largest release. Otherwise one that has
// over half the budget could never be deployed again. What an application has been granted
// stays so under a lower budget, so that its workers can be replaced.
func (c *controller) checkCacheBudget(app string, declared config.Size) error {
	settings, err := c.config.ForInstance(c.plan.description.Settings)
	if err != nil {
		settings = c.config
	}
	granted := c.regions.granted()
	var total config.Size
	for _, size := range granted {
		total += size
	}
	if others := total - granted[app]; declared > granted[app] && others+declared > settings.Cache.Budget {
		return fmt.Errorf("with it the application's caches have %v and those of others %v, which is over the budget of %v; make it smaller, or raise cache.budget",
			declared, others, settings.Cache.Budget)
	}
	return nil
}

// granted returns for each application the size of the regions of its largest release.
func (s *regions) granted() map[string]config.Size {
	granted, seen := map[string]config.Size{}, map[*recipe]bool{}
	for _, r := range s.all {
		for _, release := range r.releases() {
			if !seen[release] {
				seen[release] = true
				granted[r.app] = max(granted[r.app], s.sizeOf(r.app, release))
			}
		}
	}
	return granted
}

func (s *regions) sizeOf(app string, release *recipe) (size config.Size) {
	same := func(other *recipe) bool { return other == release || other.sameRelease(release) }
	counted := map[control.Region]bool{} // a draining worker may have another copy
	for _, r := range s.all {
		if r.app == app && !counted[r.Region] && slices.ContainsFunc(r.releases(), same) {
			counted[r.Region] = true
			size += config.Size(r.Size)
		}
	}
	return size
}

// releases are those that have the region, or else the one that had it last.
func (r *region) releases() (all []*recipe) {
	if len(r.users) == 0 {
		return []*recipe{r.recipe}
	}
	for _, p := range r.users {
		all = append(all, p.unit.recipe)
	}
	return slices.Compact(all)
}

// followRegions ends the regions that no worker has or will ask for, and takes the memory of those that only draining workers have.
func (c *controller) followRegions() {
	s := &c.regions
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(func(r *region) bool {
		r.users = slices.DeleteFunc(r.users, func(p *child) bool { return p.exited })
		for _, p := range slices.Backward(r.users) {
			if !p.unit.retired {
				r.recipe = p.unit.recipe
				return false
			}
		}
		if c.expectsUser(r) {
			return false
		}
		if len(r.users) > 0 && !r.shed {
			r.shed = true
			r.shedding.Go(func() { _ = r.cache.Shed(r.fd) }) // the memory then returns when they exit
		}
		return len(r.users) == 0
	})
}

func (c *controller) expectsUser(r *region) bool {
	a := c.application(r.app)
	switch {
	case a == nil || a.target.stopped:
		return false
	case r.canary:
		return r.recipe.sameRelease(a.target.canary)
	}
	// A worker that serves has asked for all the regions that it wants.
	return r.recipe.sameRelease(a.target.stable) || r.OutlivesRelease && !a.serves()
}

func (s *regions) drop(unwanted func(*region) bool) {
	s.all = slices.DeleteFunc(s.all, func(r *region) bool {
		if !unwanted(r) {
			return false
		}
		go func() { // freeing gigabytes takes a while
			r.shedding.Wait()
			r.cache.Close()
			unix.Close(r.fd)
		}()
		return true
	})
}

// CacheStatus is a row of "weft caches".
type CacheStatus struct {
	App      string `json:"app"`
	Name     string `json:"name"`
	Instance string `json:"instance"`
	// Release is that of the newest worker that has it.
	Release         int   `json:"release"`
	Canary          bool  `json:"canary"`
	OutlivesRelease bool  `json:"outlives_release"`
	Workers         int   `json:"workers"`
	Size            int   `json:"size"`
	Memory          int64 `json:"memory"`
	shm.CacheStats
}

func (c *controller) listCaches() (rows []CacheStatus) {
	c.reading(func() {
		c.regions.each(func(r *region) {
			row := CacheStatus{
				App: r.app, Name: r.Name, Instance: c.instance, Release: r.recipe.release, Canary: r.canary,
				OutlivesRelease: r.OutlivesRelease, Workers: len(r.users), Size: r.Size, CacheStats: r.cache.Stats(),
			}
			row.Memory, _ = shm.CacheMemory(r.fd) // the descriptor is open
			rows = append(rows, row)
		})
	})
	slices.SortStableFunc(rows, func(a, b CacheStatus) int { return cmp.Or(cmp.Compare(a.App, b.App), cmp.Compare(a.Name, b.Name)) })
	return rows
}

// clearCaches takes APP or APP/NAME. If that names none, known are those that the instance has.
func (c *controller) clearCaches(target string) (found bool, known []string) {
	c.regions.each(func(r *region) {
		if name := r.app + "/" + r.Name; target == r.app || target == name {
			found = true
			r.cache.Clear()
		} else {
			known = append(known, name)
		}
	})
	return found, known
}
