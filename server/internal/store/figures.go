package store

import (
	"sync"
	"time"
)

// Figures count the calls of Change.
type Figures struct {
	Committed, Failed uint64
	Took              time.Duration
}

type tally struct {
	sync.Mutex
	Figures
}

func (t *tally) note(began time.Time, err error) {
	t.Lock()
	defer t.Unlock()
	if t.Took += time.Since(began); err == nil {
		t.Committed++
	} else {
		t.Failed++
	}
}

// Figures returns those since Open.
func (s *Store) Figures() Figures {
	s.tally.Lock()
	defer s.tally.Unlock()
	return s.tally.Figures
}
