// Package sqlstore keeps sessions in the system database.
package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math/bits"
	"slices"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/session/keeper"
	"github.com/weft/weft/server/internal/store"
)

const (
	columns = 7
	// A statement has 1, 2, 4 ... rows. More rows spare round trips, and few sizes keep them all prepared.
	statementSizes = 5
	keysPerRead    = 64
	pageRows       = 1000
)

// statement has a text for each size.
type statement struct {
	texts      [statementSizes]string
	argsPerRow int
}

func newStatement(argsPerRow int, text func(rows int) string) *statement {
	s := &statement{argsPerRow: argsPerRow}
	for i := range s.texts {
		s.texts[i] = text(1 << i)
	}
	return s
}

func upsert(alsoSet string) *statement {
	return newStatement(columns, func(rows int) string {
		return `INSERT INTO sessions (app, number, user_name, created_ms, used_ms, expires_ms, data) VALUES ` + store.Placeholders(rows, columns) +
			` ON CONFLICT (app, number) DO UPDATE SET used_ms = excluded.used_ms, data = excluded.data` + alsoSet
	})
}

var (
	putAll = upsert(", user_name = excluded.user_name, expires_ms = excluded.expires_ms")
	// putUnindexed spares the indexes, and serves most writes.
	putUnindexed = upsert("")
)

func (s *statement) run(tx *store.Tx, args []any) error {
	for len(args) > 0 {
		size := min(bits.Len(uint(len(args)/s.argsPerRow)), statementSizes) - 1
		taken := s.argsPerRow << size
		if _, err := tx.Exec(s.texts[size], args[:taken]...); err != nil {
			return err
		}
		args = args[taken:]
	}
	return nil
}

// Store is a session.Store.
type Store struct {
	life     context.Context
	db       *store.Store
	newToken func(context.Context) (uint64, error)
	log      *slog.Logger
	fence    store.Fence
}

// New returns a store that works until life ends. newToken gives a fencing token above that of any earlier one.
func New(life context.Context, db *store.Store, newToken func(context.Context) (uint64, error), log *slog.Logger) *Store {
	return &Store{life: life, db: db, newToken: newToken, log: log, fence: store.Fence{Name: "sessions"}}
}

// Recover raises the fence, which also waits out a transaction that was in doubt.
func (s *Store) Recover() (_ map[string]int, err error) {
	if s.fence.Token == 0 {
		if s.fence.Token, err = s.newToken(s.life); err != nil {
			return nil, err
		}
	}
	if err := s.db.Fenced(s.life, s.fence, func(*store.Tx) error { return nil }); err != nil {
		return nil, err
	}
	return s.Counts()
}

// Counts returns how many sessions each application has.
func (s *Store) Counts() (map[string]int, error) { return Count(s.life, s.db) }

// Count is Counts for those who have only the database.
func Count(ctx context.Context, db *store.Store) (map[string]int, error) {
	counts := map[string]int{}
	err := db.Each(ctx, func(rows *sql.Rows) error {
		var app string
		var total int
		err := rows.Scan(&app, &total)
		counts[app] = total
		return err
	}, `SELECT app, total FROM session_counts WHERE total > 0`)
	if err != nil {
		return nil, err
	}
	return counts, nil
}

// Write makes changes in one fenced transaction.
func (s *Store) Write(changes []keeper.Change) error {
	var whole, sameIndexed []any
	deleted, growth := map[string][]any{}, map[string]int{}
	for _, c := range changes {
		growth[c.App] += c.Growth()
		into := &whole
		if c.SameIndexed {
			into = &sameIndexed
		}
		if row := c.Session; row == nil {
			deleted[c.App] = append(deleted[c.App], int64(c.Key))
		} else {
			*into = append(*into, c.App, int64(c.Key), row.User, row.Created, row.Used, row.Expires, encode(row))
		}
	}
	err := s.db.Fenced(s.life, s.fence, func(tx *store.Tx) error {
		err := errors.Join(putAll.run(tx, whole), putUnindexed.run(tx, sameIndexed))
		exec := func(query string, args ...any) { _, err = tx.Exec(query, args...) } // after a failure, all fail
		for app, keys := range deleted {
			for group := range slices.Chunk(keys, keysPerRead) {
				condition, args := among(app, group)
				exec(`DELETE FROM sessions WHERE `+condition, args...)
			}
		}
		for app, more := range growth {
			if more != 0 {
				exec(`INSERT INTO session_counts (app, total) VALUES ($1, $2) ON CONFLICT (app) DO UPDATE SET total = session_counts.total + excluded.total`, app, more)
			}
		}
		return err
	})
	if errors.Is(err, store.ErrOutcomeUnknown) {
		return fmt.Errorf("%w: %w", keeper.ErrDoubt, err)
	}
	return err
}

