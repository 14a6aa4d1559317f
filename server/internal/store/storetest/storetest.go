// Package storetest runs a test on both kinds of system database.
package storetest

import (
	"testing"

	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/store"
)

// Each runs a test once for SQLite and once for PostgreSQL, with a new state directory and an empty database.
func Each(t *testing.T, test func(t *testing.T, at store.Location)) {
	t.Helper()
	pgtest.Both(t, func(t *testing.T, url string) { test(t, store.Location{Dir: t.TempDir(), URL: url}) })
}

// Open opens a database until the test ends. Close it before opening it again.
func Open(tb testing.TB, at store.Location) *store.Store {
	tb.Helper()
	s, err := store.Open(tb.Context(), at)
	testenv.Check(tb, err)
	tb.Cleanup(func() { s.Close() })
	return s
}
