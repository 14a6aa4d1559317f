package central

import (
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/enqueue"
)

func (s *Server) page(list func(*enqueue.Batch) (protocol.Page, error)) (page protocol.Page, err error) {
	err = s.do(func(b *enqueue.Batch) (err error) {
		page, err = list(b)
		return err
	})
	return page, err
}

// pacedPage makes all listings together take a small share of one core.
func (s *Server) pacedPage(list func(*protocol.Filter) (protocol.Page, error), filter protocol.Filter) (protocol.Page, error) {
	s.listing.Lock()
	defer s.listing.Unlock()
	defer s.newPacer(restOfListings).pause()
	return s.page(func(*enqueue.Batch) (protocol.Page, error) { return list(&filter) })
}

// List returns a page of held locks.
func (s *Server) List(filter protocol.Filter) (protocol.Page, error) {
	return s.pacedPage(s.table.List, filter)
}

// Waiters returns a page of awaited locks.
func (s *Server) Waiters(filter protocol.Filter) (protocol.Page, error) {
	return s.pacedPage(s.table.Waiters, filter)
}

// Remove ends a page of locks and logs each, with by. The caller has checked for the admin scope.
func (s *Server) Remove(filter protocol.Filter, by string) (protocol.Page, error) {
	return s.page(func(b *enqueue.Batch) (protocol.Page, error) { return s.remove(b, &filter, by, by) })
}

// Stats describes the lock service.
func (s *Server) Stats() protocol.Stats {
	stats := s.table.Stats()
	stats.JournalBytes = s.storage.bytes()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	stats.Connections = uint64(len(s.connections))
	return stats
}
