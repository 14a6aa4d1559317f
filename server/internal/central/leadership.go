package central

import (
	"time"

	"github.com/weft/weft/server/internal/backup"
	"github.com/weft/weft/server/internal/enqueue"
)

// Leadership is what a member of a cluster gives central services while it leads.
type Leadership interface {
	// Table returns the table that earlier leaders have left, which has not been started.
	Table() *enqueue.Table
	// Commit drains the table, and returns once a majority has an epoch that was made after the call.
	Commit() error
	// Bytes returns the size of what is stored.
	Bytes() uint64
}

// takeOver needs no floor for tokens: a cluster begins with a table that had one, and never loses its ceiling.
func (s *Server) takeOver() error {
	s.table.Start(new(enqueue.Batch), 0, false)
	_, token := s.table.Activity()
	time.Sleep(backup.HeadStart(token, time.Now()))
	return s.replicate()
}

// replicate lets the clock see that connections are waiting for the other members.
func (s *Server) replicate() error {
	s.syncsBegun.Add(1)
	defer s.syncsEnded.Add(1)
	err := s.options.Leadership.Commit()
	if err != nil {
		s.stop(errStopped)
	}
	return err
}

// Table returns the lock table of a server that has been closed.
func (s *Server) Table() *enqueue.Table { return s.table }
