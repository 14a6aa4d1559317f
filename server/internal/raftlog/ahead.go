package raftlog

import (
	"runtime"

	"github.com/hashicorp/raft"
)

// pendingSync is the sync of the entries from an index on.
type pendingSync struct {
	from uint64
	done chan struct{}
	err  error
}

// StoreAhead is StoreLogs that returns before the sync, so that a leader can send the entries meanwhile.
// Every later write waits for that sync. The entries must not count as stored before AwaitSync.
func (s *Store) StoreAhead(entries []*raft.Log) error {
	s.writing.Lock()
	if err := s.appendBlock(func(block []byte) []byte { return appendEntries(block, entries) }); err != nil {
		s.writing.Unlock()
		return err
	}
	pending := &pendingSync{from: entries[0].Index, done: make(chan struct{})}
	s.ahead.Store(pending)
	s.mutex.Lock()
	s.addAll(entries)
	s.mutex.Unlock()
	go func() {
		defer s.writing.Unlock()
		runtime.Gosched() // the senders go first, since a system call holds up the goroutines behind it for a while
		pending.err = s.sync()
		close(pending.done)
	}()
	return nil
}

// AwaitSync returns when the log is on disk up to an entry that has been read from it.
func (s *Store) AwaitSync(index uint64) error {
	pending := s.ahead.Load()
	if pending == nil || index < pending.from {
		return nil
	}
	<-pending.done
	return pending.err
}
