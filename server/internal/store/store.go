// Package store is the system database. Only central services open it.
//
// Its SQL is what SQLite and PostgreSQL share: $1 placeholders, TEXT, BIGINT and BYTEA
// columns, ON CONFLICT and RETURNING. On both, one connection writes, changes take
// turns in the order of their arrival, reads never wait for them, and text sorts by
// its bytes. What is a database's own is in sqlite.go and postgres.go.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/server/internal/shared"
)

const (
	// maxReaders is how many reads run at once. Others wait.
	maxReaders = 8
	// maxWait bounds the wait for a turn, and for any answer from PostgreSQL.
	maxWait = 10 * time.Second
	// tendEvery is the interval of engine.tend.
	tendEvery = 2 * time.Second
)

// Errors that a caller may act on. Only ErrOutcomeUnknown can have changed anything.
var (
	ErrUnavailable    = errors.New("it is unavailable")
	ErrFull           = errors.New("its disk is full")
	ErrFenced         = errors.New("another has taken over")
	ErrOutcomeUnknown = errors.New("the change may or may not be stored")
)

// Location says where a system database is.
type Location struct {
	Dir string // the state directory
	URL string // of PostgreSQL, or empty for SQLite in Dir. It may hold a password.

	Term   uint64        // of a cluster's leader, who takes the database from those of earlier terms
	Shared shared.Values // has the binding in place of Dir, if it is set
}

// engine is what differs between the databases.
type engine interface {
	// connect returns a connection that may write.
	connect(ctx context.Context) (*sql.Conn, error)
	// begin returns the statement that starts a change.
	begin() string
	// bound returns the context of one statement.
	bound(ctx context.Context) (context.Context, context.CancelFunc)
	// explain adds ErrUnavailable or ErrFull to a driver's error where one applies.
	explain(err error) error
	// adapt turns a migration into the database's dialect.
	adapt(migration string) string
	// erase runs a change so that what it deletes cannot be found on the disk, if the database can.
	erase(writer *writer, change func() error) error
	// shrink frees the cache of the connection that writes, if that is in this process.
	shrink(writer *writer)
	// tend does what no change asks for.
	tend(s *Store)
	close() error
}

// Store is an open system database. It is safe for concurrent use, and a change
// is on the disk when its method returns.
type Store struct {
	engine  engine
	readers *sql.DB
	name    string // for errors; it holds no password
	isNew   bool

	reached   chan struct{}
	tried     chan struct{}         // nil unless it opens late; closed after the first attempt
	unreached atomic.Pointer[error] // of the latest attempt
	running   sync.WaitGroup

	turn    chan struct{}         // holds a value while somebody uses writer
	writer  *writer               // nil while there is no connection
	silence atomic.Pointer[error] // fails changes at once
	tally   tally

	life    context.Context
	end     context.CancelCauseFunc
	closing func() error
}

func newStore(engine engine, readers *sql.DB, name string) *Store {
	readers.SetMaxOpenConns(maxReaders)
	readers.SetMaxIdleConns(maxReaders)
	readers.SetConnMaxIdleTime(time.Minute)
	s := &Store{engine: engine, readers: readers, name: name, reached: make(chan struct{}), turn: make(chan struct{}, 1)}
	s.life, s.end = context.WithCancelCause(context.Background())
	s.closing = sync.OnceValue(s.close)
	return s
}

// Name returns the file or the address of the database, without any password.
func (s *Store) Name() string { return s.name }

// IsNew reports whether Open found no schema and made one.
func (s *Store) IsNew() bool { return s.isNew }

// Life ends when the store is closed, with ErrFenced when other central services have taken the database,
// or with the reason why a database that opens late is refused.
func (s *Store) Life() context.Context { return s.life }

// Close waits for the change that is running, and closes the database.
func (s *Store) Close() error { return s.closing() }

func (s *Store) close() error {
	s.end(errClosed)
	defer s.Hurry()()
	s.running.Wait()
	s.turn <- struct{}{}
	defer s.endTurn()
	err := s.readers.Close()
	s.disconnect()
	return errors.Join(err, s.engine.close())
}

func (s *Store) readError(err error) error {
	return fmt.Errorf("cannot read the system database %s: %w", s.name, s.engine.explain(err))
}

func (s *Store) writeError(err error) error {
	return fmt.Errorf("cannot write to the system database %s: %w", s.name, s.engine.explain(err))
}

// Constant is Tx.Constant for a single query.
func (s *Store) Constant(ctx context.Context, name string) (value string, err error) {
	err = s.Read(ctx, func(tx *Tx) error {
		value, err = tx.Constant(name)
		return err
	})
	return value, err
}

const (
	selectConstant = `SELECT value FROM constants WHERE name = $1`
	putConstant    = `INSERT INTO constants (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value`
)

// Constant returns the value stored under a name, or "".
func (tx *Tx) Constant(name string) (value string, err error) {
	if err = tx.Row(selectConstant, name).Scan(&value); errors.Is(err, sql.ErrNoRows) {
		return "", nil
	}
	return value, err
}

// SetConstant stores a value under a name.
func (tx *Tx) SetConstant(name, value string) error {
	_, err := tx.Exec(putConstant, name, value)
	return err
}

// Secret returns the value of SecretConstant.
func (s *Store) Secret(ctx context.Context) (string, error) { return s.Constant(ctx, SecretConstant) }
