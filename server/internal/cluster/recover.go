package cluster

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/weft/weft/server/internal/backup"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/enqueue"
	"github.com/weft/weft/server/internal/memberlink"
	"github.com/weft/weft/server/internal/replica"
)

// Recovery is what a member has of a cluster that has lost its majority.
type Recovery struct {
	Member memberlink.Member
	Index  uint64 // of its last entry
	Locks  uint64 // that are kept, since their leases are long
	// Wait is how long no lock will be granted.
	Wait time.Duration
}

// Recover makes a stopped member the only one of a new cluster, or unless confirmed only says what that would do. The member
// may lack any part of the log's end, so short leases are ended and waited out, and tokens start above any that time allows.
func Recover(dir string, confirmed bool, now time.Time) (r Recovery, err error) {
	before, err := memberlink.Load(dir)
	if err != nil {
		return r, err
	} else if before == nil {
		return r, fmt.Errorf("%s is not the state directory of a cluster's member; give that with --dir", dir)
	}
	salvage, err := replica.ReadSalvage(dir, before.Self)
	if err != nil {
		return r, err
	}
	table := salvage.Table()
	floor, err := backup.FloorAfterLoss(table.Ceiling(), now)
	if err != nil {
		return r, err
	}
	table.StartAfterLoss(new(enqueue.Batch), floor)
	stats := table.Stats()
	if r = (Recovery{before.Self, salvage.Progress(), stats.Locks, stats.Recovering}); !confirmed {
		return r, nil
	}
	if err := checkAllStopped(*before, salvage.Members); err != nil {
		return r, err
	}
	// A new key shuts the lost members out.
	after := memberlink.NewIdentity(before.System, before.Self.Address)
	r.Member = after.Self
	return r, salvage.Found(after, central.AfterLoss, now)
}

// checkAllStopped keeps a recovery from replacing a cluster that works, or may work again.
func checkAllStopped(identity memberlink.Identity, members []memberlink.Member) error {
	link, err := memberlink.New(identity)
	if err != nil {
		return err
	}
	running := make([]string, len(members))
	var asking sync.WaitGroup
	for i, other := range members {
		asking.Go(func() {
			if _, err := link.Ask(context.Background(), other, memberlink.Enquire); err == nil {
				running[i] = other.String()
			}
		})
	}
	asking.Wait()
	if one := cmp.Or(running...); one != "" {
		return fmt.Errorf("nothing was changed, since member %s still runs; if the majority is really lost, stop every member that is left", one)
	}
	return nil
}
