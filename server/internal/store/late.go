package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weft/weft/internal/waits"
)

const (
	// reachWait is how long reads and changes wait for the first attempt to reach the database.
	reachWait  = 2 * time.Second
	reachPause = 250 * time.Millisecond
)

// openingKey marks the context of the statements that open the database, which do not wait for that.
type openingKey struct{}

// OpenLate is Open for a leader, which cannot wait for PostgreSQL. Until Reached is closed, reads and changes fail
// with ErrUnavailable, after a short wait at first. What Open would refuse for good ends Life.
func OpenLate(at Location) (*Store, error) {
	bound, err := at.binding()
	if err != nil {
		return nil, err
	} else if at.URL == "" {
		return nil, at.errNoURL()
	}
	s, err := newPostgres(at, bound)
	if err != nil {
		return nil, err
	}
	s.tried = make(chan struct{})
	s.running.Go(func() {
		if s.reach(at, bound) {
			s.keepTended()
		}
	})
	return s, nil
}

// reach reports false if the store has ended.
func (s *Store) reach(at Location, bound binding) bool {
	ctx := context.WithValue(s.life, openingKey{}, true)
	for first := true; s.life.Err() == nil; first = false {
		version, err := s.claimPostgres(ctx, migrations)
		if err == nil {
			err = s.inherit(ctx, at, bound, version, migrations)
		}
		if s.unreached.Store(&err); first {
			close(s.tried)
		}
		if err == nil {
			return true
		} else if !errors.Is(err, ErrUnavailable) && !errors.Is(err, ErrFull) && !errors.Is(err, ErrOutcomeUnknown) {
			s.end(err)
		}
		waits.Sleep(s.life, reachPause)
	}
	return false
}

// OpensLate reports whether the store is from OpenLate.
func (s *Store) OpensLate() bool { return s.tried != nil }

// Reached is closed once the database has been checked, migrated and taken from earlier central services.
func (s *Store) Reached() <-chan struct{} { return s.reached }

// Await returns nil if the database has been reached, and otherwise an ErrUnavailable with the
// reason. It waits for the first attempt, but not for long.
func (s *Store) Await(ctx context.Context) error {
	if !s.OpensLate() || waits.Over(s.reached) || ctx.Value(openingKey{}) != nil {
		return nil
	}
	select {
	case <-s.tried:
	case <-time.After(reachWait):
	case <-ctx.Done():
	case <-s.life.Done():
	}
	switch cause := s.unreached.Load(); {
	case waits.Over(s.reached):
		return nil
	case cause == nil:
		return unreachedError(fmt.Sprintf("the system database %s has not answered yet", s.name))
	default:
		return unreachedError((*cause).Error())
	}
}

// unreachedError leaves out the kind of its cause, which is not about the caller's statement.
type unreachedError string

func (e unreachedError) Error() string { return string(e) }
func (unreachedError) Unwrap() error   { return ErrUnavailable }
