package app

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/claim"
)

const (
	// transactionTimeout applies where the context has no deadline.
	transactionTimeout = time.Minute
	// settleTimeout is for finding out how a transaction ended.
	settleTimeout = 5 * time.Second
	// unlockWait is how long the caller waits for the release, so that its next transaction finds that done.
	unlockWait = 250 * time.Millisecond
	// maxRounds bounds how often Tx.Lock has a transaction begin again.
	maxRounds = 16
)

var (
	// ErrFenced says that a transaction lost its locks, and therefore changed nothing.
	ErrFenced = claim.ErrFenced
	// ErrCommitUnknown says that a commit got no answer, and that it could not be found out whether it took place.
	ErrCommitUnknown = errors.New("the transaction may or may not have been committed")

	errMoreLocks = errors.New("the transaction begins again with more locks; return this error")
)

// statements is a *sql.Tx that cannot be committed.
type statements interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}

// Tx is an open transaction. It has the methods ExecContext, QueryContext, QueryRowContext and PrepareContext of sql.Tx.
type Tx struct {
	statements
	token         uint64
	held, missing []client.Request
}

// Token returns the fencing token of the transaction's locks, or 0 if it has none.
func (tx *Tx) Token() uint64 { return tx.token }

// Lock is for locks that are known only halfway. It returns nil if the transaction has them. Otherwise return its
// error: the transaction is rolled back, and runs again with these locks too. So nothing is read before
// its lock is held, and no transaction waits for a lock while the database waits for the transaction.
func (tx *Tx) Lock(requests ...client.Request) (err error) {
	for _, request := range requests {
		if request = request.In(client.ScopeTransaction); !slices.Contains(tx.held, request) {
			if err = errMoreLocks; !slices.Contains(tx.missing, request) {
				tx.missing = append(tx.missing, request)
			}
		}
	}
	return err
}

// Transact waits for the locks, runs work in a transaction, and commits if that returns nil. It holds the locks,
// in the transaction scope, until the commit or the rollback, which an error or a panic causes. work's context
// ends with ctx or the locks, or after a minute if ctx has no deadline.
//
// The database refuses the commit if a transaction with a conflicting lock and a higher token has overlapped this one;
// the error is then ErrFenced. With locks, every error but ErrCommitUnknown means that nothing was changed. Without,
// this is a plain transaction, which needs no central services.
//
//	err := orders.Transact(ctx, func(ctx context.Context, tx *app.Tx) error { ... }, client.Exclusive("orders", id))
func (s *DataSource) Transact(ctx context.Context, work func(ctx context.Context, tx *Tx) error, locks ...client.Request) error {
	tx := new(Tx)
	_ = tx.Lock(locks...) // they are missing, as intended
	for range maxRounds {
		tx = &Tx{held: slices.Concat(tx.held, tx.missing)}
		run := s.runLocked
		if len(tx.held) == 0 {
			run = s.runPlain
		}
		if err := run(ctx, tx, work); len(tx.missing) == 0 {
			return err
		}
	}
	return fmt.Errorf("the transaction asked for further locks %d times, and was rolled back; ask for them in one call", maxRounds)
}

func deadlineOf(ctx context.Context) time.Time {
	if deadline, bounded := ctx.Deadline(); bounded {
		return deadline
	}
	return time.Now().Add(transactionTimeout)
}

func (s *DataSource) runPlain(ctx context.Context, tx *Tx, work func(context.Context, *Tx) error) error {
	ctx, cancel := context.WithDeadline(ctx, deadlineOf(ctx))
	defer cancel()
	return s.run(ctx, tx, work, (*sql.Tx).Commit)
}

func (s *DataSource) run(ctx context.Context, tx *Tx, work func(context.Context, *Tx) error, commit func(*sql.Tx) error) error {
	open, err := s.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = open.Rollback() }() // it fails after a commit, or with the connection
	if err := s.boundIdleTime(ctx, open); err != nil {
		return err
	}
	tx.statements = open
	if err := work(ctx, tx); err != nil {
		return err
	} else if len(tx.missing) > 0 {
		return errMoreLocks
	}
	return commit(open)
}

// boundIdleTime has PostgreSQL end the transaction of a paused process, whose row locks would stop its successor.
func (s *DataSource) boundIdleTime(ctx context.Context, open *sql.Tx) error {
	t, err := s.resolve()
	if err == nil && slices.Contains([]string{"pgx", "pgx/v5", "postgres"}, t.Driver) {
		const longest = 24 * time.Hour // within the setting's range
		left := min(max(time.Until(deadlineOf(ctx)), time.Second), longest)
		_, err = open.ExecContext(ctx, fmt.Sprintf("SET LOCAL idle_in_transaction_session_timeout = %d", left.Milliseconds()))
	}
	return err
}

func (s *DataSource) runLocked(ctx context.Context, tx *Tx, work func(context.Context, *Tx) error) (err error) {
	if !s.prepared.Load() {
		if err := claim.Prepare(ctx, s.DB); err != nil {
			return err
		}
		s.prepared.Store(true)
	}
	c, err := Client(ctx)
	if err != nil {
		return err
	}
	lock, err := c.Lock(ctx, tx.held...)
	if err != nil {
		return err
	}
	deadline := deadlineOf(ctx) // the wait for the locks does not count
	ctx, letGo := whileHeld(ctx, lock)
	defer letGo()
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()

	tx.token = lock.Token()
	f := fence{db: s.DB, lock: lock, claim: claim.New(tx.token, tx.held, deadline)}
	defer func() { err = f.settle(err) }()
	if err := f.claim.Stake(ctx, s.DB, time.Now()); err != nil {
		s.prepared.Store(false) // the table may be gone, as after a restore of the database
		return err
	}
	return s.run(ctx, tx, work, func(open *sql.Tx) error { return f.commit(ctx, open) })
}

// fence ties one transaction to its locks.
type fence struct {
	db               *sql.DB
	lock             *client.Lock
	claim            claim.Claim
	asked, committed bool
}

func (f *fence) commit(ctx context.Context, open *sql.Tx) error {
	if found, err := f.claim.Remove(ctx, open); err != nil {
		return err
	} else if !found {
		return fmt.Errorf("%w: the database has seen a token above %d", ErrFenced, f.lock.Token())
	} else if err := f.lock.Context().Err(); err != nil {
		return err
	}
	err := open.Commit()
	f.asked, f.committed = true, err == nil
	return err
}

// settle releases the locks, and returns what is true of a transaction that ended with err.
func (f *fence) settle(err error) error {
	ctx, cancel := context.WithTimeout(context.Background(), settleTimeout)
	defer cancel()
	lost := context.Cause(f.lock.Context())
	if !f.committed {
		found, removeErr := f.claim.Remove(ctx, f.db) // if this fails, the next holder removes it
		if f.asked && !found {
			if f.lock.Unlock(ctx) == nil && removeErr == nil {
				return nil // there was no successor, so it is the commit that has removed the claim
			}
			return fmt.Errorf("%w: %w", ErrCommitUnknown, err)
		}
	}
	ctx, cancel = context.WithTimeout(ctx, unlockWait)
	defer cancel()
	_ = f.lock.Unlock(ctx) // it is resent until it arrives
	if lost != nil && err != nil && !errors.Is(err, ErrFenced) {
		return fmt.Errorf("%w: %w: %w", ErrFenced, lost, err)
	}
	return err
}
