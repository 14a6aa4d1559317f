package central

import (
	"path/filepath"
	"time"

	"github.com/weft/weft/server/internal/backup"
	"github.com/weft/weft/server/internal/enqueue"
	"github.com/weft/weft/server/internal/journal"
)

func (s *Server) recover() (err error) {
	if s.options.Leadership != nil {
		return s.takeOver()
	}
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
	_, token := s.table.Activity()
	time.Sleep(backup.HeadStart(token, time.Now()))
	var first []byte
	if err := s.table.Drain(func(epoch []byte) error { first = append(first, epoch...); return nil }); err != nil {
		return err
	}
	if s.journal, err = recovery.Resume(first); err != nil {
		return err
	}
	s.syncedBarriers.Store(s.table.Barriers())
	stats := s.table.Stats()
	if stats.Recovering > 0 {
		s.log.Warn("the machine went down with locks in use; none is granted until their leases have run out", "wait", stats.Recovering)
	}
	if stats.Leases > 0 {
		s.log.Info("lock table rebuilt", "locks", stats.Locks, "leases", stats.Leases, "took", time.Since(started).Round(time.Millisecond))
	}
	return nil
}

// store makes everything that a batch did or saw as safe as its answers promise.
// If that fails the server stops, since its table is then ahead of its journal.
func (s *Server) store(b *enqueue.Batch) error {
	s.table.Cover(b)
	if b.Changed = false; s.options.Leadership != nil {
		return s.replicate()
	}
	barriers := s.table.Barriers()
	s.draining.Lock()
	err := s.table.Drain(s.journal.Append)
	s.draining.Unlock()
	if err == nil && s.journal.Low() && !s.diskFull.Load() {
		s.prepareJournal()
	}
	if synced := s.syncedBarriers.Load(); err == nil && (b.Durable || barriers > synced) {
		if err = s.sync(); err == nil && barriers > synced {
			s.syncedBarriers.CompareAndSwap(synced, barriers)
		}
	}
	b.Durable = false
	s.stopOn(err)
	return err
}

func (s *Server) stopOn(journalErr error) {
	if journalErr != nil && s.life.Err() == nil {
		s.log.Error("central services stop because the lock journal failed", "error", journalErr)
		s.stop(journalErr)
	}
}

// sync lets the clock see that connections are waiting for the disk.
func (s *Server) sync() error {
	s.syncsBegun.Add(1)
	defer s.syncsEnded.Add(1)
	return s.journal.Sync()
}

// commitUpkeep commits a batch for which nobody waits, if it did anything.
func (s *Server) commitUpkeep(b *enqueue.Batch) error {
	if s.options.Leadership != nil && !b.Changed && len(b.Notices) == 0 {
		return nil
	}
	return s.commit(b)
}

// commit stores a batch and then delivers its notices.
func (s *Server) commit(b *enqueue.Batch) error {
	err := s.store(b)
	if err == nil {
		for _, notice := range b.Notices {
			notice.To.Deliver(notice.Reply)
		}
		for _, ending := range b.Ended {
			s.messages.EndLease(ending.Lease, ending.Wished)
			s.daemons.EndLease(ending.Lease)
			s.sessions.EndLease(ending.Lease)
		}
	}
	b.Ended = nil
	clear(b.Notices)
	b.Notices = b.Notices[:0]
	return err
}
