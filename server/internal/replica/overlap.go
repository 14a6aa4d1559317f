package replica

import (
	"slices"

	"github.com/hashicorp/raft"

	"github.com/weft/weft/server/internal/raftlog"
)

// overlappingLog is the raft.LogStore. With it a leader syncs its entries while the followers sync theirs.
//
// Raft counts the leader's copy as soon as StoreLogs returns. That commits nothing early, because a
// majority then needs a follower too, and the transport holds a follower's answer until the leader has synced.
type overlappingLog struct {
	*raftlog.Store
	transport *transport
}

// StoreLogs implements raft.LogStore.
func (l overlappingLog) StoreLogs(entries []*raft.Log) error {
	<-l.transport.started
	// A change of the members can leave the leader as a majority by itself.
	changesMembers := slices.ContainsFunc(entries, func(e *raft.Log) bool { return e.Type == raft.LogConfiguration })
	if r := l.transport.node.raft; r.State() == raft.Leader && !changesMembers && voters(r) > 1 {
		return l.StoreAhead(entries)
	}
	return l.Store.StoreLogs(entries)
}

func voters(r *raft.Raft) (count int) {
	for _, server := range r.GetConfiguration().Configuration().Servers {
		if server.Suffrage == raft.Voter {
			count++
		}
	}
	return count
}
