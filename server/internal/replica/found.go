package replica

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/weft/weft/server/internal/enqueue"
	"github.com/weft/weft/server/internal/memberlink"
)

// Prepare makes a state directory that of a member which has yet to enrol.
func Prepare(dir string, identity memberlink.Identity) error {
	return create(dir, identity, func(*storage) error { return nil })
}

// Found makes a state directory that of a cluster's only member, with a table that no longer changes.
func Found(dir string, identity memberlink.Identity, table *enqueue.Table, values map[string][]byte, now time.Time) error {
	return found(dir, identity, content{heading: heading{values: values}, table: table}, now)
}

func found(dir string, identity memberlink.Identity, from content, now time.Time) error {
	// The high half of a leadership's number stays the same for a cluster's life. So a
	// recovered cluster's are above any that the lost members reached, or may still reach.
	const epochOf2026 = 1_767_225_600
	generation := max(from.leadership>>32+1, uint64(max(0, now.Unix()-epochOf2026)))
	first := heading{index: 1, leadership: generation << 32, values: from.values}
	alone := raft.Configuration{Servers: []raft.Server{serverOf(identity.Self)}}
	_, encoder := raft.NewInmemTransport("")
	return create(dir, identity, func(s *storage) error {
		sink, err := s.Create(raft.SnapshotVersionMax, first.index, 1, alone, first.index, encoder)
		if err != nil {
			return err
		}
		if _, err := writeSnapshot(sink, first, from.table, func() error { return nil }); err != nil {
			return errors.Join(err, sink.Cancel())
		}
		return sink.Close()
	})
}

// Salvage is all that a stopped member has logged, committed or not.
type Salvage struct {
	// Members are those of its latest configuration.
	Members []memberlink.Member

	dir string
	content
}

// ReadSalvage reads the storage of a stopped member.
func ReadSalvage(dir string, member memberlink.Member) (*Salvage, error) {
	s, err := openStorage(dir, member, func(error) {})
	if err != nil {
		return nil, err
	}
	defer s.log.Close()
	_, last := s.log.Span()
	all, err := s.load(func() *enqueue.Table { return enqueue.NewReplicated(enqueue.Limits{}, 0) }, last)
	if err == nil && all.index == 0 {
		err = fmt.Errorf("member %s never got the cluster's state; use another", member.ID)
	}
	salvage := &Salvage{dir: dir, content: all}
	for _, server := range s.configuration().Servers {
		salvage.Members = append(salvage.Members, memberOf(server.Address))
	}
	return salvage, err
}

// configuration returns the latest in the log, or else that of the snapshot.
func (s *storage) configuration() (none raft.Configuration) {
	var logged raft.Log
	for _, index := s.log.Span(); s.log.GetLog(index, &logged) == nil; index-- {
		if logged.Type == raft.LogConfiguration {
			return raft.DecodeConfiguration(logged.Data)
		}
	}
	if snapshots, _ := s.List(); len(snapshots) > 0 {
		return snapshots[0].Configuration
	}
	return none
}

// Progress tells which of two members knows more.
func (s *Salvage) Progress() (index uint64) { return s.index }

// Table returns the lock table, which has not been started.
func (s *Salvage) Table() *enqueue.Table { return s.table }

// Found makes the member the only one of a new cluster, with the values that keep makes of its own.
func (s *Salvage) Found(identity memberlink.Identity, keep func(map[string][]byte) map[string][]byte, now time.Time) error {
	s.values = keep(s.values)
	return found(s.dir, identity, s.content, now)
}
