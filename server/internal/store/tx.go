package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// Tx is a transaction, for one goroutine until its work returns. After a statement has
// failed, so does the rest of the transaction: avoid conflicts with ON CONFLICT.
//
// Arguments are integers, strings, []byte (nil is empty, not NULL), nil and sql.Null types.
type Tx struct {
	store   *Store
	ctx     context.Context
	writer  *writer // in a change
	reader  *sql.Tx // otherwise
	failure error

	unhurried bool // a statement may take any time
}

// Read runs work on a snapshot: it sees every change that returned before, and none that begins
// after its first statement. PostgreSQL ends a snapshot that is idle for a minute.
func (s *Store) Read(ctx context.Context, work func(*Tx) error) error {
	if err := s.Await(ctx); err != nil {
		return err
	}
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	limit, cancel := s.engine.bound(ctx)
	defer cancel()
	begun := context.AfterFunc(limit, giveUp) // the transaction must outlast the limit for its start
	snapshot, err := s.readers.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if !begun() && err != nil {
		err = context.Cause(limit)
	}
	if err != nil {
		return s.readError(err)
	}
	defer func() {
		defer time.AfterFunc(maxWait, giveUp).Stop()
		_ = snapshot.Rollback() // it has changed nothing
	}()
	return work(&Tx{store: s, ctx: ctx, reader: snapshot})
}

// Each is Tx.Each for a single query.
func (s *Store) Each(ctx context.Context, scan func(*sql.Rows) error, query string, args ...any) error {
	return s.Read(ctx, func(tx *Tx) error { return tx.Each(scan, query, args...) })
}

// Row is Tx.Row for a single query.
func (s *Store) Row(ctx context.Context, query string, args ...any) Row {
	return Row{func(scan func(*sql.Rows) error) error { return s.Each(ctx, scan, query, args...) }}
}

func (tx *Tx) fail(err error) error {
	if tx.writer != nil {
		tx.failure = tx.store.writeError(err)
	} else {
		tx.failure = tx.store.readError(err)
	}
	return tx.failure
}

// run gives one statement its context and its arguments.
func (tx *Tx) run(args []any, statement func(ctx context.Context, args []any) error) error {
	if tx.failure != nil {
		return tx.failure
	}
	args, err := portable(args)
	if err == nil {
		ctx := tx.ctx
		if !tx.unhurried {
			var cancel context.CancelFunc
			ctx, cancel = tx.store.engine.bound(ctx)
			defer cancel()
		}
		err = statement(ctx, args)
	}
	if err != nil {
		return tx.fail(err)
	}
	return nil
}

// portable refuses text that only SQLite could store, so that any backup fits PostgreSQL.
func portable(args []any) ([]any, error) {
	for i, arg := range args {
		switch arg := arg.(type) {
		case string:
			if !utf8.ValidString(arg) || strings.IndexByte(arg, 0) >= 0 {
				return nil, fmt.Errorf("the text for $%d is not UTF-8 or has a zero byte", i+1)
			}
		case []byte:
			if arg == nil {
				args = slices.Clone(args)
				args[i] = []byte{}
			}
		}
	}
	return args, nil
}

// Exec runs one statement of a change, and returns how many rows it changed.
func (tx *Tx) Exec(query string, args ...any) (changed int64, err error) {
	err = tx.run(args, func(ctx context.Context, args []any) error {
		if tx.writer == nil {
			return errors.New("a snapshot cannot be changed")
		}
		statement, err := tx.writer.prepare(ctx, query)
		if err != nil {
			return err
		}
		result, err := statement.ExecContext(ctx, args...)
		if err == nil {
			changed, err = result.RowsAffected()
		}
		return err
	})
	return changed, err
}

// script runs statements without arguments.
func (tx *Tx) script(statements string) error {
	return tx.run(nil, func(ctx context.Context, _ []any) error {
		_, err := tx.writer.conn.ExecContext(ctx, statements)
		return err
	})
}

// Each calls scan for every row of a query, and passes on its error as it is.
// scan must not run another statement, nor wait.
func (tx *Tx) Each(scan func(*sql.Rows) error, query string, args ...any) error {
	var scanErr error
	err := tx.run(args, func(ctx context.Context, args []any) error {
		rows, err := tx.query(ctx, query, args)
		if err != nil {
			return err
		}
		for scanErr == nil && rows.Next() {
			scanErr = scan(rows)
		}
		return errors.Join(rows.Err(), rows.Close())
	})
	if err != nil {
		return err
	}
	return scanErr
}

func (tx *Tx) query(ctx context.Context, query string, args []any) (*sql.Rows, error) {
	if tx.writer == nil {
		return tx.reader.QueryContext(ctx, query, args...)
	}
	statement, err := tx.writer.prepare(ctx, query)
	if err != nil {
		return nil, err
	}
	return statement.QueryContext(ctx, args...)
}

// Row is a query for one row, which Scan runs.
type Row struct {
	each func(scan func(*sql.Rows) error) error
}

// Row returns a query for one row.
func (tx *Tx) Row(query string, args ...any) Row {
	return Row{func(scan func(*sql.Rows) error) error { return tx.Each(scan, query, args...) }}
}

// Scan copies the first row. Without one it returns sql.ErrNoRows, and the transaction can go on.
func (r Row) Scan(into ...any) error {
	found := false
	err := r.each(func(rows *sql.Rows) error {
		if found {
			return nil
		}
		found = true
		return rows.Scan(into...)
	})
	if err == nil && !found {
		return sql.ErrNoRows
	}
	return err
}
