package interfacesuite

import (
	"context"
	"errors"
	"net/http"

	"github.com/weft/weft/server/app"
)

var errMissed = errors.New("the cache has lost the value")

// The worker's caches.
var (
	texts *app.Cache[string]
	lists *app.Cache[[]string]
)

func declareCaches() {
	texts = app.NewCache[string]("texts", app.CacheOptions{})
	lists = app.NewCache[[]string]("lists", app.CacheOptions{})
}

func cacheOperations() []operation {
	return []operation{
		{unit: "bytes", sizes: [...]int{10, 50_003, 500_030}, jobs: []job{
			viaApp("Get", func(size int) step { return hitting(texts, "key", text(size)) }),
			viaApp("Set", func(size int) step {
				value := text(size)
				return func(context.Context) error { return texts.Set("key", value) }
			}),
		}},
		{unit: "bytes of key", sizes: [...]int{8, 100, 1000}, jobs: []job{
			viaApp("Get", func(size int) step { return hitting(texts, text(size), "value") }),
		}},
		{unit: "elements", sizes: [...]int{1, 100, 1000}, jobs: []job{
			viaApp("Get a list", func(size int) step { return hitting(lists, text(size), numbered("article", size)) }),
		}},
		{unit: "keys", sizes: [...]int{1, 400, 4000}, jobs: []job{
			viaApp("Invalidate", func(size int) step {
				keys := numbered("article", size)
				return func(ctx context.Context) error { return texts.Invalidate(ctx, keys...) }
			}),
		}},
		{unit: "caches", sizes: [...]int{1, 25, 250}, grow: declaring(cachesKind), jobs: []job{
			getting("List caches", "/v1/caches"), running("List caches", "caches"),
			viaApp("Clear one cache", func(int) step { return texts.Clear }),
			viaAPI("Clear all caches", func(s *system, _ int) step { return s.api(http.MethodPost, "/v1/caches/clear", object{"app": appName}) }),
			running("Clear all caches", "caches clear "+appName), running("Restart the workers", "restart "+appName),
		}},
	}
}

// hitting stores a value, and from then on reads it.
func hitting[V any](cache *app.Cache[V], key string, value V) step {
	if err := cache.Set(key, value); err != nil {
		return failed(err)
	}
	return func(context.Context) error {
		if _, found := cache.Get(key); !found {
			return errMissed
		}
		return nil
	}
}
