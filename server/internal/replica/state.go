package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/weft/weft/internal/wire"
	"github.com/weft/weft/server/internal/enqueue"
)

var (
	errStale   = errors.New("the entry was made under an earlier leadership")
	errStopped = errors.New("the member is stopping")
)

// content is what the log adds up to.
type content struct {
	heading
	table         *enqueue.Table
	snapshotBytes uint64
	pieces        []byte // of an epoch whose last has not come
	// lent is set while the table serves a leadership. It then has that one's epochs before they are logged.
	lent *Leadership
}

// apply makes the change of a committed entry, unless it returns errStale.
func (c *content) apply(logged *raft.Log) error {
	if logged.Type != raft.LogCommand {
		return nil
	}
	e, err := decodeEntry(logged.Data)
	if err != nil {
		return err
	}
	// Raft stamps an entry with the term in which it is appended, which may be later than the one that made it.
	if e.term != logged.Term || e.kind != entryBegin && e.after != c.last {
		return errStale
	}
	switch c.last = logged.Index; {
	case e.kind == entryBegin:
		c.leadership, c.pieces = c.leadership+1, nil
		return nil
	case e.kind == entryPiece:
		c.pieces = append(c.pieces, e.piece...)
		return nil
	case c.pieces != nil:
		e.piece, c.pieces = append(c.pieces, e.piece...), nil
	}
	epoch := wire.Codec{Buf: e.piece, Reading: true}
	var values []value
	if codeValues(&epoch, &values); len(values) > 0 {
		c.put(values)
	}
	if epoch.Err != nil || c.lent != nil {
		return epoch.Err
	}
	return c.table.Apply(epoch.Buf)
}

// state is the raft.FSM.
type state struct {
	storage  *storage
	newTable func() *enqueue.Table
	life     context.Context // once it is over, nothing is applied
	fail     func(error)

	// visible is for readers who must not wait for a rebuild.
	visible struct {
		index, snapshotBytes atomic.Uint64
		values               atomic.Pointer[map[string][]byte]
		table                atomic.Pointer[enqueue.Table]
	}

	mutex sync.Mutex
	content
	// discarded is set from the end of a leadership until the rebuild. Meanwhile only index moves on.
	discarded bool
}

func (s *state) publish() {
	s.visible.values.Store(new(s.values))
	s.visible.table.Store(s.table)
	s.visible.index.Store(s.index)
}

// Apply implements raft.FSM. It returns nil or an error.
func (s *state) Apply(logged *raft.Log) any {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if e, _ := decodeEntry(logged.Data); e.kind == entryBegin {
		s.discard()
	}
	if s.life.Err() != nil {
		return errStopped
	}
	if s.discarded || logged.Index <= s.index { // or a rebuild found a snapshot that was just being installed
		s.index = max(s.index, logged.Index)
		return errStale
	}
	err := s.apply(logged)
	if err != nil && !errors.Is(err, errStale) {
		s.fail(fmt.Errorf("cannot apply entry %d of the log: %w", logged.Index, err))
	}
	s.index = logged.Index
	s.publish()
	return err
}

// StoreConfiguration implements raft.ConfigurationStore, so that index follows Raft's own.
func (s *state) StoreConfiguration(index uint64, _ raft.Configuration) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.index = max(s.index, index)
	s.publish()
}

// discard drops a table that was lent, and so may hold what was never committed. It needs the mutex.
func (s *state) discard() {
	if s.lent != nil && s.life.Err() == nil {
		s.lent.end(errDeposed)
		s.lent, s.table, s.discarded = nil, s.newTable(), true
		s.publish()
	}
}

// rebuild replaces a discarded table. It reads without the mutex: if Apply waited, Raft would soon stop
// answering, and a leader that needs this member for its majority would fall and rebuild in its turn.
func (s *state) rebuild() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var rebuilt content
	for s.discarded && s.life.Err() == nil {
		through := s.index
		s.mutex.Unlock()
		var err error
		if rebuilt.table == nil || s.storage.replay(&rebuilt, through) != nil {
			rebuilt, err = s.storage.load(s.newTable, through)
		}
		switch s.mutex.Lock(); {
		case !s.discarded: // the leader's snapshot has come
		case err != nil:
			s.fail(err)
			return
		case rebuilt.index >= s.index:
			s.content, s.discarded = rebuilt, false
			s.publish()
		}
	}
}

func (s *state) isDiscarded() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.discarded
}

// Restore implements raft.FSM.
func (s *state) Restore(from io.ReadCloser) (err error) {
	restored := content{table: s.newTable()}
	if restored.heading, restored.snapshotBytes, err = readSnapshot(from, restored.table); err != nil {
		s.fail(fmt.Errorf("cannot read the leader's snapshot: %w", err))
		return err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.lent != nil {
		s.lent.end(errDeposed)
	}
	s.content, s.discarded = restored, false
	s.visible.snapshotBytes.Store(restored.snapshotBytes)
	s.publish()
	return nil
}

// Snapshot implements raft.FSM.
func (s *state) Snapshot() (raft.FSMSnapshot, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.pieces != nil || s.discarded || s.life.Err() != nil {
		return nil, errNotNow
	}
	return &snapshot{s, s.heading, s.table}, nil
}

var errNotNow = errors.New("the table is in the middle of a change")

// snapshot is written while the table goes on changing, so it holds some changes from after its
// index. Applying those again does no harm, as long as all of them are committed.
type snapshot struct {
	state *state
	heading
	table *enqueue.Table
}

// Persist implements raft.FSMSnapshot. It rests as long as it works.
func (p *snapshot) Persist(sink raft.SnapshotSink) error {
	s, since := p.state, time.Now()
	size, err := writeSnapshot(sink, p.heading, p.table, func() error {
		time.Sleep(min(time.Since(since), 5*time.Millisecond))
		since = time.Now()
		return s.life.Err()
	})
	if err != nil {
		return err
	}
	s.mutex.Lock()
	same, lent := s.table == p.table, s.lent
	s.mutex.Unlock()
	if !same || lent != nil && lent.commitWithin(s.life) != nil {
		return errNotNow
	}
	s.visible.snapshotBytes.Store(size)
	return nil
}

// Release implements raft.FSMSnapshot.
func (*snapshot) Release() {}
