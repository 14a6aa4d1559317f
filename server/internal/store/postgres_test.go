package store_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/store"
)

func onPostgres(t *testing.T) store.Location {
	t.Helper()
	return store.Location{Dir: t.TempDir(), URL: pgtest.URL(t)}
}

func expectUnavailable(t *testing.T, err error) {
	t.Helper()
	if expectError(t, err, "of PostgreSQL at"); !errors.Is(err, store.ErrUnavailable) {
		t.Errorf("%v is not ErrUnavailable", err)
	}
}

func TestNoErrorShowsThePassword(t *testing.T) {
	at, password := onPostgres(t), pgtest.Password
	socket := "?host=" + t.TempDir()
	for url, reason := range map[string]string{
		strings.Replace(at.URL, password, password+"x", 1): "password authentication failed",
		strings.Replace(at.URL, "/test", "/none", 1):       "does not exist",
		at.URL + "&passwrd=" + password:                    "passwrd",
		at.URL + "&connect_timeout=" + password:            "not valid",
		"postgres://weft:" + password + "@/db" + socket:    "unavailable",
		"postgres://weft:1/" + password + "@/db" + socket:  "not valid",
		"postgres://weft:a@" + password + "@/db" + socket:  "not valid",
		"postgres://weft:%" + password + "@/db" + socket:   "not valid",
		"postgres://weft:" + password + "/db":              "not valid",
		"host=" + t.TempDir() + " password=" + password:    "not valid",
	} {
		expectRefused(t, store.Location{Dir: at.Dir, URL: url}, reason)
	}
}

func TestAMissingOrMistakenURLStartsNoEmptySystem(t *testing.T) {
	at := onPostgres(t)
	sqlite := store.Location{Dir: t.TempDir()}
	open(t, sqlite).Close()
	expectRefusedUntouched(t, store.Location{Dir: sqlite.Dir, URL: at.URL}, "run weft backup")
	released := holding(t, testenv.Must(os.ReadFile("testdata/v1.db")))
	expectRefusedUntouched(t, store.Location{Dir: released.Dir, URL: at.URL}, "run weft backup")

	s := open(t, at)
	putExamples(t, s)
	s.Close()
	expectRefusedUntouched(t, store.Location{Dir: at.Dir}, "has no URL")
	expectRefusedUntouched(t, store.Location{Dir: at.Dir, URL: pgtest.URL(t)}, "is empty, but this system has had one")
	expectRefusedUntouched(t, store.Location{Dir: t.TempDir(), URL: at.URL}, "belongs to another state directory")
	expectExamples(t, open(t, at))

	foreign := onPostgres(t)
	pgtest.Exec(t, foreign.URL, `CREATE TABLE orders (id BIGINT); CREATE SCHEMA own`)
	expectRefusedUntouched(t, foreign, "not a Weft system database")
	expectRefusedUntouched(t, store.Location{Dir: foreign.Dir, URL: foreign.URL + "&search_path=missing"}, "CREATE SCHEMA")
	foreign.URL += "&search_path=own"
	putExamples(t, open(t, foreign))
}

func TestThereIsOneWriter(t *testing.T) {
	t.Parallel()
	at := onPostgres(t)
	first := open(t, at)
	clone := store.Location{Dir: t.TempDir(), URL: at.URL}
	check(t, os.WriteFile(filepath.Join(clone.Dir, store.BindingName), read(at, store.BindingName), 0o600))
	expectRefused(t, clone, "other central services are using it")

	// The first may reconnect before the second is in.
	var second *store.Store
	testenv.Eventually(t, "the second to get in", func() bool {
		pgtest.Exec(t, at.URL, endWriter)
		second, _ = store.Open(t.Context(), clone)
		return second != nil
	})
	check(t, set(t, second, "a", "second"))
	second.Close()
	if err := set(t, first, "a", "first"); !errors.Is(err, store.ErrFenced) || !errors.Is(context.Cause(first.Life()), store.ErrFenced) {
		t.Error(err)
	}
	expectValue(t, open(t, clone), "a", "second")
}

const endWriter = `SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'weft writer%'`

func TestALostConnectionSaysWhetherTheChangeMayBeStored(t *testing.T) {
	at := onPostgres(t)
	s := open(t, at)
	expectUnavailable(t, s.Change(t.Context(), func(tx *store.Tx) error {
		pgtest.Exec(t, at.URL, endWriter)
		return tx.SetConstant("a", "b")
	}))
	err := s.Change(t.Context(), func(tx *store.Tx) error {
		defer pgtest.Exec(t, at.URL, endWriter)
		return tx.SetConstant("a", "b")
	})
	if !errors.Is(err, store.ErrOutcomeUnknown) || errors.Is(err, store.ErrUnavailable) {
		t.Error(err)
	}
	check(t, set(t, s, "a", "c"))
}

func TestIdleTransactionsEndAndCommitsAreDurable(t *testing.T) {
	at := onPostgres(t)
	s := open(t, at)
	if limit := column(t, s, `SHOW idle_in_transaction_session_timeout`); limit[0] != "1min" {
		t.Error(limit)
	}
	s.Close()
	at.URL += "&synchronous_commit=off"
	check(t, open(t, at).Change(t.Context(), func(tx *store.Tx) error {
		var level string
		if err := tx.Row(`SHOW synchronous_commit`).Scan(&level); level != "on" {
			t.Error(level, err)
		}
		return nil
	}))
}

func TestItOutlastsARestartAndAHang(t *testing.T) {
	t.Parallel()
	server := pgtest.Private(t)
	s := open(t, store.Location{Dir: t.TempDir(), URL: server.URL(t) + "&connect_timeout=2"})
	putExamples(t, s)
	expectExamples(t, s)
	server.Stop(t)
	server.Start(t)
	check(t, set(t, s, "a", "restarted"))
	expectExamples(t, s)

	server.Stop(t)
	expectUnavailable(t, set(t, s, "a", "stopped"))
	_, err := s.Tokens(t.Context())
	expectUnavailable(t, err)
	server.Start(t)
	testenv.Eventually(t, "a change", func() bool { return set(t, s, "a", "started") == nil })
	expectValue(t, s, "a", "started")

	resume, read := server.Pause(t), make(chan error)
	go func() {
		_, err := s.Tokens(t.Context())
		read <- err
	}()
	expectUnavailable(t, set(t, s, "a", "paused"))
	expectUnavailable(t, <-read)
	resume()
	testenv.Eventually(t, "a change", func() bool { return set(t, s, "b", "resumed") == nil })
	expectValue(t, s, "a", "started")
}
