// Package raftlog stores a member's Raft log and votes: in memory for reading, and in a
// journal, which tells damage from a torn end. A member that took one for the other would
// forget entries that it has acknowledged.
package raftlog

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/weft/weft/server/internal/journal"
)

// Store is a raft.LogStore and a raft.StableStore. After a failed write, every write fails.
type Store struct {
	journal *journal.Journal
	failed  func(error)
	written chan struct{}
	closed  chan struct{}
	running sync.WaitGroup

	writing sync.Mutex // taken before mutex
	block   []byte
	ahead   atomic.Pointer[pendingSync] // of the last StoreAhead

	mutex sync.RWMutex
	content
}

// Open reads the store in a directory, or makes one. It calls failed with the error of each failed write.
func Open(dir string, failed func(error)) (*Store, error) {
	boot, err := journal.CurrentBoot()
	if err != nil {
		return nil, err
	}
	s := &Store{failed: failed, written: make(chan struct{}, 1), closed: make(chan struct{})}
	s.values = map[string][]byte{}
	recovery, err := journal.Recover(dir, boot, s.apply)
	if err != nil {
		return nil, err
	}
	recovery.Unmapped = true
	if s.journal, err = recovery.Resume([]byte{changeNothing}); err != nil {
		return nil, err
	}
	s.running.Go(s.keepUp)
	return s, nil
}

// markAfter is how long after a write damage to it would pass for a torn end, if the member died meanwhile.
const markAfter = 10 * time.Millisecond

// keepUp does for the journal what a write need not wait for.
func (s *Store) keepUp() {
	for {
		select {
		case <-s.written:
			if s.journal.Low() {
				_ = s.journal.Prepare() // the append that finds no room reports it
			}
			time.Sleep(markAfter)
			s.journal.Mark()
		case <-s.closed:
			return
		}
	}
}

// Close must follow the end of every other call.
func (s *Store) Close() error {
	s.writing.Lock() // the sync of StoreAhead may still run
	defer s.writing.Unlock()
	close(s.closed)
	s.running.Wait()
	return s.journal.Close()
}

// write syncs a block, and then makes its change in memory.
func (s *Store) write(encode func([]byte) []byte, change func()) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	err := s.appendBlock(encode)
	if err == nil {
		err = s.sync()
	}
	if err != nil {
		return err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	change()
	return nil
}

func (s *Store) appendBlock(encode func([]byte) []byte) error {
	s.block = encode(s.block[:0])
	err := s.journal.Append(s.block)
	if err != nil {
		s.failed(err)
	}
	return err
}

func (s *Store) sync() error {
	if err := s.journal.Sync(); err != nil {
		s.failed(err)
		return err
	}
	select {
	case s.written <- struct{}{}:
	default:
	}
	return nil
}

// StoreLog implements raft.LogStore.
func (s *Store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs implements raft.LogStore.
func (s *Store) StoreLogs(entries []*raft.Log) error {
	return s.write(func(block []byte) []byte { return appendEntries(block, entries) }, func() { s.addAll(entries) })
}

func appendEntries(block []byte, entries []*raft.Log) []byte {
	for _, e := range entries {
		block = appendEntry(block, entryOf(e))
	}
	return block
}

func (s *Store) addAll(entries []*raft.Log) {
	for _, e := range entries {
		s.add(entryOf(e))
	}
}

// DeleteRange implements raft.LogStore, which deletes only from either end.
func (s *Store) DeleteRange(from, through uint64) error {
	return s.write(func(block []byte) []byte { return appendDeletion(block, from, through) }, func() { s.remove(from, through) })
}

// Set implements raft.StableStore.
func (s *Store) Set(key, value []byte) error {
	name := string(key)
	return s.write(func(block []byte) []byte { return appendValue(block, name, value) }, func() { s.values[name] = slices.Clone(value) })
}

// SetUint64 implements raft.StableStore.
func (s *Store) SetUint64(key []byte, value uint64) error {
	return s.Set(key, strconv.AppendUint(nil, value, 10))
}

// Get implements raft.StableStore.
func (s *Store) Get(key []byte) ([]byte, error) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return s.values[string(key)], nil
}

// GetUint64 implements raft.StableStore.
func (s *Store) GetUint64(key []byte) (uint64, error) {
	if text, _ := s.Get(key); text != nil {
		return strconv.ParseUint(string(text), 10, 64)
	}
	return 0, nil
}

// IsMonotonic implements raft.MonotonicLogStore: the log has no gaps.
func (*Store) IsMonotonic() bool { return true }

// Span returns the first and the last index, both 0 for an empty log.
func (s *Store) Span() (first, last uint64) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return s.span()
}

// FirstIndex implements raft.LogStore.
func (s *Store) FirstIndex() (uint64, error) {
	first, _ := s.Span()
	return first, nil
}

// LastIndex implements raft.LogStore.
func (s *Store) LastIndex() (uint64, error) {
	_, last := s.Span()
	return last, nil
}

// GetLog implements raft.LogStore.
func (s *Store) GetLog(index uint64, into *raft.Log) error {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	first, last := s.span()
	if first == 0 || index < first || index > last {
		return raft.ErrLogNotFound
	}
	e := &s.entries[index-first]
	*into = raft.Log{Index: e.index, Term: e.term, Type: e.kind, Data: e.data}
	return nil
}

// Bytes returns the memory that the entries take.
func (s *Store) Bytes() uint64 {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return s.bytes
}

// Newest returns how many of the last entries fit into some bytes.
func (s *Store) Newest(bytes uint64) (count uint64) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	for _, e := range slices.Backward(s.entries) {
		if e.size() > bytes {
			break
		}
		bytes, count = bytes-e.size(), count+1
	}
	return count
}

// Wasted returns about how much of the disk Compact would free.
func (s *Store) Wasted() uint64 {
	snapshot, log := s.journal.Size()
	return snapshot + log - min(snapshot+log, s.Bytes())
}

// Compact frees the disk of deleted entries, while writes go on. One may run at a time.
func (s *Store) Compact() error {
	s.writing.Lock()
	resume := sync.OnceFunc(s.writing.Unlock)
	defer resume()
	return s.journal.Compact(func(write func([]byte) error) (err error) {
		entries, values := slices.Clone(s.entries), maps.Clone(s.values)
		resume()
		block := []byte{changeNothing}
		for name, value := range values {
			block = appendValue(block, name, value)
		}
		for _, e := range entries {
			if len(block) > 256<<10 {
				err, block = errors.Join(err, write(block)), block[:0]
			}
			block = appendEntry(block, e)
		}
		return errors.Join(err, write(block))
	})
}
