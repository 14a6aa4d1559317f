package app

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/shm"
)

// undeclared is a cache that other tests' applications do not have.
func undeclared[V any](options CacheOptions) *Cache[V] {
	if options.Size = shm.MinCacheSize; options.LoadTimeout == 0 {
		options.LoadTimeout = time.Hour
	}
	return &Cache[V]{&cacheRegion{name: "test", CacheOptions: options}}
}

func returning[V any](value V) func(context.Context) (V, error) {
	return func(context.Context) (V, error) { return value, nil }
}

// slowLoad returns once its loader runs. finish gives the loader its body, and returns the caller's result.
func slowLoad(ctx context.Context, c *Cache[string]) (finish func(func(context.Context) (string, error)) string) {
	running, body, result := make(chan struct{}), make(chan func(context.Context) (string, error)), make(chan string, 1)
	go func() {
		defer func() { result <- fmt.Sprint("panic: ", recover()) }()
		value, err := c.GetOrLoad(ctx, "key", func(ctx context.Context) (string, error) {
			close(running)
			return (<-body)(ctx)
		})
		result <- fmt.Sprint(value, " ", err)
	}()
	<-running
	return func(load func(context.Context) (string, error)) string {
		body <- load
		return <-result
	}
}

// waiter returns once a caller, whose own loader would give "own", waits for another's.
func waiter(t *testing.T, c *Cache[string]) <-chan string {
	result := make(chan string, 1)
	go func() {
		value, err := c.GetOrLoad(t.Context(), "key", returning("own"))
		result <- fmt.Sprint(value, " ", err)
	}()
	stacks := make([]byte, 1<<20)
	testenv.Eventually(t, "the wait", func() bool {
		return len(result) > 0 || strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "cacheload.(*Group).wait(")
	})
	return result
}

func TestCacheKeepsEachKindOfValue(t *testing.T) {
	type item struct{ Tags []string }
	items, texts, raw := undeclared[item](CacheOptions{}), undeclared[string](CacheOptions{}), undeclared[[]byte](CacheOptions{})
	testenv.Check(t, errors.Join(items.Set("k", item{[]string{"a"}}), texts.Set("k", "\xff"), raw.Set("k", []byte{1})))
	i, _ := items.Get("k")
	text, _ := texts.Get("k")
	if b, _ := raw.Append([]byte{0}, "k"); !slices.Equal(i.Tags, []string{"a"}) || text != "\xff" || !slices.Equal(b, []byte{0, 1}) {
		t.Errorf("got %v, %q and %v", i, text, b)
	}
	ofAnotherRelease := &Cache[int]{items.region}
	if n, err := ofAnotherRelease.GetOrLoad(t.Context(), "k", returning(7)); n != 7 || err != nil {
		t.Errorf("over a value of another type: %d, %v", n, err)
	}
	if err := undeclared[func()](CacheOptions{}).Set("k", nil); err == nil || !strings.Contains(err.Error(), "the cache test: cannot store a value as JSON") {
		t.Errorf("a function: %v", err)
	}
}

func TestCacheAllocations(t *testing.T) {
	c, value := undeclared[[]byte](CacheOptions{TTL: time.Hour}), make([]byte, 100)
	if n := testing.AllocsPerRun(100, func() { _ = c.Set("k", value); value, _ = c.Append(value[:0], "k") }); n != 0 || len(value) != 100 {
		t.Errorf("%v allocations, %d bytes", n, len(value))
	}
}

func TestCacheEntriesExpire(t *testing.T) {
	c := undeclared[string](CacheOptions{TTL: time.Millisecond})
	testenv.Check(t, errors.Join(c.SetFor("long", "", time.Hour), c.Set("set", "")))
	testenv.Must(c.GetOrLoad(t.Context(), "loaded", returning("")))
	there := func(key string) bool { _, found := c.Get(key); return found }
	if testenv.Eventually(t, "the expiry", func() bool { return !there("set") && !there("loaded") }); !there("long") {
		t.Error("an entry with a TTL of its own has expired")
	}
}

