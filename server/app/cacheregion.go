package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/cacheload"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/invalidation"
	"github.com/weft/weft/shm"
)

const (
	defaultCacheSize   = 16 << 20
	defaultLoadTimeout = 10 * time.Second
	// defaultMaxStale outlasts a restart of central services.
	defaultMaxStale = 10 * time.Second
	// leastMaxStale is twice the longest time for which an instance in touch goes unconfirmed.
	leastMaxStale = 2 * time.Second
	// invalidationTimeout is longer than the controller waits for central services.
	invalidationTimeout = 5 * time.Second
)

var errControllerSilent = errors.New("the controller does not answer")

// cacheRegion is a Cache without its type.
type cacheRegion struct {
	name string
	CacheOptions
	opening sync.Mutex
	memory  atomic.Pointer[cacheMemory] // stays mapped, since any goroutine may be reading it
}

type cacheMemory struct {
	*shm.Cache
	loads  *cacheload.Group
	outbox *invalidation.Outbox // nil if nobody else has the cache
}

var (
	cacheRegions registry[*cacheRegion]
	addCachePart sync.Once
)

func declareRegion(name string, options CacheOptions) *cacheRegion {
	beforeServing("the cache " + name)
	r := &cacheRegion{name: name, CacheOptions: options.withDefaults()}
	if err := cmp.Or(protocol.CheckPlainName("a cache", name), r.explain(r.check())); err != nil {
		panic("weft: " + err.Error())
	}
	cacheRegions.add(r)
	addCachePart.Do(func() { addPart(part{start: openRegions, stop: forgetTestEntries}) })
	return r
}

func (o CacheOptions) withDefaults() CacheOptions {
	o.Size, o.LoadTimeout, o.MaxStale = cmp.Or(o.Size, defaultCacheSize), cmp.Or(o.LoadTimeout, defaultLoadTimeout), cmp.Or(o.MaxStale, defaultMaxStale)
	return o
}

func (r *cacheRegion) check() error {
	switch declared := cacheRegions.all(); {
	case slices.ContainsFunc(declared, func(other *cacheRegion) bool { return other.name == r.name }):
		return errors.New("it is declared twice")
	case len(declared) == control.MaxRegions:
		return fmt.Errorf("there are %d already, which is the limit", len(declared))
	case r.TTL < 0:
		return fmt.Errorf("its TTL is %v; use 0 for none", r.TTL)
	case r.LoadTimeout < 0 || r.LoadTimeout > shm.MaxLoadTime:
		return fmt.Errorf("its LoadTimeout is %v, and must be above 0 and at most %v", r.LoadTimeout, shm.MaxLoadTime)
	case r.MaxStale < leastMaxStale:
		return fmt.Errorf("its MaxStale is %v, and must be at least %v", r.MaxStale, leastMaxStale)
	}
	return shm.CheckCacheSize(r.Size)
}

func (r *cacheRegion) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the cache %s: %w", r.name, err)
}

// openRegions fails a release that is over the budget before it gets a request.
func openRegions(context.Context, control.Assignment) error {
	for _, r := range cacheRegions.all() {
		if _, err := r.open(); err != nil {
			return err
		}
	}
	return nil
}

func forgetTestEntries() {
	for _, r := range cacheRegions.all() {
		if memory := r.memory.Load(); memory != nil && testRun.Load() != nil {
			memory.Clear()
		}
	}
}

// open works before serving too, so that main or a service can fill the cache.
func (r *cacheRegion) open() (*cacheMemory, error) {
	if memory := r.memory.Load(); memory != nil {
		return memory, nil
	}
	return r.openFirst()
}

func (r *cacheRegion) openFirst() (*cacheMemory, error) {
	r.opening.Lock()
	defer r.opening.Unlock()
	if r.memory.Load() == nil {
		cache, err := r.mapMemory()
		if err != nil {
			return nil, r.explain(err)
		}
		r.memory.Store(&cacheMemory{cache, cacheload.NewGroup(cache, r.LoadTimeout), r.newOutbox()})
	}
	return r.memory.Load(), nil
}

func (r *cacheRegion) mapPrivately() (*shm.Cache, error) {
	return shm.NewPrivateCache(r.Size, shm.CacheLimits{Load: r.LoadTimeout})
}

// invalidate takes no keys for all. It begins here, so that it holds for this worker even if ctx has ended.
func (r *cacheRegion) invalidate(ctx context.Context, keys []string) error {
	memory, err := r.open()
	if err != nil {
		return err
	}
	if len(keys) == 0 {
		memory.Clear()
	}
	digests := make([]shm.KeyDigest, len(keys))
	for i, key := range keys {
		digests[i] = shm.DigestOf(key)
		memory.Delete(digests[i])
	}
	if memory.outbox == nil {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, invalidationTimeout, errControllerSilent)
	defer cancel()
	if err := memory.outbox.Send(ctx, digests); err != nil {
		return r.explain(fmt.Errorf("%w: %w", ErrInvalidationUnconfirmed, err))
	}
	return nil
}
