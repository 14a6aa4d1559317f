// Package cacheload runs one loader for a key among all users of a cache, and has the others wait.
package cacheload

import (
	"context"
	"sync"
	"time"

	"github.com/weft/weft/shm"
)

const (
	beatPeriod = shm.MaxSilence / 8
	// A claim is looked at again after an eighth of the time that it has been watched, within these bounds.
	shortestPause, longestPause = 50 * time.Microsecond, 10 * time.Millisecond
)

// Group is the loads and waits of one process in one cache.
type Group struct {
	cache   *shm.Cache
	timeout time.Duration

	mu      sync.Mutex
	watches map[shm.ClaimID]*watch
	loading int
	beating bool
}

// watch is all of the process's waits for one claim.
type watch struct {
	over chan struct{}
	// err is that of a loader in this process, and key its key. The index may take two keys for one.
	err error
	key string
}

// NewGroup is given the cache's limit for a load.
func NewGroup(cache *shm.Cache, timeout time.Duration) *Group {
	return &Group{cache: cache, timeout: timeout, watches: map[shm.ClaimID]*watch{}}
}

// Load is for a key that has been missed. It returns nil once load has succeeded, or found has seen another's value.
// A waiter takes a value only from the cache, so it never gets one that has been invalidated.
func (g *Group) Load(ctx context.Context, key string, ttl time.Duration, found func() bool, load func(context.Context) ([]byte, error)) error {
	if err := shm.CheckCacheKey(key); err != nil {
		return err
	}
	for ctx.Err() == nil {
		switch claim, outcome := g.cache.Claim(key); outcome {
		case shm.ClaimWon:
			return g.run(ctx, claim, key, ttl, load)
		case shm.ClaimLost:
			if err := g.wait(ctx, claim, key); err != nil {
				return err
			}
		case shm.ClaimAgain:
		}
		if found() {
			return nil
		}
	}
	return ctx.Err()
}

func (g *Group) run(ctx context.Context, claim shm.Claim, key string, ttl time.Duration, load func(context.Context) ([]byte, error)) (err error) {
	loading, cancel := context.WithTimeout(ctx, g.timeout)
	defer cancel()
	g.begin()
	defer func() { // also after a panic
		g.mu.Lock()
		defer g.mu.Unlock()
		g.loading--
		g.cache.Release(claim)
		if loading.Err() == nil {
			g.endWatch(claim, key, err)
		} else {
			g.endWatch(claim, key, nil) // the waiters have time of their own
		}
	}()
	value, err := load(loading)
	if err == nil {
		_, err = g.cache.Fill(claim, key, value, ttl)
	}
	return err
}

func (g *Group) begin() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.loading++; !g.beating {
		g.beating = true
		time.AfterFunc(beatPeriod, g.beat)
	}
}

func (g *Group) beat() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.beating = g.loading > 0; g.beating {
		g.cache.Beat()
		time.AfterFunc(beatPeriod, g.beat)
	}
}

func (g *Group) wait(ctx context.Context, claim shm.Claim, key string) error {
	g.mu.Lock()
	w := g.watches[claim.ID()]
	if w == nil {
		w = &watch{over: make(chan struct{})}
		g.watches[claim.ID()] = w
		go g.poll(claim, w)
	}
	g.mu.Unlock()
	select {
	case <-w.over:
		if w.key != key {
			return nil
		}
		return w.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// poll needs no help from the loader, which may be dead.
func (g *Group) poll(claim shm.Claim, w *watch) {
	for began := time.Now(); g.cache.Stands(claim); {
		select {
		case <-time.After(min(max(time.Since(began)/8, shortestPause), longestPause)):
		case <-w.over:
			return
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.endWatch(claim, "", nil)
}

func (g *Group) endWatch(claim shm.Claim, key string, err error) {
	if w := g.watches[claim.ID()]; w != nil {
		delete(g.watches, claim.ID())
		w.key, w.err = key, err
		close(w.over)
	}
}
