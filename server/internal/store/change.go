package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"
)

// maxStatements bounds the prepared statements that the writer keeps.
const maxStatements = 256

// writer is the connection that writes.
type writer struct {
	conn       *sql.Conn
	statements map[string]*sql.Stmt
}

func (w *writer) prepare(ctx context.Context, query string) (statement *sql.Stmt, err error) {
	if statement = w.statements[query]; statement == nil {
		if statement, err = w.conn.PrepareContext(ctx, query); err == nil {
			w.statements[query] = statement
		}
	}
	return statement, err
}

func (w *writer) forgetStatements() {
	for _, statement := range w.statements {
		statement.Close()
	}
	clear(w.statements)
}

// Change runs work in a transaction, and commits unless work returns an error, which it passes
// on as it is. All other changes wait meanwhile, so work must not wait for anything else, must not
// call Change, and should write a megabyte or so at most. If ctx ends before the commit begins,
// nothing is stored; after that it has no effect.
func (s *Store) Change(ctx context.Context, work func(*Tx) error) error {
	began := time.Now()
	err := s.unlessSilent(ctx, func() error { return s.transact(ctx, work) })
	s.tally.note(began, err)
	return err
}

// Shrink gives back the memory that large changes have left in caches.
func (s *Store) Shrink(ctx context.Context) {
	_ = s.unlessSilent(ctx, func() error { // a database that is busy or away is left as it is
		if s.writer != nil {
			s.engine.shrink(s.writer)
		}
		return nil
	})
}

// erase is Change for work that deletes secrets.
func (s *Store) erase(ctx context.Context, work func(*Tx) error) error {
	return s.unlessSilent(ctx, func() error {
		if err := s.connect(); err != nil {
			return s.writeError(err)
		}
		return s.engine.erase(s.writer, func() error { return s.transact(ctx, work) })
	})
}

func (s *Store) unlessSilent(ctx context.Context, use func() error) error {
	if err := s.silence.Load(); err != nil {
		return *err
	} else if err := s.Await(ctx); err != nil {
		return err
	}
	return s.inTurn(ctx, use)
}

func (s *Store) inTurn(ctx context.Context, use func() error) error {
	select {
	case s.turn <- struct{}{}:
	default:
		patience := time.NewTimer(maxWait)
		defer patience.Stop()
		select {
		case s.turn <- struct{}{}:
		case <-ctx.Done():
			return s.writeError(context.Cause(ctx))
		case <-patience.C:
			return s.writeError(fmt.Errorf("%w: earlier changes have taken over %v", ErrUnavailable, maxWait))
		}
	}
	defer s.endTurn()
	if s.life.Err() != nil {
		return s.writeError(context.Cause(s.life))
	}
	return use()
}

func (s *Store) endTurn() { <-s.turn }

func (s *Store) connect() error {
	if s.writer != nil {
		return nil
	}
	conn, err := s.engine.connect(s.life)
	if err == nil {
		s.writer = &writer{conn, map[string]*sql.Stmt{}}
	} else if errors.Is(err, ErrFenced) {
		s.end(err)
	}
	return err
}

func (s *Store) disconnect() {
	if s.writer != nil {
		s.writer.forgetStatements()
		discard(s.writer.conn)
		s.writer = nil
	}
}

// discard closes a connection for good, where Close would put it back into its pool.
func discard(conn *sql.Conn) { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }

// start begins a transaction. A connection that broke while it was idle is replaced.
func (s *Store) start(ctx context.Context) (*Tx, error) {
	for {
		wasIdle := s.writer != nil
		if err := s.connect(); err != nil {
			return nil, s.writeError(err)
		}
		if len(s.writer.statements) > maxStatements {
			s.writer.forgetStatements()
		}
		// To cancel a statement would cost PostgreSQL's connection, and with it the claim.
		tx := &Tx{store: s, ctx: context.WithoutCancel(ctx), writer: s.writer}
		_, err := tx.Exec(s.engine.begin())
		if err == nil {
			return tx, nil
		}
		if s.disconnect(); !wasIdle || errors.Is(err, context.DeadlineExceeded) {
			return nil, err
		}
	}
}

func (s *Store) transact(ctx context.Context, work func(*Tx) error) error {
	tx, err := s.start(ctx)
	if err != nil {
		return err
	}
	committed := false
	defer func() { // also if work panics
		if committed {
			return
		}
		isAway := errors.Is(tx.failure, ErrUnavailable) // as a server is that has become read-only
		if tx.failure = nil; isAway || tx.script("ROLLBACK") != nil {
			s.disconnect()
		}
	}()
	if err := work(tx); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return s.writeError(context.Cause(ctx))
	}
	if tx.failure != nil {
		return tx.failure
	}
	_, err = tx.Exec("COMMIT")
	if committed = err == nil; errors.Is(err, ErrUnavailable) {
		return fmt.Errorf("%w: %s", ErrOutcomeUnknown, err.Error())
	}
	return err
}
