package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// Table names a table and the columns of its rows.
type Table struct {
	Name    string   `json:"name"`
	Columns []string `json:"columns"`
}

// Sink takes the content of a database: a table, its rows, the next table and so on.
type Sink interface {
	Table(Table) error
	// Row takes values that are nil, int64, string or []byte, and valid only during the call.
	Row(values []any) error
}

// Origin says what a dump is of.
type Origin struct {
	Schema int    `json:"schema"`
	System string `json:"system"` // tells systems apart
}

// Dump passes a snapshot of every table to the sink that begin returns. Changes go on meanwhile.
func (s *Store) Dump(ctx context.Context, begin func(Origin) (Sink, error)) error {
	return s.Read(ctx, func(tx *Tx) error {
		var origin Origin
		if err := tx.Row(`SELECT version FROM schema_version`).Scan(&origin.Schema); err != nil {
			return err
		}
		secret, err := tx.Constant(SecretConstant)
		if err != nil {
			return err
		}
		origin.System = systemID(secret)
		sink, err := begin(origin)
		if err != nil {
			return err
		}
		tx.unhurried = true
		for _, table := range tablesOf(migrations[:origin.Schema]) {
			if table == versionTable {
				continue
			}
			if err := tx.dumpTable(table, sink); err != nil {
				return err
			}
		}
		return nil
	})
}

func (tx *Tx) dumpTable(name string, sink Sink) error {
	var values, into []any
	return tx.Each(func(rows *sql.Rows) error {
		if values == nil {
			columns, err := rows.Columns()
			if err == nil {
				err = sink.Table(Table{name, columns})
			}
			if err != nil {
				return err
			}
			values = make([]any, len(columns))
			for i := range values {
				into = append(into, &values[i])
			}
		}
		if err := rows.Scan(into...); err != nil {
			return err
		}
		return sink.Row(values)
	}, `SELECT * FROM `+name)
}

// ErrNoDatabase says that central services have never run in a directory.
var ErrNoDatabase = errors.New("no system database")

// OpenStopped opens the database that a state directory last used, whatever the URL suggests,
// and does not migrate it. The caller has claimed the directory.
func OpenStopped(ctx context.Context, at Location) (s *Store, isCurrent bool, err error) {
	bound, err := at.binding()
	switch {
	case err != nil:
		return nil, false, err
	case bound.PostgreSQL && at.URL == "":
		return nil, false, at.errNoURL()
	case !bound.PostgreSQL && !at.hasFile():
		return nil, false, fmt.Errorf("%s has %w", at.Dir, ErrNoDatabase)
	case !bound.PostgreSQL:
		at.URL = ""
	}
	s, version, err := at.connect(ctx, bound, migrations)
	if err != nil {
		return nil, false, err
	}
	s.isNew = version == 0
	if err = s.checkOwner(ctx, at, bound, version); err == nil && s.isNew {
		err = fmt.Errorf("%s has %w", at.Dir, ErrNoDatabase)
	}
	if err != nil {
		s.Close()
		return nil, false, err
	}
	return s, version == len(migrations), nil
}
