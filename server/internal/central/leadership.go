package central

import (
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

// clusterStorage is the storage of a leader. Its member maintains, shortens and closes the log.
type clusterStorage struct {
	server     *Server
	leadership Leadership
}

// start needs no floor for tokens: a cluster begins with a table that had one, and never loses its ceiling.
func (c clusterStorage) start() error {
	c.server.table.Start(new(enqueue.Batch), 0, false)
	c.server.outwaitTokens()
	return c.store(nil)
}

func (c clusterStorage) store(*enqueue.Batch) error {
	err := c.server.awaitStorage(c.leadership.Commit)
	if err != nil {
		c.server.stop(errStopped)
	}
	return err
}

func (c clusterStorage) bytes() uint64 { return c.leadership.Bytes() }
func (clusterStorage) maintain()       {}
func (clusterStorage) shorten()        {}
func (clusterStorage) close() error    { return nil }

// Table returns the lock table of a server that has been closed.
func (s *Server) Table() *enqueue.Table { return s.table }
