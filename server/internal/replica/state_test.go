package replica

import (
	"context"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/enqueue"
	"github.com/weft/weft/server/internal/memberlink"
)

func TestAFormerLeaderTakesEntriesWhileItRebuilds(t *testing.T) {
	dir, identity := t.TempDir(), memberlink.NewIdentity("WFT", "")
	newTable := func() *enqueue.Table { return enqueue.NewReplicated(enqueue.Limits{}, 1) }
	testenv.Check(t, Found(dir, identity, newTable(), nil, time.Now()))
	s := &state{newTable: newTable, life: t.Context(), fail: func(err error) { t.Error(err) }}
	s.storage = testenv.Must(openStorage(dir, identity.Self, s.fail))
	defer s.storage.log.Close()
	s.content = testenv.Must(s.storage.load(newTable, 0))
	commit := func(index uint64, e entry) {
		logged := &raft.Log{Index: index, Term: e.term, Data: e.encode()}
		testenv.Check(t, s.storage.log.StoreLog(logged))
		s.Apply(logged)
	}
	l := &Leadership{node: &Node{state: s}}
	l.life, l.end = context.WithCancelCause(t.Context())
	s.lent = l
	commit(2, entry{kind: entryBegin, term: 2})
	if l.life.Err() == nil {
		t.Error("the leadership outlives the next one's beginning")
	}

	s.newTable = func() *enqueue.Table { // in the middle of the rebuild
		if !s.mutex.TryLock() {
			t.Fatal("Raft would wait for the rebuild")
		}
		s.mutex.Unlock()
		commit(3, entry{entryLastPiece, 2, 2, []byte{1, 1, 'k', 1, 'v'}})
		if _, err := s.Snapshot(); err == nil {
			t.Error("a snapshot is taken of the discarded table")
		}
		return newTable()
	}
	l.End()
	commit(4, entry{entryLastPiece, 2, 3, []byte{1, 1, 'l', 1, 'w'}})
	if values := l.node.Values(); string(values["k"])+string(values["l"]) != "vw" {
		t.Errorf("the values are %q", values)
	}
}
