package lockload

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/go-redsync/redsync/v4"
	goredispool "github.com/go-redsync/redsync/v4/redis/goredis/v9"
	rueidispool "github.com/go-redsync/redsync/v4/redis/rueidis"
	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidiscompat"
)

var errNotHeld = errors.New("the lock was gone before it was released")

// Tunings returns the settings among which the library's best is to be found.
func (l Library) Tunings(contended bool) (tunings []Tuning) {
	switch {
	case contended && (l == RedsyncGoRedis || l == RedsyncRueidis):
		for _, micros := range []time.Duration{0, 100, 300, 1000, 3000, 10_000} {
			tunings = append(tunings, Tuning{RetryDelay: micros * time.Microsecond})
		}
		return tunings
	case l == Rueidis || l == RedsyncRueidis:
		tunings = []Tuning{{Multiplex: 1}, {Multiplex: 2}}
		for _, micros := range []time.Duration{0, 5, 20, 50, 150} {
			tunings = append(tunings, Tuning{FlushDelay: micros * time.Microsecond})
		}
		return tunings
	}
	return []Tuning{{}}
}

// Describe names the settings that Tunings varies.
func (t Tuning) Describe(contended bool) string {
	if contended {
		return fmt.Sprintf("a mean retry delay of %v", t.RetryDelay)
	}
	return fmt.Sprintf("a flush delay of %v on %s", t.FlushDelay, t.Connections())
}

// Connections puts Multiplex into words.
func (t Tuning) Connections() string {
	return []string{"1 connection", "2 connections", "4 connections"}[t.Multiplex]
}

func peerKey(id string) string { return lockName + ":" + id + ":" + lockPart }

// newToken is cheaper than redsync's own, which comes from crypto/rand.
func newToken() string { return strconv.FormatUint(rand.Uint64(), 36) }

func newRueidis(target Target) (rueidis.Client, error) {
	multiplex := target.Multiplex
	if multiplex == 0 {
		multiplex = -1 // 0 would choose the default
	}
	return rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{target.Address}, ForceSingleClient: true,
		DisableCache: true, PipelineMultiplex: multiplex, MaxFlushDelay: target.FlushDelay})
}

type rueidisLocks struct {
	client  rueidis.Client
	release func(ctx context.Context, key, token string) rueidis.RedisResult
}

var releaseScript = rueidis.NewLuaScript(`return redis.call("GET", KEYS[1]) == ARGV[1] and redis.call("DEL", KEYS[1]) or 0`)

func dialRueidis(ctx context.Context, target Target) (library, error) {
	c, err := newRueidis(target)
	if err != nil {
		return nil, err
	}
	r := rueidisLocks{c, func(ctx context.Context, key, token string) rueidis.RedisResult {
		return c.Do(ctx, c.B().Delifeq().Key(key).Value(token).Build())
	}}
	if _, unknown := rueidis.IsRedisErr(r.release(ctx, lockName, "").Error()); unknown { // before Valkey 9
		r.release = func(ctx context.Context, key, token string) rueidis.RedisResult {
			return releaseScript.Exec(ctx, c, []string{key}, []string{token})
		}
	}
	return r, nil
}

func (r rueidisLocks) Close() error {
	r.client.Close()
	return nil
}

func (r rueidisLocks) caller(ctx context.Context) (cycle, error) {
	return func(id string, held func()) error {
		key, token := peerKey(id), newToken()
		if err := r.client.Do(ctx, r.client.B().Set().Key(key).Value(token).Nx().Px(leaseTime).Build()).Error(); err != nil {
			return fmt.Errorf("SET NX: %w", err)
		}
		held()
		if released, err := r.release(ctx, key, token).AsInt64(); err != nil || released == 1 {
			return err
		}
		return errNotHeld
	}, nil
}

type redsyncLocks struct {
	sync    *redsync.Redsync
	options []redsync.Option
	close   func() error
}

func dialRedsync(order Order) (library, error) {
	r := redsyncLocks{options: []redsync.Option{
		redsync.WithExpiry(leaseTime),
		redsync.WithTries(math.MaxInt),
		redsync.WithGenValueFunc(func() (string, error) { return newToken(), nil }),
		redsync.WithRetryDelayFunc(func(int) time.Duration { return rand.N(2*order.RetryDelay + 1) }),
	}}
	if order.Library == RedsyncGoRedis {
		c := goredis.NewClient(&goredis.Options{Addr: order.Address, PoolSize: order.Callers})
		r.sync, r.close = redsync.New(goredispool.NewPool(c)), c.Close
		return r, nil
	}
	c, err := newRueidis(order.Target)
	if err != nil {
		return nil, err
	}
	r.sync, r.close = redsync.New(rueidispool.NewPool(rueidiscompat.NewAdapter(c))), rueidisLocks{client: c}.Close
	return r, nil
}

func (r redsyncLocks) Close() error { return r.close() }

func (r redsyncLocks) caller(ctx context.Context) (cycle, error) {
	return func(id string, held func()) error {
		mutex := r.sync.NewMutex(peerKey(id), r.options...)
		if err := mutex.LockContext(ctx); err != nil {
			return err
		}
		held()
		if released, err := mutex.UnlockContext(ctx); err != nil || released {
			return err
		}
		return errNotHeld
	}, nil
}
