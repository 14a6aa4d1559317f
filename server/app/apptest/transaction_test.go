//go:build linux

package apptest_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/app"
	"github.com/weft/weft/server/app/apptest"
)

type stock struct {
	*app.DataSource
	t *testing.T
}

var bolts, nuts = client.Exclusive("stock", "bolt"), client.Exclusive("stock", "nut")

// onBoth runs a test on SQLite and on PostgreSQL, through drivers whose names begin with prefix.
func onBoth(t *testing.T, prefix string, test func(t *testing.T, s stock)) {
	pgtest.Both(t, func(t *testing.T, url string) {
		option := apptest.DataSource("stock", prefix+"pgx", url)
		if url == "" {
			option = apptest.DataSource("stock", prefix+"sqlite", filepath.Join(t.TempDir(), "stock.db")+"?_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)")
		}
		test(t, startStock(t, option))
	})
}

func startStock(t *testing.T, option apptest.Option) stock {
	apptest.Start(t, func() http.Handler { app.Database("stock"); return nil }, option)
	s := stock{app.Database("stock"), t}
	testenv.Must(s.Exec("CREATE TABLE stock (name TEXT PRIMARY KEY, n INTEGER)"))
	testenv.Must(s.Exec("INSERT INTO stock VALUES ('bolt', 0), ('nut', 0)"))
	return s
}

// add reads and then writes, which loses updates without a lock.
func add(name string) func(context.Context, *app.Tx) error {
	return func(ctx context.Context, tx *app.Tx) error {
		var n int
		err := tx.QueryRowContext(ctx, "SELECT n FROM stock WHERE name = $1", name).Scan(&n)
		if err == nil {
			_, err = tx.ExecContext(ctx, "UPDATE stock SET n = $1 WHERE name = $2", n+1, name)
		}
		return err
	}
}

// expect also checks that no lock and no claim is left.
func (s stock) expect(wantBolts, wantNuts int) {
	s.t.Helper()
	var got [3]int
	must(s.t, s.QueryRow("SELECT (SELECT n FROM stock WHERE name = 'bolt'), (SELECT n FROM stock WHERE name = 'nut'), (SELECT count(*) FROM weft_fences)").Scan(&got[0], &got[1], &got[2]))
	if got != [3]int{wantBolts, wantNuts, 0} {
		s.t.Errorf("%d bolts, %d nuts and %d claims; want %d, %d and 0", got[0], got[1], got[2], wantBolts, wantNuts)
	}
	_, err := app.TryLock(s.t.Context(), client.Exclusive("stock").TestOnly())
	must(s.t, err)
}

func TestTransactionsExcludeEachOther(t *testing.T) {
	onBoth(t, "", func(t *testing.T, s stock) {
		var working sync.WaitGroup
		for _, lock := range []client.Request{bolts, bolts, bolts, client.Exclusive("stock"), client.ExclusiveOnce("stock").Any(), nuts, nuts} {
			name := map[bool]string{true: "nut", false: "bolt"}[lock == nuts]
			working.Go(func() {
				for range 10 {
					if err := s.Transact(t.Context(), add(name), lock); err != nil {
						t.Error(err)
					}
				}
			})
		}
		working.Wait()
		s.expect(50, 20)
	})
}

func TestRollbackReleasesTheLocks(t *testing.T) {
	onBoth(t, "", func(t *testing.T, s stock) {
		refusal := errors.New("no")
		then := func(end func() error) func(context.Context, *app.Tx) error {
			return func(ctx context.Context, tx *app.Tx) error {
				must(t, add("bolt")(ctx, tx))
				if _, err := app.TryLock(t.Context(), bolts); !errors.Is(err, client.ErrConflict) || tx.Token() == 0 {
					t.Errorf("within the transaction: %v, token %d", err, tx.Token())
				}
				return end()
			}
		}
		if err := s.Transact(t.Context(), then(func() error { return refusal }), bolts); !errors.Is(err, refusal) || errors.Is(err, app.ErrFenced) {
			t.Errorf("an error: %v", err)
		}
		s.expect(0, 0)
		func() {
			defer func() {
				if value := recover(); value != "boom" {
					t.Errorf("a panic: %v", value)
				}
			}()
			must(t, s.Transact(t.Context(), then(func() error { panic("boom") }), bolts))
		}()
		s.expect(0, 0)
		ctx, cancel := context.WithCancel(t.Context())
		if err := s.Transact(ctx, then(func() error { cancel(); return nil }), bolts); !errors.Is(err, context.Canceled) {
			t.Errorf("a caller that has left: %v", err)
		}
		s.expect(0, 0)
		err := s.Transact(t.Context(), func(ctx context.Context, _ *app.Tx) error { return s.Transact(ctx, add("bolt"), bolts) }, bolts)
		if !errors.Is(err, client.ErrDeadlock) {
			t.Errorf("a transaction within another: %v", err)
		}
		must(t, s.Transact(t.Context(), add("nut")))
		s.expect(0, 1)
	})
}

