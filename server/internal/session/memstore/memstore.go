// Package memstore keeps sessions in memory, for a program without central services.
package memstore

import (
	"maps"
	"sync"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/session/keeper"
)

// Store is a session.Store that never fails.
type Store struct {
	mutex    sync.Mutex
	sessions map[keeper.Name]*protocol.Session
	counts   map[string]int
}

// New returns an empty store.
func New() *Store {
	return &Store{sessions: map[keeper.Name]*protocol.Session{}, counts: map[string]int{}}
}

// Recover is Counts, since there is no other writer.
func (s *Store) Recover() (map[string]int, error) { return s.Counts() }

// Counts returns how many sessions each application has.
func (s *Store) Counts() (map[string]int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return maps.Clone(s.counts), nil
}

// Write makes changes.
func (s *Store) Write(changes []keeper.Change) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, change := range changes {
		if s.counts[change.App] += change.Growth(); change.Session == nil {
			delete(s.sessions, change.Name)
		} else {
			s.sessions[change.Name] = change.Session
		}
	}
	return nil
}

// Read returns those of the sessions that exist.
func (s *Store) Read(names []keeper.Name) (map[keeper.Name]*protocol.Session, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	found := map[keeper.Name]*protocol.Session{}
	for _, name := range names {
		if session := s.sessions[name]; session != nil {
			found[name] = session
		}
	}
	return found, nil
}

// Expired returns up to limit sessions that expire by a time.
func (s *Store) Expired(by int64, limit int) (names []keeper.Name, _ error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for name, session := range s.sessions {
		if session.Expires <= by && len(names) < limit {
			names = append(names, name)
		}
	}
	return names, nil
}
