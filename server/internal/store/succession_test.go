package store_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/shared"
	"github.com/weft/weft/server/internal/store"
	"github.com/weft/weft/server/internal/store/storetest"
)

// founded returns a stopped single node.
func founded(t *testing.T) store.Location {
	t.Helper()
	at := onPostgres(t)
	check(t, storetest.Open(t, at).Close())
	return at
}

// lead opens the database of a founder as another member would, and waits until it is reached or refused.
func lead(t *testing.T, founder store.Location, term uint64) *store.Store {
	t.Helper()
	s := testenv.Must(store.OpenLate(store.Location{Dir: t.TempDir(), URL: founder.URL, Term: term, Shared: shared.Files(founder.Dir)}))
	t.Cleanup(func() { s.Close() })
	select {
	case <-s.Reached():
	case <-s.Life().Done():
	}
	return s
}

func expectFenced(t *testing.T, s *store.Store) {
	t.Helper()
	if err := set(t, s, "mark", "deposed"); err == nil || !errors.Is(context.Cause(s.Life()), store.ErrFenced) {
		t.Errorf("a change gave %v, and the store ended with %v", err, context.Cause(s.Life()))
	}
}

func TestALeaderTakesTheDatabaseOnlyFromEarlierTerms(t *testing.T) {
	at := founded(t)
	paused := lead(t, at, 4)
	var next *store.Store
	err := paused.Change(t.Context(), func(tx *store.Tx) error {
		check(t, tx.SetConstant("mark", "paused"))
		next = lead(t, at, 6)
		return set(t, next, "mark", "next") // the same row
	})
	if !errors.Is(err, store.ErrOutcomeUnknown) {
		t.Errorf("the paused leader's commit gave %v", err)
	}
	expectFenced(t, paused)
	expectFenced(t, lead(t, at, 5))
	expectValue(t, next, "mark", "next")
	check(t, set(t, next, "mark", "still next"))

	// With nobody holding it, too.
	check(t, next.Close())
	expectFenced(t, lead(t, at, 5))
	expectRefused(t, at, "belongs to a cluster")
	expectValue(t, lead(t, at, 7), "mark", "still next")
}

func TestALeaderLeavesAnotherSystemsDatabaseAlone(t *testing.T) {
	own, other := founded(t), onPostgres(t)
	running := storetest.Open(t, other)
	check(t, running.Change(t.Context(), func(tx *store.Tx) error {
		for url, reason := range map[string]string{other.URL: "belongs to another system", pgtest.URL(t): "is empty"} {
			expectError(t, context.Cause(lead(t, store.Location{Dir: own.Dir, URL: url}, 9).Life()), reason)
		}
		return tx.SetConstant("mark", "undisturbed")
	}))
}

func TestAnAdoptionShutsOutTheOldMembers(t *testing.T) {
	at := founded(t)
	check(t, lead(t, at, 3).Close())
	heir := store.Location{Dir: t.TempDir(), URL: at.URL}
	check(t, os.WriteFile(filepath.Join(heir.Dir, store.BindingName), shared.Files(at.Dir).Get(store.BindingName), 0o600))
	testenv.Must(store.Adopt(t.Context(), heir, func(*store.Tx) error { return nil }))
	expectError(t, context.Cause(lead(t, at, 4).Life()), "restored or adopted")
	check(t, storetest.Open(t, heir).Close())
	check(t, set(t, lead(t, heir, 1), "mark", "a new cluster counts its terms anew"))
}

func TestALeaderReconnectsAfterItsDatabaseWasReadOnly(t *testing.T) {
	at := founded(t)
	s := lead(t, at, 1)
	check(t, exec(t, s, `SET default_transaction_read_only = on`)) // as on a primary that has been demoted
	if err := set(t, s, "mark", "new"); err != nil {               // unless the upkeep met it first
		expectUnavailable(t, err)
	}
	check(t, set(t, s, "mark", "new"))
}
