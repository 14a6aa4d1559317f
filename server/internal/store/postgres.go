package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

const connectTimeout = 5 * time.Second

// sessionSettings apply unless the URL sets them. They end the transactions of a
// paused process, and free the writer's lock within 20 s of its host's death.
var sessionSettings = map[string]string{
	"idle_in_transaction_session_timeout": "60s",
	"tcp_keepalives_idle":                 "10",
	"tcp_keepalives_interval":             "2",
	"tcp_keepalives_count":                "5",
	"tcp_user_timeout":                    "20000",
}

// postgresEngine writes only on the connection that holds the claim, so there is never a second writer.
type postgresEngine struct {
	writers, readers *sql.DB
	sever            func() // closes every socket

	id     string // this Store's value for writerConstant
	term   uint64
	owner  string      // that a leader expects
	signed atomic.Bool // id is stored
}

// parseURL never quotes the URL, as a mistake in it may put the password anywhere.
func parseURL(url string) (config *pgx.ConnConfig, name string, err error) {
	_, rest, _ := strings.Cut(url, "://")
	server := rest[:strings.IndexAny(rest+"/", "/?#")]
	isPostgres := strings.HasPrefix(url, "postgres://") || strings.HasPrefix(url, "postgresql://")
	if config, err = pgx.ParseConfig(url); err != nil || !isPostgres || strings.Count(server, "@") > 1 || strings.Contains(rest[len(server):], "@") {
		return nil, "", errors.New("the URL of the system database is not valid; write postgres://USER:PASSWORD@HOST:PORT/DATABASE, " +
			"percent-encode signs such as @ / ? # %, and check its options and any files that they name")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	for setting, value := range sessionSettings {
		if config.RuntimeParams[setting] == "" {
			config.RuntimeParams[setting] = value
		}
	}
	address := net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port)))
	return config, fmt.Sprintf("%q of PostgreSQL at %s", config.Database, address), nil
}

// newPostgres does not connect.
func newPostgres(at Location, bound binding) (*Store, error) {
	config, name, err := parseURL(at.URL)
	if err != nil {
		return nil, err
	}
	sockets, sever := context.WithCancel(context.Background())
	config.DialFunc = dialUntil(sockets, config.DialFunc)
	e, forWriter := &postgresEngine{id: rand.Text(), term: at.Term, owner: bound.Owner, sever: sever}, config.Copy()
	config.RuntimeParams["application_name"], forWriter.RuntimeParams["application_name"] = "weft", e.applicationName()
	e.writers = stdlib.OpenDB(*forWriter)
	// A reader's connection is tried before each use, so that no read fails for an earlier restart.
	e.readers = stdlib.OpenDB(*config, stdlib.OptionShouldPing(func(context.Context, stdlib.ShouldPingParams) bool { return true }))
	return newStore(e, e.readers, name), nil
}

// openPostgres claims the database and returns the version of its schema, 0 if it has none yet.
func openPostgres(ctx context.Context, at Location, bound binding, steps []string) (s *Store, version int, err error) {
	if s, err = newPostgres(at, bound); err != nil {
		return nil, 0, err
	}
	if version, err = s.claimPostgres(ctx, steps); err != nil {
		s.Close()
		return nil, 0, err
	}
	return s, version, nil
}

func (s *Store) claimPostgres(ctx context.Context, steps []string) (version int, err error) {
	err = s.inTurn(ctx, func() error {
		s.disconnect() // an earlier attempt may have lost its claim since
		return s.connect()
	})
	if err != nil {
		return 0, fmt.Errorf("cannot open the system database %s: %w", s.name, s.engine.explain(err))
	}
	return s.inspectPostgres(ctx, steps)
}

func (s *Store) inspectPostgres(ctx context.Context, steps []string) (int, error) {
	var tables int
	var encoding string
	var hasSchema bool
	const query = `SELECT count(*), current_setting('server_encoding'), current_schema() IS NOT NULL FROM pg_tables WHERE schemaname = current_schema()`
	if err := s.Row(ctx, query).Scan(&tables, &encoding, &hasSchema); err != nil {
		return 0, err
	}
	if !hasSchema {
		return 0, fmt.Errorf("the system database %s has no schema that search_path names and its user may use; create it with CREATE SCHEMA", s.name)
	}
	if !slices.Contains([]string{"UTF8", "SQL_ASCII"}, encoding) {
		return 0, fmt.Errorf("the system database %s has the encoding %s; create it with ENCODING 'UTF8'", s.name, encoding)
	}
	if tables == 0 {
		return 0, nil
	}
	return s.version(ctx, steps)
}

func (e *postgresEngine) connect(ctx context.Context) (*sql.Conn, error) {
	ctx, cancel := e.bound(ctx)
	defer cancel()
	conn, err := e.writers.Conn(ctx)
	if err != nil {
		return nil, err
	}
	if err := e.claim(ctx, conn); err != nil {
		discard(conn)
		return nil, err
	}
	// After a failover of PostgreSQL, idle readers could still lead to the former primary.
	e.readers.SetMaxIdleConns(0)
	e.readers.SetMaxIdleConns(maxReaders)
	return conn, nil
}

// tend reconnects an idle writer, so that the database is not left unclaimed. While
// PostgreSQL does not answer at all, it spares each change the wait for that.
func (*postgresEngine) tend(s *Store) {
	started := time.Now()
	err := s.inTurn(s.life, func() error { return s.transact(s.life, func(*Tx) error { return nil }) })
	if errors.Is(err, ErrUnavailable) && time.Since(started) > time.Second {
		s.silence.Store(&err)
	} else {
		s.silence.Store(nil)
	}
}

func (*postgresEngine) begin() string { return "BEGIN" }

func (*postgresEngine) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, maxWait)
}

func (*postgresEngine) explain(err error) error {
	if errors.Is(err, ErrUnavailable) {
		return err
	}
	if failed, ok := errors.AsType[*pgconn.ConnectError](err); ok { // it has a line for each attempt
		attempts := strings.Split(failed.Unwrap().Error(), "\n")
		return fmt.Errorf("%w: %s", ErrUnavailable, attempts[len(attempts)-1])
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		const diskFull, readOnly = "53100", "25006"
		if refusal.Code == diskFull {
			return fmt.Errorf("%w: %w", ErrFull, err)
		}
		if refusal.SeverityUnlocalized == "ERROR" && refusal.Code != readOnly { // anything worse ends the connection
			return err
		}
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	_, isNetwork := errors.AsType[net.Error](err) // a timeout is one too
	isCause := func(cause error) bool { return errors.Is(err, cause) }
	if isNetwork || slices.ContainsFunc([]error{driver.ErrBadConn, sql.ErrConnDone, pgconn.ErrConnClosed, io.EOF, io.ErrUnexpectedEOF}, isCause) {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return err
}

var textType = regexp.MustCompile(`\bTEXT\b`)

func (*postgresEngine) adapt(migration string) string {
	return textType.ReplaceAllString(migration, `TEXT COLLATE "C"`)
}

func (*postgresEngine) erase(_ *writer, change func() error) error { return change() }

func (*postgresEngine) shrink(*writer) {}

func (e *postgresEngine) close() error {
	defer e.sever()
	return e.writers.Close()
}
