package claim

import (
	"database/sql"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
)

var (
	must = testenv.Check
	now  = time.Unix(1_800_000_000, 0)
	bolt = client.Exclusive("stock", "bolt")
)

func onBoth(t *testing.T, test func(*testing.T, *sql.DB)) {
	pgtest.Both(t, func(t *testing.T, url string) {
		driver := "pgx"
		if url == "" {
			driver, url = "sqlite", filepath.Join(t.TempDir(), "db")+"?_pragma=busy_timeout(30000)&_pragma=synchronous(off)"
		}
		db := testenv.Must(sql.Open(driver, url))
		defer db.Close()
		var preparing sync.WaitGroup
		for range 4 {
			preparing.Go(func() {
				if err := Prepare(t.Context(), db); err != nil {
					t.Error(err)
				}
			})
		}
		preparing.Wait()
		test(t, db)
	})
}

func claimOf(token uint64, locks ...protocol.Lock) Claim { return New(token, locks, now) }

func TestOnlyAConflictFences(t *testing.T) {
	onBoth(t, func(t *testing.T, db *sql.DB) {
		ctx := t.Context()
		for _, c := range []struct {
			other     protocol.Lock
			own       protocol.Lock
			conflicts bool
		}{
			{bolt, bolt, true},
			{bolt, client.Exclusive("stock", "nut"), false},
			{bolt, client.Exclusive("orders", "bolt"), false},
			{bolt, client.Shared("stock"), true},
			{bolt, client.Exclusive("stock").Any(), true},
			{bolt, bolt.TestOnly(), false},
			{client.Exclusive("stock").Any().Field("a"), client.ExclusiveOnce("stock", "'; --", "a", "b"), true},
			{client.Exclusive("stock").Any().Field("a"), client.Exclusive("stock", "bolt", "b"), false},
			{client.Shared("stock"), client.Optimistic("stock", "bolt"), false},
			{client.Shared("stock"), bolt, true},
		} {
			earlier, later := claimOf(1, client.Exclusive("unrelated"), c.other), claimOf(2, c.own)
			must(t, earlier.Stake(ctx, db, now))
			must(t, later.Stake(ctx, db, now))
			if testenv.Must(earlier.Remove(ctx, db)) == c.conflicts {
				t.Errorf("%v after %v: the earlier could commit: %t", c.own, c.other, c.conflicts)
			}
			if err := earlier.Stake(ctx, db, now); errors.Is(err, ErrFenced) != c.conflicts {
				t.Errorf("%v before %v: %v", c.own, c.other, err)
			}
			if !testenv.Must(earlier.Remove(ctx, db)) || !testenv.Must(later.Remove(ctx, db)) {
				t.Errorf("%v and %v: the later has lost its claim", c.own, c.other)
			}
		}
	})
}

func TestSuccessorReadsAfterACommitThatHasBegun(t *testing.T) {
	onBoth(t, func(t *testing.T, db *sql.DB) {
		ctx := t.Context()
		testenv.Must(db.Exec("CREATE TABLE written (n INTEGER)"))
		for round := range 20 {
			earlier, later := claimOf(uint64(2*round+1), bolt), claimOf(uint64(2*round+2), bolt)
			must(t, earlier.Stake(ctx, db, now))
			tx := testenv.Must(db.Begin())
			testenv.Must(tx.Exec("INSERT INTO written VALUES (1)"))
			testenv.Must(earlier.Remove(ctx, tx))
			committed := make(chan error)
			time.AfterFunc(time.Duration(round)*200*time.Microsecond, func() { committed <- tx.Commit() })
			must(t, later.Stake(ctx, db, now))
			var written int
			must(t, db.QueryRow("SELECT count(*) FROM written").Scan(&written))
			if must(t, <-committed); written != round+1 {
				t.Fatalf("the successor saw %d of %d commits", written, round+1)
			}
		}
	})
}

func TestClaimsOfCrashedProcessesExpire(t *testing.T) {
	onBoth(t, func(t *testing.T, db *sql.DB) {
		must(t, claimOf(1, bolt).Stake(t.Context(), db, now))
		for _, age := range []time.Duration{keep, keep + time.Second} {
			passer := New(2, []protocol.Lock{client.Shared("other")}, now.Add(age))
			must(t, passer.Stake(t.Context(), db, now.Add(age)))
			testenv.Must(passer.Remove(t.Context(), db))
			if left := testenv.Must(all(t.Context(), db)); (len(left) == 0) != (age > keep) {
				t.Errorf("after %v, %d are left", age, len(left))
			}
		}
	})
}

// A system that was set up anew may give lower tokens than the one before it.
func TestAnExpiredClaimFencesNobody(t *testing.T) {
	onBoth(t, func(t *testing.T, db *sql.DB) {
		must(t, claimOf(2, bolt).Stake(t.Context(), db, now))
		later := now.Add(keep + time.Second)
		must(t, New(1, []protocol.Lock{bolt}, later).Stake(t.Context(), db, later))
	})
}

func FuzzDecode(f *testing.F) {
	f.Add(encode([]protocol.Lock{bolt, client.Shared("a").Any()}))
	f.Add("E ff Sff")
	f.Fuzz(func(t *testing.T, text string) {
		locks, valid := decode(text)
		if again, _ := decode(encode(locks)); valid && !slices.Equal(locks, again) {
			t.Errorf("%v became %v", locks, again)
		}
		Claim{locks: locks}.conflicts(Claim{locks: locks})
	})
}
