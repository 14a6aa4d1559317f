package cacheload

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/shm"
)

func newGroup() *Group {
	cache := testenv.Must(shm.NewPrivateCache(shm.MinCacheSize, shm.CacheLimits{}))
	return NewGroup(cache, time.Minute)
}

// ownLoad returns nil only if its own loader has run.
func ownLoad(t *testing.T, g *Group, key string) error {
	return g.Load(t.Context(), key, 0, func() bool { return false }, func(context.Context) ([]byte, error) { return nil, nil })
}

func TestAWaiterGetsNoErrorOfAnotherKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGroup()
		for i := range 1000 {
			go func() {
				_ = g.Load(t.Context(), "missing"+strconv.Itoa(i), 0, func() bool { return false }, func(context.Context) ([]byte, error) {
					time.Sleep(time.Second)
					return nil, errors.New("no such row")
				})
			}()
		}
		synctest.Wait()
		// One key in 34,000 has the bucket and tag of one of those.
		for i := 0; ; i++ {
			key := strconv.Itoa(i)
			claim, outcome := g.cache.Claim(key)
			if outcome == shm.ClaimLost {
				testenv.Check(t, ownLoad(t, g, key))
				break
			}
			g.cache.Release(claim)
		}
		time.Sleep(time.Second)
	})
}

func TestAWaiterLoadsAfterATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGroup()
		go func() {
			_ = g.Load(t.Context(), "key", 0, nil, func(ctx context.Context) ([]byte, error) {
				<-ctx.Done()
				return nil, ctx.Err()
			})
		}()
		synctest.Wait()
		testenv.Check(t, ownLoad(t, g, "key"))
	})
}
