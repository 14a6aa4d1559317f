// Package replica keeps the lock table, and a few named values, the same on the members of a cluster,
// through hashicorp/raft.
//
// A follower's table only applies committed epochs. A new leader lends that very table to central
// services, so it serves at once, and logs the changes that it has already made. When its leadership
// ends it discards the table, and rebuilds one from its snapshot and log.
package replica

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/weft/weft/internal/election"
	"github.com/weft/weft/server/internal/enqueue"
	"github.com/weft/weft/server/internal/memberlink"
)

// Options configure a Node.
type Options struct {
	Dir      string
	Identity memberlink.Identity
	Link     *memberlink.Link
	Limits   enqueue.Limits
	Logger   *slog.Logger
	// ElectionTimeout is how long a leader or a majority may be silent.
	ElectionTimeout time.Duration
	// SnapshotAbove is the bytes of log below which no snapshot is taken; 32 MiB by default.
	SnapshotAbove uint64
}

// Node is one member's Raft.
type Node struct {
	options   Options
	storage   *storage
	state     *state
	transport *transport
	raft      *raft.Raft
	logged    uint64 // the last index at the start

	life     context.Context
	stop     context.CancelCauseFunc
	retire   context.CancelFunc // ends state.life
	shutDown func() error
	running  sync.WaitGroup
	reign    atomic.Pointer[reign]
	changing sync.Mutex // the members
}

// reign is a time with one leader, or with none.
type reign struct {
	leader memberlink.Member
	since  time.Time
	life   context.Context
	end    context.CancelFunc
}

// Open reads a member's storage, and takes part in its cluster.
func Open(options Options) (n *Node, err error) {
	options.ElectionTimeout, options.SnapshotAbove = cmp.Or(options.ElectionTimeout, election.DefaultTimeout), cmp.Or(options.SnapshotAbove, 32<<20)
	n = &Node{options: options}
	n.life, n.stop = context.WithCancelCause(context.Background())
	if n.storage, err = openStorage(options.Dir, options.Identity.Self, n.stop); err != nil {
		return nil, err
	}
	seed := options.Identity.Derive("hash seed")
	n.state = &state{storage: n.storage, fail: n.stop, newTable: func() *enqueue.Table {
		return enqueue.NewReplicated(options.Limits, binary.LittleEndian.Uint64(seed[:]))
	}}
	n.state.life, n.retire = context.WithCancel(n.life)
	_, n.logged = n.storage.log.Span()
	if n.state.content, err = n.storage.load(n.state.newTable, 0); err == nil {
		n.state.visible.snapshotBytes.Store(n.state.snapshotBytes)
		n.state.publish()
		n.crown(memberlink.Member{}) // only now does the wait for a leader begin
		err = n.startRaft()
	}
	if err != nil {
		n.stop(err)
		n.storage.log.Close()
		return nil, err
	}
	n.running.Go(n.keepWatch)
	n.running.Go(n.keepTidy)
	return n, nil
}

func (n *Node) startRaft() (err error) {
	config, timeout := raft.DefaultConfig(), n.options.ElectionTimeout
	config.LocalID, config.Logger = raft.ServerID(n.options.Identity.Self.ID), hclog.NewNullLogger()
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout, config.CommitTimeout = timeout, timeout, timeout, timeout/4
	config.SnapshotThreshold = math.MaxUint64 // keepTidy goes by bytes
	config.NoSnapshotRestoreOnStart, config.NoLegacyTelemetry = true, true
	n.transport = newTransport(n)
	started := make(chan struct{})
	go func() { // on a goroutine of its own, for the sake of votes
		defer close(started)
		n.raft, err = raft.NewRaft(config, n.state, overlappingLog{n.storage.log, n.transport}, votes{n.storage.log}, n.storage, n.transport)
	}()
	if <-started; n.raft == nil {
		n.transport.Close()
		return cmp.Or(err, context.Cause(n.life))
	}
	close(n.transport.started)
	n.shutDown = sync.OnceValue(func() error {
		n.transport.Close()
		return n.raft.Shutdown().Error()
	})
	context.AfterFunc(n.life, func() { _ = n.shutDown() }) // Close reports it
	leaders := make(chan raft.Observation, 16)
	n.raft.RegisterObserver(raft.NewObserver(leaders, false, func(o *raft.Observation) bool {
		_, is := o.Data.(raft.LeaderObservation)
		return is
	}))
	n.running.Go(func() { n.followLeaders(leaders) })
	return nil
}

func (n *Node) followLeaders(changes <-chan raft.Observation) {
	for {
		address, _ := n.raft.LeaderWithID()
		if leader := memberOf(address); leader != n.reign.Load().leader {
			if n.crown(leader); leader.ID == "" {
				n.options.Logger.Warn("the cluster has no leader that this member can reach")
			} else {
				n.options.Logger.Info("the cluster has a leader", "leader", leader.String(), "self", leader.ID == n.options.Identity.Self.ID)
			}
		}
		select {
		case <-changes:
		case <-n.life.Done():
			return
		}
	}
}

func (n *Node) crown(leader memberlink.Member) {
	next := &reign{leader: leader, since: time.Now()}
	next.life, next.end = context.WithCancel(n.life)
	if before := n.reign.Swap(next); before != nil {
		before.end()
	}
}

// Leader returns the leader, whose ID is empty if there is none, since when that is so, and a context that ends when it changes.
func (n *Node) Leader() (_ memberlink.Member, since time.Time, _ context.Context) {
	r := n.reign.Load()
	return r.leader, r.since, r.life
}

// HearsLeader reports whether the member leads, or has lately heard from one that does.
func (n *Node) HearsLeader() bool {
	return n.raft.State() == raft.Leader || time.Since(n.raft.LastContact()) < n.options.ElectionTimeout
}

// IsNew reports whether no leader has sent the member anything yet.
func (n *Node) IsNew() bool { return n.raft.LastIndex() == 0 }

// Values returns what leaders have put. Nobody may change it.
func (n *Node) Values() map[string][]byte { return *n.state.visible.values.Load() }

// Current reports whether Values are at least as new as they were before the member last stopped.
func (n *Node) Current() bool { return n.state.visible.index.Load() >= max(n.logged, 1) }

// Locks returns how many the table holds.
func (n *Node) Locks() int64 {
	locks, _ := n.state.visible.table.Load().Activity()
	return locks
}

// Life ends when the node has failed, with the reason as its cause.
func (n *Node) Life() context.Context { return n.life }

// Retire stops applying entries, which spares a node that is about to close the rebuilding of its table.
func (n *Node) Retire() { n.retire() }

// Close hands any leadership over, and stops. Every Leadership must have ended.
func (n *Node) Close() error {
	if n.Retire(); n.life.Err() == nil {
		n.StepDown()
	}
	n.stop(errStopped)
	err := n.shutDown()
	n.running.Wait()
	if err = cmp.Or(err, n.storage.log.Close()); err != nil {
		return fmt.Errorf("cannot close the Raft log: %w", err)
	}
	return nil
}
