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
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	connectTimeout = 5 * time.Second
	// claimWait lets PostgreSQL notice that the last writer has died.
	claimWait = 2 * time.Second

	// writerConstant names the last Store that opened the database.
	writerConstant = "writer"

	// claim takes the lock that the writer holds for as long as its connection lasts: one for each schema.
	claim = `SELECT pg_try_advisory_lock(2003134068, hashtext(coalesce(current_schema(), '')))`
)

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
	writers *sql.DB
	id      string // this Store's value for writerConstant
	signed  bool   // id is stored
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

// openPostgres claims the database and returns the version of its schema, 0 if it has none yet.
func openPostgres(ctx context.Context, url string, steps []string) (_ *Store, version int, err error) {
	config, name, err := parseURL(url)
	if err != nil {
		return nil, 0, err
	}
	e, forWriter := &postgresEngine{id: rand.Text()}, config.Copy()
	config.RuntimeParams["application_name"], forWriter.RuntimeParams["application_name"] = "weft", e.applicationName()
	e.writers = stdlib.OpenDB(*forWriter)
	// A reader's connection is tried before each use, so that no read fails for an earlier restart.
	s := newStore(e, stdlib.OpenDB(*config, stdlib.OptionShouldPing(func(context.Context, stdlib.ShouldPingParams) bool { return true })), name)
	if err = s.connect(); err != nil {
		err = fmt.Errorf("cannot open the system database %s: %w", name, e.explain(err))
	} else {
		version, err = s.inspectPostgres(ctx, steps)
	}
	if err != nil {
		s.Close()
		return nil, 0, err
	}
	return s, version, nil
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

func (e *postgresEngine) applicationName() string { return "weft writer " + e.id }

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
	return conn, nil
}

func (e *postgresEngine) claim(ctx context.Context, conn *sql.Conn) error {
	// PostgreSQL may not know yet that an earlier connection of this Store is gone.
	const prepare = `SELECT count(pg_terminate_backend(pid)),
			set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false)
		FROM pg_stat_activity WHERE application_name = $1 AND pid <> pg_backend_pid()`
	if _, err := conn.ExecContext(ctx, prepare, e.applicationName()); err != nil {
		return err
	}
	for deadline := time.Now().Add(claimWait); ; time.Sleep(claimWait / 100) {
		var claimed bool
		if err := conn.QueryRowContext(ctx, claim).Scan(&claimed); err != nil {
			return err
		}
		if e.signed { // read after the claim, as nobody can sign while it is held
			var last string
			if err := conn.QueryRowContext(ctx, selectConstant, writerConstant).Scan(&last); err != nil {
				return err
			}
			if last != e.id {
				return fmt.Errorf("%w: other central services have used it meanwhile, or it was restored", ErrFenced)
			}
		}
		if claimed {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%w: other central services are using it; stop those, or give each system a database of its own", ErrUnavailable)
		}
	}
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
		const diskFull = "53100"
		if refusal.Code == diskFull {
			return fmt.Errorf("%w: %w", ErrFull, err)
		}
		if refusal.SeverityUnlocalized == "ERROR" { // anything worse ends the connection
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

func (e *postgresEngine) close() error { return e.writers.Close() }
