package controller

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/weft/weft/server/internal/bootstrap"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/executable"
	"github.com/weft/weft/server/internal/offline"
)

// reservation is how long a binary that no plan has yet is kept for its rollout. A slower rollout fetches it again.
const reservation = 10 * time.Minute

// stock is the instance's binaries. The follower's mutex guards the maps.
type stock struct {
	shelf    bootstrap.Shelf
	fetching chan struct{}                       // full while the shelf is being changed
	verified map[catalog.Digest]executable.Stamp // since the controller's start
	reserved map[catalog.Digest]time.Time        // until when
}

func (s *stock) has(digest catalog.Digest) bool {
	stamp, verified := s.verified[digest]
	return verified && stamp == s.shelf.Stamp(digest)
}

// obtain has binaries on the shelf with their checksums verified. It starts run level 2's process only for those that are not.
func (c *controller) obtain(ctx context.Context, online bool, binaries ...catalog.Binary) error {
	f := &c.follower
	lacking := func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, binary := range binaries {
			if f.plan.paths[binary.Digest] == nil {
				f.reserved[binary.Digest] = time.Now().Add(reservation)
			}
		}
		binaries = slices.DeleteFunc(slices.Clone(binaries), func(b catalog.Binary) bool { return f.has(b.Digest) })
		return len(binaries) > 0
	}
	if !lacking() {
		return nil
	}
	select {
	case f.fetching <- struct{}{}:
		defer func() { <-f.fetching }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if !lacking() {
		return nil
	}
	problems, err := runLevel[bootstrap.Problems](ctx, c, BootstrapCommand, bootstrap.Order{Shelf: f.shelf, Binaries: binaries, Seeds: c.seeds()}, online)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, binary := range binaries {
		if problem, failed := problems[binary.Digest]; failed {
			err = errors.Join(err, errors.New(problem))
		} else {
			f.verified[binary.Digest] = f.shelf.Stamp(binary.Digest)
		}
	}
	return err
}

// seeds are the files from which releases may have come.
func (c *controller) seeds() (paths []string) {
	if c.central != nil {
		paths, _ = offline.Files(offline.DropDir(c.config)) // run level 1 reports a bad folder
	}
	if c.config.App.Binary != "" {
		paths = slices.Insert(paths, 0, c.config.App.Binary)
	}
	return paths
}

// prune removes the binaries that no worker, plan, rollout or local copy needs. It needs the follower's mutex.
func (c *controller) prune() error {
	f := &c.follower
	select {
	case f.fetching <- struct{}{}:
		defer func() { <-f.fetching }()
	default:
		return nil // there will be another time
	}
	maps.DeleteFunc(f.reserved, func(_ catalog.Digest, until time.Time) bool { return time.Now().After(until) })
	needed := slices.AppendSeq(slices.AppendSeq(c.binariesInUse(), maps.Keys(f.reserved)), maps.Keys(f.plan.paths))
	for _, binary := range bootstrap.Needs(f.copy.Description.Applications...) {
		needed = append(needed, binary.Digest)
	}
	maps.DeleteFunc(f.verified, func(digest catalog.Digest, _ executable.Stamp) bool { return !slices.Contains(needed, digest) })
	return f.shelf.Prune(func(digest catalog.Digest) bool { return slices.Contains(needed, digest) })
}
