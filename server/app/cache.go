package app

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/weft/weft/internal/wire"
	"github.com/weft/weft/shm"
)

var (
	// ErrTooLargeToCache is the error of a key of over 1 KiB, or a value of over a sixteenth of its cache or 64 MiB.
	ErrTooLargeToCache = shm.ErrOversized
	// ErrInvalidationUnconfirmed is the error of an invalidation that other instances may not have yet.
	// The controller goes on trying, and has them clear the cache.
	ErrInvalidationUnconfirmed = errors.New("other instances may not have the invalidation yet")
)

// CacheOptions describe a cache. The zero value works.
type CacheOptions struct {
	// Size is the cache's memory in bytes, from 256 KiB to 64 GiB. The default is 16 MiB.
	Size int
	// TTL is how long a value lasts after it is stored. With 0 it lasts until it is evicted or invalidated.
	TTL time.Duration
	// OutlivesRelease hands the entries on to a new release that declares the cache with the same size.
	// Both releases must then understand each other's values.
	OutlivesRelease bool
	// LoadTimeout ends a loader's context, and the wait of others for it. The default is 10 s, and the most an hour.
	LoadTimeout time.Duration
	// MaxStale is how long an instance that is out of touch may serve a value which another has
	// invalidated. It clears the cache that often meanwhile. The default is 10 s, and the least 2 s.
	MaxStale time.Duration
}

// Cache is a named region of memory that all workers of the application on an instance share.
// A value of type []byte or string is stored as it is, and any other as JSON. It is safe for concurrent use.
type Cache[V any] struct{ region *cacheRegion }

// NewCache declares a cache. Call it before serving. It panics if the name is taken or an option is wrong.
func NewCache[V any](name string, options CacheOptions) *Cache[V] {
	return &Cache[V]{declareRegion(name, options)}
}

// Get returns a copy of a key's value.
func (c *Cache[V]) Get(key string) (value V, found bool) {
	data, found := c.Append(nil, key)
	if !found {
		return value, false
	}
	return c.decode(key, data)
}

// Append appends a key's value, as it is stored, to dst. It allocates nothing if dst has room.
func (c *Cache[V]) Append(dst []byte, key string) (_ []byte, found bool) {
	memory, err := c.region.open()
	if err != nil {
		return dst, false // the application does not start
	}
	return memory.Get(dst, key)
}

// GetOrLoad returns a key's value, and calls load if there is none. One loader runs for a key on an
// instance, and other callers wait for its value. If the key is invalidated or set meanwhile, only
// the loader's caller gets that value. Errors are not stored.
func (c *Cache[V]) GetOrLoad(ctx context.Context, key string, load func(context.Context) (V, error)) (V, error) {
	if value, found := c.Get(key); found {
		return value, nil
	}
	return c.load(ctx, key, load)
}

func (c *Cache[V]) load(ctx context.Context, key string, load func(context.Context) (V, error)) (none V, _ error) {
	memory, err := c.region.open()
	if err != nil {
		return none, err
	}
	var value V
	err = memory.loads.Load(ctx, key, c.region.TTL, func() bool {
		data, found := memory.Peek(nil, key)
		if found {
			value, found = c.decode(key, data)
		}
		return found
	}, func(ctx context.Context) (_ []byte, err error) {
		if value, err = load(ctx); err != nil {
			return nil, err
		}
		return c.encode(value)
	})
	if errors.Is(err, ErrTooLargeToCache) {
		return none, c.region.explain(err)
	} else if err != nil {
		return none, err
	}
	return value, nil
}

// Set stores a value on this instance. Other instances keep theirs: when the source of a value changes, use Invalidate.
func (c *Cache[V]) Set(key string, value V) error { return c.SetFor(key, value, c.region.TTL) }

// SetFor is Set with a TTL of its own: 0 is none, and a negative one has passed. After an error, the key has no value.
func (c *Cache[V]) SetFor(key string, value V, ttl time.Duration) error {
	memory, err := c.region.open()
	if err != nil {
		return err
	}
	data, err := c.encode(value)
	if err != nil {
		memory.Delete(shm.DigestOf(key))
		return err
	}
	return c.region.explain(memory.Set(key, data, ttl))
}

// Invalidate ends the values of keys on every instance, and keeps loads that have begun from storing theirs.
// Call it after their source has changed. It returns when every instance that is in touch has
// done so; any other follows within MaxStale. ctx bounds only the wait.
func (c *Cache[V]) Invalidate(ctx context.Context, keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	return c.region.invalidate(ctx, keys)
}

// Clear is Invalidate for all keys.
func (c *Cache[V]) Clear(ctx context.Context) error { return c.region.invalidate(ctx, nil) }

func (c *Cache[V]) encode(value V) ([]byte, error) {
	switch plain := any(&value).(type) {
	case *[]byte:
		return *plain, nil
	case *string:
		return wire.BytesOf(*plain), nil
	}
	data, err := marshal(value)
	if err != nil {
		return nil, c.region.explain(fmt.Errorf("cannot store a value as JSON: %w", err))
	}
	return data, nil
}

// marshal and unmarshal keep values of the other types off the heap.
func marshal[V any](value V) ([]byte, error) { return json.Marshal(&value) }

func unmarshal[V any](data []byte) (value V, _ error) {
	err := json.Unmarshal(data, &value)
	return value, err
}

// decode keeps data. It drops a value that another release has stored with another type.
func (c *Cache[V]) decode(key string, data []byte) (value V, ok bool) {
	switch plain := any(&value).(type) {
	case *[]byte:
		*plain = data
	case *string:
		*plain = wire.TextOf(data)
	default:
		decoded, err := unmarshal[V](data)
		if err != nil {
			c.region.memory.Load().Delete(shm.DigestOf(key))
			return value, false
		}
		value = decoded
	}
	return value, true
}
