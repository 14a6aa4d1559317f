package central

import (
	"context"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/server/internal/backup"
	"github.com/weft/weft/server/internal/enqueue"
	"github.com/weft/weft/server/internal/journal"
)

const (
	syncEvery       = time.Second
	compactionRetry = 10 * time.Second
)

// journalStorage is the storage of a single node.
type journalStorage struct {
	server  *Server
	journal *journal.Journal // nil until start has succeeded

	preparing        sync.Mutex
	draining         sync.Mutex
	syncedBarriers   atomic.Uint64
	compactionFailed time.Time
}

func (j *journalStorage) start() (err error) {
	s := j.server
	started, boot := time.Now(), s.options.Boot
	if boot == (journal.BootID{}) {
		if boot, err = journal.CurrentBoot(); err != nil {
			return err
		}
	}
	recovery, err := journal.Recover(filepath.Join(s.options.Dir, JournalName), boot, s.table.Apply)
	if err != nil {
		return err
	}
	// With the time as a floor, tokens rise even if the journal was removed or restored.
	floor, err := backup.Floor(s.life, s.database, started)
	if err != nil {
		return err
	}
	s.table.Start(new(enqueue.Batch), floor, recovery.LostTail)
	s.outwaitTokens()
	var first []byte
	if err := s.table.Drain(func(epoch []byte) error { first = append(first, epoch...); return nil }); err != nil {
		return err
	}
	if j.journal, err = recovery.Resume(first); err != nil {
		return err
	}
	j.syncedBarriers.Store(s.table.Barriers())
	stats := s.table.Stats()
	if stats.Recovering > 0 {
		s.log.Warn("the machine went down with locks in use; none is granted until their leases have run out", "wait", stats.Recovering)
	}
	if stats.Leases > 0 {
		s.log.Info("lock table rebuilt", "locks", stats.Locks, "leases", stats.Leases, "took", time.Since(started).Round(time.Millisecond))
	}
	return nil
}

func (j *journalStorage) store(b *enqueue.Batch) error {
	s := j.server
	barriers := s.table.Barriers()
	j.draining.Lock()
	err := s.table.Drain(j.journal.Append)
	j.draining.Unlock()
	if err == nil && j.journal.Low() && !s.diskFull.Load() {
		j.prepare()
	}
	if synced := j.syncedBarriers.Load(); err == nil && (b.Durable || barriers > synced) {
		if err = s.awaitStorage(j.journal.Sync); err == nil && barriers > synced {
			j.syncedBarriers.CompareAndSwap(synced, barriers)
		}
	}
	b.Durable = false
	j.stopOn(err)
	return err
}

func (j *journalStorage) stopOn(err error) {
	if s := j.server; err != nil && s.life.Err() == nil {
		s.log.Error("central services stop because the lock journal failed", "error", err)
		s.stop(err)
	}
}

// prepare gets a segment ready. While it cannot, new locks are refused, which leaves the room there is to unlocks.
func (j *journalStorage) prepare() {
	j.preparing.Lock()
	defer j.preparing.Unlock()
	switch s, err := j.server, j.journal.Prepare(); {
	case s.diskFull.Swap(err != nil) == (err != nil):
	case err != nil:
		s.log.Error("new locks are refused until the lock journal has room", "error", err)
		s.table.Refuse(err.Error())
	default:
		s.log.Info("the lock journal has room again")
		s.table.Refuse("")
	}
}

func (j *journalStorage) maintain() {
	synced := time.Now()
	j.server.every(2*tick, func() {
		j.prepare()
		if time.Since(synced) >= syncEvery {
			j.stopOn(j.journal.Sync())
			synced = time.Now()
		}
	})
}

func (j *journalStorage) shorten() {
	s := j.server
	if snapshot, log := j.journal.Size(); log <= max(s.options.CompactAbove, 2*snapshot) || time.Since(j.compactionFailed) <= compactionRetry {
		return
	}
	if err := j.journal.Compact(j.writeSnapshot); err != nil && s.life.Err() == nil {
		s.log.Error("the lock journal keeps growing", "error", err)
		j.compactionFailed = time.Now()
	}
}

func (j *journalStorage) writeSnapshot(write func([]byte) error) error {
	s := j.server
	pacer := s.newPacer(restOfChores)
	err := s.table.Snapshot(func(part []byte) error {
		if pacer.pause(); s.life.Err() != nil {
			return context.Cause(s.life)
		}
		return write(part)
	})
	if err != nil {
		return err
	}
	return s.store(new(enqueue.Batch))
}

func (j *journalStorage) bytes() uint64 {
	snapshot, log := j.journal.Size()
	return snapshot + log
}

func (j *journalStorage) close() error {
	if j.journal == nil {
		return nil
	}
	return j.journal.Close()
}
