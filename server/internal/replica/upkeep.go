package replica

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/server/internal/enqueue"
	"github.com/weft/weft/server/internal/memberlink"
)

const (
	tidyEvery     = 200 * time.Millisecond
	snapshotRetry = 5 * time.Second
	// leastTrailing entries stay behind a snapshot, so that a deposed leader's log never reaches past it.
	leastTrailing = 16
)

func (n *Node) keepWatch() {
	if members := n.Members(); len(members) == 1 && members[0].Member == n.options.Identity.Self {
		n.standForElection()
	}
	timeout := n.options.ElectionTimeout
	for waits.Sleep(n.life, timeout/10) {
		leader, _, _ := n.Leader()
		switch heard := n.raft.LastContact(); {
		case leader.ID == n.options.Identity.Self.ID:
			n.promoteNewcomers()
		case leader.ID != "" && time.Since(heard) > timeout/4:
			n.succeedIfDead(leader, heard)
		}
	}
}

// succeedIfDead spares the wait for the election timeout if nothing listens on the leader's port, or
// it has restarted and says that it does not lead. The voters stand one after another, so that they do not split the vote.
func (n *Node) succeedIfDead(leader memberlink.Member, heard time.Time) {
	timeout := n.options.ElectionTimeout
	ctx, cancel := context.WithTimeout(n.life, timeout/4)
	defer cancel()
	answer, err := n.options.Link.Ask(ctx, leader, memberlink.Enquire)
	if dead := errors.Is(err, syscall.ECONNREFUSED) || err == nil && answer.Leader.ID == ""; !dead {
		return
	}
	heirs := slices.DeleteFunc(n.Members(), func(m Status) bool { return !m.Voter || m.ID == leader.ID })
	rank := slices.IndexFunc(heirs, func(m Status) bool { return m.ID == n.options.Identity.Self.ID })
	if rank >= 0 && waits.Sleep(n.life, time.Duration(rank)*timeout/4) && n.raft.LastContact().Equal(heard) && n.raft.State() == raft.Follower {
		n.standForElection()
	}
}

// standForElection sends this member the call with which a leader hands over.
func (n *Node) standForElection() {
	self := serverOf(n.options.Identity.Self)
	request := raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}}
	n.running.Go(func() {
		_ = n.transport.TimeoutNow(self.ID, self.Address, &request, new(raft.TimeoutNowResponse)) // the timeout still comes
	})
}

func (n *Node) keepTidy() {
	var failed time.Time
	for waits.Sleep(n.life, tidyEvery) {
		for more := true; more && n.life.Err() == nil; {
			more = n.tidyTable()
		}
		if time.Since(failed) < snapshotRetry {
			continue
		}
		if err := n.shorten(); err != nil && n.state.life.Err() == nil {
			n.options.Logger.Warn("the Raft log keeps growing", "error", err)
			failed = time.Now()
		}
	}
}

// tidyTable does for a follower what central services do for the leader.
func (n *Node) tidyTable() (more bool) {
	s := n.state
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.lent == nil && s.table.Tidy(new(enqueue.Batch))
}

// shorten takes a snapshot once the log is larger than one, and keeps a quarter for members that lag.
func (n *Node) shorten() error {
	log, limit := n.storage.log, max(n.options.SnapshotAbove, n.state.visible.snapshotBytes.Load())
	if _, last := log.Span(); log.Bytes() > limit && !n.state.isDiscarded() && last-min(last, n.state.visible.index.Load()) < log.Newest(limit/2)+leastTrailing {
		config := n.raft.ReloadableConfig()
		config.TrailingLogs = max(leastTrailing, log.Newest(limit/4))
		if err := errors.Join(n.raft.ReloadConfig(config), n.raft.Snapshot().Error()); err != nil {
			return err
		}
	}
	if log.Wasted() > limit/2 {
		return log.Compact()
	}
	return nil
}
