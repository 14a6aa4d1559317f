package central

import (
	"time"

	"github.com/weft/weft/server/internal/backup"
	"github.com/weft/weft/server/internal/enqueue"
)

// storage keeps the lock table's changes: in the journal of a single node, or in the log of a cluster.
type storage interface {
	// start brings the table back to what was stored, and starts it.
	start() error
	// store makes the changes so far as safe as a batch's answers promise.
	// If that fails it stops the server, whose table is then ahead of what is stored.
	store(*enqueue.Batch) error
	// maintain runs until the server stops.
	maintain()
	// shorten drops history that a snapshot can replace. It never runs beside Table.Tidy.
	shorten()
	bytes() uint64
	close() error
}

// store stores everything that a batch did or saw.
func (s *Server) store(b *enqueue.Batch) error {
	s.table.Cover(b)
	b.Changed = false
	return s.storage.store(b)
}

// awaitStorage lets the clock see that connections are waiting for the disk or for the other members.
func (s *Server) awaitStorage(wait func() error) error {
	s.syncsBegun.Add(1)
	defer s.syncsEnded.Add(1)
	return wait()
}

// outwaitTokens lets the clock catch up with the table's tokens, so that it stays a floor for them.
func (s *Server) outwaitTokens() {
	_, token := s.table.Activity()
	time.Sleep(backup.HeadStart(token, time.Now()))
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
