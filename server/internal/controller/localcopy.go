package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/weft/weft/server/internal/bootstrap"
	"github.com/weft/weft/server/internal/catalog"
)

// This file starts an instance without central services, and keeps on the disk what that takes.

// tidyPeriod is how often the controller looks for binaries that have been damaged or are no longer used.
const tidyPeriod = time.Second

// openLocalCopy also reads the given binary, while central services are being started or reached.
func (c *controller) openLocalCopy() (err error) {
	f := &c.follower
	system := c.config.System
	if c.central != nil {
		system = c.system
	}
	stored, whyNot := bootstrap.Load(c.config.Dir)
	if whyNot == nil {
		token, err := c.access.tokens()
		whyNot = cmp.Or(err, stored.BelongsTo(system, c.instance, token))
	}
	given, stamp, err := c.readGiven()
	f.locked(func() {
		if f.whyNoCopy = whyNot; whyNot == nil {
			f.copy = stored
		}
		if f.givenStamp, f.deployDue = stamp, c.central != nil; given != nil {
			f.given = new(given.Succeeding(f.copy.Given))
			if f.deployDue { // it runs only as a release, unless weighGiven finds otherwise
				f.given.Over, f.given.Ended = bootstrap.Unknown, true
			}
		}
	})
	return err
}

// startAlone makes a plan from the local copy and the given binary. Unless it must, it does so only if they are complete.
func (c *controller) startAlone(ctx context.Context, why string, must bool) bool {
	f := &c.follower
	var stored bootstrap.Copy
	var flaw error
	var needs []catalog.Binary
	f.locked(func() {
		if stored, flaw = f.copy, f.whyNoCopy; !f.heard {
			f.latest = stored.Description
			c.weighGiven()
		}
		needs = bootstrap.Needs(c.runsHere(f.latest).Applications...)
	})
	switch {
	case flaw != nil:
	case len(needs) == 0:
		flaw = errors.New("it has no application")
	case !must && !isOwnAddress(stored.Route):
		flaw = fmt.Errorf("this host no longer has the address %v", stored.Route)
	}
	if flaw == nil || must {
		flaw = cmp.Or(c.obtain(ctx, false, needs...), flaw)
	}
	if flaw == nil && !must {
		c.locked(func() {
			if c.functionAddress == "" {
				c.system, flaw = stored.System, c.settleAddresses(stored.Route)
			}
		})
	}
	if flaw != nil && !errors.Is(flaw, bootstrap.ErrNoCopy) && ctx.Err() == nil {
		c.log.Warn("the instance has no complete local copy", "reason", flaw)
	}
	if flaw != nil && !must {
		return false
	}
	c.access.recall(stored.Keys)
	f.mu.Lock()
	defer f.mu.Unlock()
	p := c.replan()
	source := "its local copy"
	if app := bootstrap.Find(p.description, c.config.App.Name); app.Name != "" && app.Release.Number == 0 && c.central != nil || f.whyNoCopy != nil {
		source = "the given binary"
	}
	if len(p.description.Applications) == 0 {
		source = "nothing"
	}
	c.log.Warn("starting from " + source + ", because " + why + "; the instance catches up by itself")
	c.locked(func() {
		if c.plan = p; !f.heard {
			c.startedAlone = "started from " + source + ", because " + why
		}
	})
	return true
}

// fallBackOnCopy offers replan the releases of the local copy, in the place of any that could not be fetched.
func (c *controller) fallBackOnCopy(ctx context.Context) {
	f := &c.follower
	var earlier catalog.Description
	f.locked(func() { earlier = c.runsHere(f.copy.Description) })
	_ = c.obtain(ctx, false, bootstrap.Needs(earlier.Applications...)...) // replan takes only those that are verified
	f.locked(func() { f.plan = plan{description: earlier} })
}

func isOwnAddress(address netip.Addr) bool {
	own, _ := net.InterfaceAddrs() // none leaves loopback
	return address.IsLoopback() || slices.ContainsFunc(own, func(candidate net.Addr) bool {
		prefix, err := netip.ParsePrefix(candidate.String())
		return err == nil && prefix.Addr() == address.WithZone("")
	})
}

// keepTidy does what no start or rollout need wait for.
func (c *controller) keepTidy(ctx context.Context) {
	f := &c.follower
	ticker := time.NewTicker(tidyPeriod)
	defer ticker.Stop()
	var complaint string
	for ctx.Err() == nil {
		select {
		case <-f.untidy:
		case <-ticker.C:
		case <-ctx.Done():
		}
		if err := c.tidy(); err == nil {
			complaint = ""
		} else if complaint == "" {
			complaint = err.Error()
			c.log.Error("cannot bring the local copy up to date", "reason", err)
		}
		var behind bool
		if c.reading(func() { behind = len(c.missed) > 0 }); behind {
			c.assess(nil) // a rollout may have brought what was lacking, or the others' patience may be over
		}
	}
}

func (c *controller) tidy() error {
	f := &c.follower
	f.mu.Lock()
	defer f.mu.Unlock()
	for digest := range f.plan.paths {
		if _, verified := f.verified[digest]; verified && !f.has(digest) {
			delete(f.verified, digest)
			f.news.send()
		}
	}
	if !f.heard || f.held.Version != f.latest.Version || c.keyed.Err() == nil {
		return nil
	}
	next := bootstrap.Copy{Instance: c.instance, Route: *c.route.Load(), Keys: c.access.callKeys(), Description: f.held, Given: f.given}
	c.reading(func() { next.System = c.system })
	if slices.ContainsFunc(f.held.Applications, func(app catalog.Application) bool { return app.Candidate }) {
		next.Description = f.copy.Description
	}
	if f.deployDue || f.given == nil {
		next.Given = f.copy.Given
	}
	var err error
	if next.Format = f.copy.Format; !reflect.DeepEqual(next, f.copy) {
		if err = next.Save(c.config.Dir); err == nil {
			f.copy = next
		}
	}
	return errors.Join(err, c.prune())
}