// among returns the condition for some keys of an application, padded to a power of two.
func among(app string, keys []any) (condition string, args []any) {
	size := 1 << bits.Len(uint(len(keys)-1))
	args = slices.Concat(keys, slices.Repeat(keys[:1], size-len(keys)), []any{app})
	return fmt.Sprintf("number IN %s AND app = $%d", store.Placeholders(1, size), size+1), args
}

// Read returns those of the sessions that exist. A damaged one comes back without values and with an ID
// that nobody has, so that it expires like any other.
func (s *Store) Read(names []keeper.Name) (map[keeper.Name]*protocol.Session, error) {
	keys, found := map[string][]any{}, make(map[keeper.Name]*protocol.Session, len(names))
	for _, name := range names {
		keys[name.App] = append(keys[name.App], int64(name.Key))
	}
	scan := func(rows *sql.Rows) error {
		var name keeper.Name
		var data sql.RawBytes
		row := new(protocol.Session)
		if err := rows.Scan(&name.App, (*int64)(&name.Key), &row.User, &row.Created, &row.Used, &row.Expires, &data); err != nil {
			return err
		}
		if err := decode(data, row); err != nil {
			s.log.Warn("a session in the system database is damaged, and counts as ended", "app", name.App, "handle", name.Key.String(), "error", err)
			row = &protocol.Session{Expires: row.Expires}
		}
		found[name] = row
		return nil
	}
	return found, s.db.Read(s.life, func(tx *store.Tx) error {
		for app, keys := range keys {
			for group := range slices.Chunk(keys, keysPerRead) {
				condition, args := among(app, group)
				if err := tx.Each(scan, `SELECT app, number, user_name, created_ms, used_ms, expires_ms, data FROM sessions WHERE `+condition, args...); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// Expired returns up to limit sessions that expire by a time.
func (s *Store) Expired(by int64, limit int) (names []keeper.Name, err error) {
	err = s.db.Each(s.life, func(rows *sql.Rows) error {
		var name keeper.Name
		err := rows.Scan(&name.App, (*int64)(&name.Key))
		names = append(names, name)
		return err
	}, `SELECT app, number FROM sessions WHERE expires_ms <= $1 ORDER BY expires_ms LIMIT $2`, by, limit)
	return names, err
}

// List returns a page of the sessions that have not expired.
func (s *Store) List(ctx context.Context, filter protocol.SessionFilter) (page protocol.SessionPage, err error) {
	// The sum keeps the planner from the index by expiry, which would have it sort the whole table for each page.
	query := `SELECT app, number, user_name, created_ms, used_ms, expires_ms, length(data) FROM sessions WHERE expires_ms + 0 > $1`
	args := []any{time.Now().UnixMilli()}
	and := func(condition string, values ...any) {
		numbers := make([]any, len(values))
		for i := range values {
			numbers[i] = len(args) + i + 1
		}
		query, args = query+" AND "+fmt.Sprintf(condition, numbers...), append(args, values...)
	}
	switch {
	case filter.App != "":
		and("app = $%d AND number > $%d", filter.App, int64(filter.After.Handle))
	case filter.Handle != 0:
		and("app IN (SELECT app FROM session_counts WHERE app > $%d)", filter.After.App)
	default:
		and("(app, number) > ($%d, $%d)", filter.After.App, int64(filter.After.Handle))
	}
	if filter.Handle != 0 {
		and("number = $%d", int64(filter.Handle))
	}
	if filter.User != "" {
		and("user_name = $%d AND user_name <> ''", filter.User) // the second part admits the index
	}
	err = s.db.Each(ctx, func(rows *sql.Rows) error {
		var info protocol.SessionInfo
		var created, used, expires int64
		err := rows.Scan(&info.App, (*int64)(&info.Handle), &info.User, &created, &used, &expires, &info.Bytes)
		info.Created, info.Used, info.Expires = time.UnixMilli(created), time.UnixMilli(used), time.UnixMilli(expires)
		if page.Sessions = append(page.Sessions, info); len(page.Sessions) == pageRows {
			page.Next = protocol.SessionCursor{App: info.App, Handle: info.Handle}
		}
		return err
	}, fmt.Sprintf("%s ORDER BY app, number LIMIT %d", query, pageRows), args...)
	return page, err
}
