// Package claim fences transactions in an application's database.
//
// A transaction that has been granted its locks first commits a claim: a row with its token and
// locks. It then deletes the conflicting claims with lower tokens, whose holders must have lost
// their locks, and gives up if it sees a higher one. Its last statement deletes its own claim, and
// it commits only if that was still there. So of two conflicting transactions that overlap, either
// the earlier has committed before the later reads, or one of them never commits.
//
// Unlike a row for each key, this is exact for shared locks and wildcards, makes no holder wait for a
// paused one, keeps rows only for open transactions, and shows afterwards whether a commit took place.
package claim

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/protocol"
)

// The statements hold only digits and letters that are made here, as drivers disagree on placeholders.
const (
	create = `CREATE TABLE IF NOT EXISTS weft_fences (id CHAR(26) PRIMARY KEY, token BIGINT NOT NULL, expires BIGINT NOT NULL, locks TEXT NOT NULL)`
	insert = `INSERT INTO weft_fences (id, token, expires, locks) VALUES ('%s', %d, %d, '%s')`
	list   = `SELECT id, token, expires, locks FROM weft_fences`
	remove = `DELETE FROM weft_fences WHERE id = '%s'`

	idLength   = 26
	idAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
)

// keep is how long past its deadline the claim of a crashed process stays. It is above any error of a host's clock.
const keep = 24 * time.Hour

// ErrFenced says that a later holder has taken the transaction's place.
var ErrFenced = errors.New("the transaction has lost its locks, and was not committed")

// Claim is a transaction's row.
type Claim struct {
	id      string
	token   uint64
	expires int64
	locks   []protocol.Lock
}

// Executor is a *sql.DB or a *sql.Tx.
type Executor interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Prepare makes the table, unless it is there.
func Prepare(ctx context.Context, db *sql.DB) error {
	if _, err := all(ctx, db); err == nil {
		return nil
	}
	_, createErr := db.ExecContext(ctx, create) // it also fails if another process is making it
	if _, err := all(ctx, db); err != nil {
		return fmt.Errorf("cannot make the table weft_fences: %w", errors.Join(createErr, err))
	}
	return nil
}

// New returns the claim of a grant, for a transaction that ends by the deadline.
func New(token uint64, locks []protocol.Lock, deadline time.Time) Claim {
	held := slices.DeleteFunc(slices.Clone(locks), func(lock protocol.Lock) bool { return lock.Test })
	return Claim{id: rand.Text()[:idLength], token: token, expires: deadline.Add(keep).Unix(), locks: held}
}

// Stake publishes the claim and ends those that it succeeds. The transaction begins after it.
func (c Claim) Stake(ctx context.Context, db *sql.DB, now time.Time) error {
	if _, err := db.ExecContext(ctx, fmt.Sprintf(insert, c.id, c.token, c.expires, encode(c.locks))); err != nil {
		return err
	}
	claims, err := all(ctx, db)
	if err != nil {
		return err
	}
	for _, other := range claims {
		switch conflicts, expired := other.id != c.id && c.conflicts(other), other.expires < now.Unix(); {
		case conflicts && !expired && other.token > c.token:
			return fmt.Errorf("%w: its token is %d, and the database has seen %d", ErrFenced, c.token, other.token)
		case conflicts || expired:
			if _, err := other.Remove(ctx, db); err != nil {
				return err
			}
		}
	}
	return nil
}

// Remove deletes the claim and reports whether it was there. It waits for an open transaction that has deleted it.
func (c Claim) Remove(ctx context.Context, through Executor) (found bool, err error) {
	result, err := through.ExecContext(ctx, fmt.Sprintf(remove, c.id))
	if err != nil {
		return false, err
	}
	count, err := result.RowsAffected()
	return count > 0, err
}

func (c Claim) conflicts(other Claim) bool {
	return slices.ContainsFunc(c.locks, func(own protocol.Lock) bool {
		return slices.ContainsFunc(other.locks, func(theirs protocol.Lock) bool {
			return own.Key.Overlaps(theirs.Key) && (!own.Mode.Shares() || !theirs.Mode.Shares())
		})
	})
}

func all(ctx context.Context, db *sql.DB) (claims []Claim, err error) {
	rows, err := db.QueryContext(ctx, list)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var c Claim
		var locks string
		if err := rows.Scan(&c.id, &c.token, &c.expires, &locks); err != nil {
			return nil, err
		}
		var valid bool
		if c.locks, valid = decode(locks); !valid || strings.Trim(c.id, idAlphabet) != "" {
			return nil, fmt.Errorf("the row %.40q in weft_fences is not one of Weft's; delete it", c.id)
		}
		claims = append(claims, c)
	}
	return claims, rows.Err()
}

// encode gives each lock as its mode and its key in hex, with spaces between.
func encode(locks []protocol.Lock) string {
	words := make([]string, len(locks))
	for i, lock := range locks {
		words[i] = lock.Mode.String() + hex.EncodeToString([]byte(lock.Key))
	}
	return strings.Join(words, " ")
}

func decode(text string) (locks []protocol.Lock, valid bool) {
	for word := range strings.FieldsSeq(text) {
		key, err := hex.DecodeString(word[1:])
		lock := protocol.Lock{Key: protocol.Key(key), Mode: protocol.Mode(word[0])}
		if err != nil || !lock.Mode.Valid() || lock.Key.Check() != nil {
			return nil, false
		}
		locks = append(locks, lock)
	}
	return locks, true
}