func TestLocksAddedHalfway(t *testing.T) {
	onBoth(t, "", func(t *testing.T, s stock) {
		rounds := 0
		must(t, s.Transact(t.Context(), func(ctx context.Context, tx *app.Tx) error {
			rounds++
			must(t, add("bolt")(ctx, tx))
			if tx.Lock(bolts, nuts) != nil {
				return nil // ignoring it must not commit
			}
			if _, err := app.TryLock(t.Context(), nuts); !errors.Is(err, client.ErrConflict) {
				t.Errorf("the added lock: %v", err)
			}
			return add("nut")(ctx, tx)
		}, bolts))
		if s.expect(1, 1); rounds != 2 {
			t.Errorf("%d rounds", rounds)
		}
		err := s.Transact(t.Context(), func(ctx context.Context, tx *app.Tx) error {
			rounds++
			return errors.Join(add("bolt")(ctx, tx), tx.Lock(client.Exclusive("stock", fmt.Sprint(rounds))))
		})
		if s.expect(1, 1); err == nil || !strings.Contains(err.Error(), "ask for them in one call") {
			t.Errorf("ever more locks: %v", err)
		}
	})
}

func TestRemovedLockRollsBack(t *testing.T) {
	onBoth(t, "", func(t *testing.T, s stock) {
		err := s.Transact(t.Context(), func(ctx context.Context, tx *app.Tx) error {
			must(t, add("bolt")(ctx, tx))
			testenv.Must(testenv.Must(app.Client(ctx)).Remove(t.Context(), client.Filter{Key: bolts.Key}))
			<-ctx.Done()
			return nil
		}, bolts)
		if s.expect(0, 0); !errors.Is(err, app.ErrFenced) || !errors.Is(err, client.ErrLost) {
			t.Errorf("got %v", err)
		}
	})
}

// faultyDriver has onCommit, if set, decide what becomes of the next commit.
type (
	faultyDriver struct{ driver.Driver }
	faultyConn   struct{ driver.Conn }
	faultyTx     struct{ driver.Tx }
)

var onCommit atomic.Pointer[func(driver.Tx) error]

func init() {
	for _, name := range []string{"sqlite", "pgx"} {
		sql.Register("faulty-"+name, faultyDriver{testenv.Must(sql.Open(name, "")).Driver()})
	}
}

func (d faultyDriver) Open(dsn string) (driver.Conn, error) {
	conn, err := d.Driver.Open(dsn)
	return faultyConn{conn}, err
}

func (c faultyConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	tx, err := c.Conn.(driver.ConnBeginTx).BeginTx(ctx, options)
	return faultyTx{tx}, err
}

func (tx faultyTx) Commit() error {
	if fault := onCommit.Swap(nil); fault != nil {
		return (*fault)(tx.Tx)
	}
	return tx.Tx.Commit()
}

func TestCommitWithoutAnswer(t *testing.T) {
	onBoth(t, "faulty-", func(t *testing.T, s stock) {
		reset := errors.New("connection reset")
		commit := func(fault func(driver.Tx) error) error {
			onCommit.Store(new(func(tx driver.Tx) error { return errors.Join(fault(tx), reset) }))
			return s.Transact(t.Context(), add("bolt"), bolts)
		}
		if err := commit(driver.Tx.Rollback); !errors.Is(err, reset) || errors.Is(err, app.ErrCommitUnknown) {
			t.Errorf("a commit that did not arrive: %v", err)
		}
		s.expect(0, 0)
		must(t, commit(driver.Tx.Commit))
		s.expect(1, 0)
		err := commit(func(tx driver.Tx) error {
			must(t, tx.Commit())
			_, err := testenv.Must(app.Client(t.Context())).Remove(t.Context(), client.Filter{Key: bolts.Key})
			return err
		})
		if !errors.Is(err, app.ErrCommitUnknown) {
			t.Errorf("a commit whose lock was lost too: %v", err)
		}
	})
}

func TestPostgreSQLBoundsAnIdleTransaction(t *testing.T) {
	s := startStock(t, apptest.DataSource("stock", "pgx", pgtest.URL(t)))
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	var milliseconds int
	must(t, s.Transact(ctx, func(ctx context.Context, tx *app.Tx) error {
		return tx.QueryRowContext(ctx, "SELECT setting::int FROM pg_settings WHERE name = 'idle_in_transaction_session_timeout'").Scan(&milliseconds)
	}, bolts))
	if limit := time.Duration(milliseconds) * time.Millisecond; limit > time.Hour || limit < time.Hour/2 {
		t.Errorf("the limit is %v", limit)
	}
}

func TestALostTableOfFencesIsMadeAgain(t *testing.T) {
	onBoth(t, "", func(t *testing.T, s stock) {
		must(t, s.Transact(t.Context(), add("bolt"), bolts))
		testenv.Must(s.Exec("DROP TABLE weft_fences"))
		if s.Transact(t.Context(), add("bolt"), bolts) == nil {
			t.Error("a transaction committed without a fence")
		}
		must(t, s.Transact(t.Context(), add("bolt"), bolts))
		s.expect(2, 0)
	})
}