func TestCacheRefusesWhatIsTooLarge(t *testing.T) {
	c, large := undeclared[string](CacheOptions{}), strings.Repeat("x", 20_000)
	_, ofValue := c.GetOrLoad(t.Context(), "k", returning(large))
	_, ofKey := c.GetOrLoad(t.Context(), large, returning(""))
	for _, err := range []error{ofValue, ofKey, c.Set("k", large), c.Set(large, "")} {
		if !errors.Is(err, ErrTooLargeToCache) || !strings.Contains(err.Error(), "the cache test: a ") {
			t.Errorf("got %v", err)
		}
	}
}

func TestCacheOptionsAreChecked(t *testing.T) {
	for want, options := range map[string]CacheOptions{
		"its size is 64 bytes": {Size: 64}, "its TTL": {TTL: -1}, "its MaxStale": {MaxStale: time.Second}, "its LoadTimeout": {LoadTimeout: 2 * time.Hour},
	} {
		r := cacheRegion{CacheOptions: options.withDefaults()}
		if err := r.check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestCacheRunsOneLoader(t *testing.T) {
	c := undeclared[int](CacheOptions{})
	var loads atomic.Int64
	var all sync.WaitGroup
	for range 200 {
		all.Go(func() {
			for k := range 20 {
				if n, err := c.GetOrLoad(t.Context(), fmt.Sprint(k), func(context.Context) (int, error) {
					loads.Add(1)
					runtime.Gosched()
					return k, nil
				}); n != k || err != nil {
					t.Errorf("%d is %d, %v", k, n, err)
				}
			}
		})
	}
	if all.Wait(); loads.Load() != 20 {
		t.Errorf("%d loads", loads.Load())
	}
}

func TestCacheWaitersOutliveTheirLoader(t *testing.T) {
	var giveUp context.CancelFunc
	for _, test := range []struct {
		load            func(context.Context) (string, error)
		loader, waiting string
	}{
		{returning("loaded"), "loaded <nil>", "loaded <nil>"},
		{func(context.Context) (string, error) { return "half", errors.New("down") }, " down", " down"},
		{func(context.Context) (string, error) { panic("bug") }, "panic: bug", "own <nil>"},
		{func(ctx context.Context) (string, error) { giveUp(); return "", ctx.Err() }, " context canceled", "own <nil>"},
	} {
		c := undeclared[string](CacheOptions{})
		ctx, cancel := context.WithCancel(t.Context())
		giveUp = cancel
		finish := slowLoad(ctx, c)
		waiting := waiter(t, c)
		if loader, waited := finish(test.load), <-waiting; loader != test.loader || waited != test.waiting {
			t.Errorf("got %q and %q, want %q and %q", loader, waited, test.loader, test.waiting)
		}
	}
}

func TestCacheStoresNoLoadThatWasOvertaken(t *testing.T) {
	for name, overtake := range map[string]func(*Cache[string]) error{
		"Invalidate":  func(c *Cache[string]) error { return c.Invalidate(t.Context(), "key") },
		"Clear":       func(c *Cache[string]) error { return c.Clear(t.Context()) },
		"Set":         func(c *Cache[string]) error { return c.Set("key", "own") },
		"LoadTimeout": nil,
	} {
		c := undeclared[string](CacheOptions{})
		if overtake == nil {
			c.region.LoadTimeout, overtake = 50*time.Millisecond, func(*Cache[string]) error { return nil }
		}
		finish := slowLoad(t.Context(), c)
		waiting := waiter(t, c)
		testenv.Check(t, overtake(c))
		waited, loader := <-waiting, finish(returning("stale"))
		if kept, _ := c.Get("key"); waited != "own <nil>" || loader != "stale <nil>" || kept != "own" {
			t.Errorf("after %s the waiter has %q, the loader %q and the cache %q", name, waited, loader, kept)
		}
	}
}
