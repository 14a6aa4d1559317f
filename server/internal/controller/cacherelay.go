package controller

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/invalidation"
	"github.com/weft/weft/server/internal/orders"
	"github.com/weft/weft/shm"
)

// This file takes invalidations to and from central services. The controller does that, and not the
// workers, so that it goes on while none runs, and so that no application can speak for another.

const (
	functionCaches = orders.Caches // as functionQueues

	hubTimeout = 3 * time.Second
	hubPause   = 100 * time.Millisecond
	// maxAnnouncing bounds the invalidations that wait for central services.
	maxAnnouncing = 4096
)

type regionName struct{ app, name string }

// relayState is the controller as a follower of the hub.
type relayState struct {
	follow sync.Once
	// introduced ends when the hub knows the instance, or is slow to.
	introduced context.Context
	announcing atomic.Int64
	// owed has a regionName for each that other instances are yet to be told to clear.
	owed sync.Map
}

// followerID differs for each process, since the caches end with it.
var followerID = sync.OnceValue(rand.Text)

func (s switchboard) serveCaches() {
	hub := invalidation.NewHub()
	s.services.Serve(invalidation.FunctionAnnounce, protocol.MayJoin, client.JSON(hub.Announce))
	s.services.Serve(invalidation.FunctionPoll, protocol.MayJoin, client.JSON(hub.Poll))
	s.services.Serve(functionCaches, protocol.MayRead, client.JSON(func(ctx context.Context, o Oversight) ([]Overseen, error) {
		o.Action = ActionCaches
		return s.oversee(ctx, o)
	}))
}

// cacheAnswerer returns nil for a question that is not about caches. Its answers may wait for central services.
func (c *controller) cacheAnswerer(p *child, question string) control.Answerer {
	switch question {
	case control.AskRegion:
		return control.JSONWithFiles(func(wanted control.Region) (none struct{}, _ []int, _ error) {
			fd, err := c.lendRegion(p, wanted)
			if err != nil {
				return none, nil, err
			}
			return none, []int{fd}, nil
		})
	case control.AskInvalidate:
		return control.JSON(func(asked control.Invalidation) (struct{}, error) { return struct{}{}, c.invalidate(p, asked) })
	}
	return nil
}

func (c *controller) invalidate(p *child, asked control.Invalidation) error {
	if err := protocol.CheckPlainName("a cache", asked.Region); err != nil {
		return err
	} else if err := invalidation.CheckKeys(asked.Keys); err != nil {
		return err
	}
	notice := invalidation.Notice{Region: asked.Region, Keys: asked.Keys, Origin: followerID()}
	c.reading(func() { notice.App = c.settingsOf(p.unit).Name })
	c.regions.apply(notice, p)
	err := c.announceNotice(notice)
	if err != nil {
		c.oweClearing(regionName{notice.App, notice.Region})
	}
	return err
}

// apply skips the region of the worker that has begun the invalidation, if there is one.
func (s *regions) apply(notice invalidation.Notice, origin *child) {
	s.each(func(r *region) {
		if r.app != notice.App || r.Name != notice.Region || slices.Contains(r.users, origin) {
			return
		}
		if len(notice.Keys) == 0 {
			r.cache.Clear()
		}
		for _, key := range notice.Keys {
			r.cache.Delete(key)
		}
	})
}

func (c *controller) announceNotice(notice invalidation.Notice) error {
	defer c.regions.announcing.Add(-1)
	if c.regions.announcing.Add(1) > maxAnnouncing {
		return fmt.Errorf("%d invalidations wait for central services already", maxAnnouncing)
	}
	_, err := callHub[struct{}](c, invalidation.FunctionAnnounce, notice)
	return err
}

// callHub fails at once if central services are known to be away.
func callHub[Out, In any](c *controller, function string, in In) (out Out, _ error) {
	connection := c.seat.connection()
	if connection == nil {
		return out, errors.New("the instance has not reached central services yet")
	} else if length, err := connection.Absence(); err != nil && length > hubTimeout {
		return out, fmt.Errorf("central services are away: %w", reasonOf(err))
	}
	ctx, cancel := context.WithTimeout(c.seat.life, hubTimeout)
	defer cancel()
	return relay[Out](ctx, c, function, in)
}

// oweClearing keeps trying to have a region cleared elsewhere, which stands for any number of failed announcements.
func (c *controller) oweClearing(region regionName) {
	if _, pending := c.regions.owed.Swap(region, nil); pending || c.seat.life.Err() != nil {
		return
	}
	time.AfterFunc(hubPause, func() {
		c.regions.owed.Delete(region) // first, as this try does not stand for a later failure
		if c.announceNotice(invalidation.Notice{App: region.app, Region: region.name, Origin: followerID()}) != nil {
			c.oweClearing(region)
		}
	})
}

// followInvalidations begins at the first call. A region that is made before the context ends may be cleared once for nothing.
func (c *controller) followInvalidations() context.Context {
	s := &c.regions
	s.follow.Do(func() {
		var introduce context.CancelFunc
		s.introduced, introduce = context.WithTimeout(c.seat.life, quietWait)
		go func() {
			defer introduce()
			for poll := (invalidation.Poll{Follower: followerID()}); c.seat.life.Err() == nil; {
				sent := shm.Now()
				news, err := callHub[invalidation.News](c, invalidation.FunctionPoll, poll)
				if err != nil {
					waits.Sleep(c.seat.life, hubPause)
					continue
				}
				s.catchUp(news, sent)
				poll.Applied = news.Next
				introduce()
			}
		}()
	})
	return s.introduced
}

// catchUp confirms the time at which the poll was sent, since its answer may have been under way for any time.
func (s *regions) catchUp(news invalidation.News, sent shm.Time) {
	for _, notice := range news.Notices {
		s.apply(notice, nil)
	}
	s.each(func(r *region) {
		if news.Missed {
			r.cache.Clear()
		}
		r.cache.Confirm(sent)
	})
}
