package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"
)

// FileName is the SQLite database in the state directory.
const FileName = "system.db"

const (
	logSuffix = "-wal"

	// With a write-ahead log, readers and the writer do not wait for each other, and FULL
	// syncs it at every commit. A log that grew during a long read is cut back to 16 MiB.
	sqliteWriter = "_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=journal_size_limit(16777216)" +
		"&_pragma=foreign_keys(1)&_pragma=secure_delete(FAST)&_pragma=cache_size(-16384)&_pragma=temp_store(MEMORY)"
	sqliteReader = "_pragma=busy_timeout(5000)&_pragma=query_only(1)"
	// A file that is thrown away after any failure needs no journal.
	sqliteBuilder = "_pragma=journal_mode(OFF)&_pragma=synchronous(FULL)&_pragma=foreign_keys(1)"

	// longLogBytes is the size from which changes pause for a moment, so that reads that overlap let the log be emptied.
	longLogBytes = 64 << 20

	// wholeCheckBytes is the size up to which a start checks every page of the file.
	wholeCheckBytes = 4 << 20
)

// essentialTables are checked at every start. They are small, and say who may do what.
var essentialTables = tablesOf(migrations[:1])

type sqliteEngine struct{ writers *sql.DB }

func sqliteHandle(path, options string) *sql.DB {
	db, _ := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: options}).String()) // it only looks up the driver
	return db
}

func newSQLite(path, readerOptions string) *Store {
	// As in SQLite's own builds, a commit does not wait for the file's times. Where this fails, fsync stays.
	_, _ = sqlite.Fdatasync(true)
	return newStore(sqliteEngine{sqliteHandle(path, sqliteWriter)}, sqliteHandle(path, readerOptions), path)
}

// openSQLite returns the version of the file's schema, 0 if it has none yet. It changes
// nothing in a file that is damaged or has a newer schema.
func openSQLite(ctx context.Context, path string, steps []string) (_ *Store, version int, err error) {
	if path, err = filepath.Abs(path); err != nil {
		return nil, 0, err
	}
	// SQLite would make the file readable to all. Its log takes the file's mode.
	if file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		file.Close()
	} else if !errors.Is(err, os.ErrExist) {
		return nil, 0, fmt.Errorf("cannot open the system database: %w", err)
	}
	options := sqliteReader
	if _, err := os.Stat(path + logSuffix); err == nil {
		options += "&mode=ro" // or closing would copy the log into the file
	}
	inspector := newSQLite(path, options)
	defer inspector.Close()
	if version, err = inspector.inspectSQLite(ctx, steps); err != nil {
		return nil, 0, err
	}
	return newSQLite(path, sqliteReader), version, nil
}

func (s *Store) inspectSQLite(ctx context.Context, steps []string) (int, error) {
	var objects, size int64
	err := s.Row(ctx, `SELECT (SELECT count(*) FROM sqlite_schema), page_count * page_size FROM pragma_page_count, pragma_page_size`).Scan(&objects, &size)
	if err != nil || objects == 0 {
		return 0, s.damage(err)
	}
	if size <= wholeCheckBytes {
		if err := s.checkSQLite(ctx, "1"); err != nil {
			return 0, err
		}
		return s.version(ctx, steps)
	}
	version, err := s.version(ctx, steps)
	for _, table := range essentialTables {
		if err == nil {
			err = s.checkSQLite(ctx, table)
		}
	}
	return version, err
}

// checkSQLite checks a table, or with a number the whole file.
func (s *Store) checkSQLite(ctx context.Context, what string) error {
	var verdict string
	err := s.Row(ctx, `PRAGMA quick_check(`+what+`)`).Scan(&verdict)
	if err == nil && verdict != "ok" {
		err = errors.New(verdict)
	}
	return s.damage(err)
}

func (s *Store) damage(err error) error {
	if err == nil || errors.Is(err, ErrFull) || errors.Is(err, context.Canceled) {
		return err
	}
	if cause, ok := errors.AsType[*sqlite.Error](err); ok {
		err = cause
	}
	return fmt.Errorf("the system database %s is damaged or unreadable (%q); run weft restore --replace with a backup, "+
		"or move it away to start without its releases, settings, daemons, logon groups and named tokens", s.name, err.Error())
}

func (e sqliteEngine) connect(ctx context.Context) (*sql.Conn, error) { return e.writers.Conn(ctx) }

func (sqliteEngine) begin() string { return "BEGIN IMMEDIATE" }

func (sqliteEngine) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return ctx, func() {}
}

func (sqliteEngine) explain(err error) error {
	cause, ok := errors.AsType[*sqlite.Error](err)
	if ok && (cause.Code() == sqlitelib.SQLITE_FULL || cause.Code() == sqlitelib.SQLITE_IOERR_SHMSIZE) {
		return fmt.Errorf("%w: %w", ErrFull, err)
	}
	return err
}

// adapt makes a key of one number the row's own ID, which spares each change the page of an index.
// Otherwise SQLite takes any name for a type, and never converts a blob.
func (sqliteEngine) adapt(migration string) string {
	return strings.ReplaceAll(migration, "BIGINT NOT NULL PRIMARY KEY", "INTEGER NOT NULL PRIMARY KEY")
}

func (sqliteEngine) shrink(w *writer) {
	_, _ = w.conn.ExecContext(context.Background(), `PRAGMA shrink_memory`) // the next change reports a broken connection
}

// erase overwrites freed pages, which is too slow for releases, and empties the log.
func (sqliteEngine) erase(w *writer, change func() error) error {
	ctx := context.Background()
	_, _ = w.conn.ExecContext(ctx, `PRAGMA secure_delete = ON`) // the change reports a broken connection
	err := change()
	_, _ = w.conn.ExecContext(ctx, `PRAGMA secure_delete = FAST`)
	emptyLog(w)
	return err
}

// emptyLog gives up if reads take over 20 ms. No change depends on it.
func emptyLog(w *writer) {
	_, _ = w.conn.ExecContext(context.Background(), `PRAGMA busy_timeout = 20; PRAGMA wal_checkpoint(TRUNCATE)`)
	_, _ = w.conn.ExecContext(context.Background(), `PRAGMA busy_timeout = 5000`)
}

func (sqliteEngine) tend(s *Store) {
	if log, err := os.Stat(s.name + logSuffix); err == nil && log.Size() > longLogBytes {
		_ = s.inTurn(s.life, func() error { // the next tick tries again
			if s.writer != nil {
				emptyLog(s.writer)
			}
			return nil
		})
	}
}

func (e sqliteEngine) close() error { return e.writers.Close() }
