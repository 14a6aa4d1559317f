package store_test

import (
	"database/sql"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/store"
	"github.com/weft/weft/server/internal/store/storetest"
)

var (
	exampleGroups = map[string][]string{"BATCH": {"h1_00", "h2_00"}, "EMPTY": {}, `'; DROP TABLE tokens; --ü`: {`"$1"`}}
	exampleTokens = []store.Token{
		{Name: "billing", Scopes: []string{"call", "register:a'b"}, Created: time.UnixMilli(1_800_000_000_000), Keys: []store.Key{
			{Material: "new", Created: time.UnixMilli(1_800_000_001_000)},
			{Material: "old", Created: time.UnixMilli(1_800_000_000_000), Retires: time.UnixMilli(1_800_000_002_000)},
		}},
		{Name: "watch", Scopes: []string{"read"}, Created: time.UnixMilli(5), Keys: []store.Key{{Material: "only", Created: time.UnixMilli(5)}}},
	}
)

var (
	check = testenv.Check
	open  = storetest.Open
)

func putExamples(t *testing.T, s *store.Store) {
	t.Helper()
	ctx := t.Context()
	check(t, s.PutGroup(ctx, "BATCH", []string{"replaced"}))
	check(t, s.PutGroup(ctx, "deleted", []string{"h1_00"}))
	check(t, s.DeleteGroup(ctx, "deleted"))
	for name, instances := range exampleGroups {
		check(t, s.PutGroup(ctx, name, slices.Concat(instances, instances)))
	}
	for _, name := range []string{"watch", "deleted"} {
		check(t, s.PutToken(ctx, store.Token{Name: name, Keys: []store.Key{{Material: strings.Repeat("erased", 2000)}, {Material: "erased"}}}))
	}
	check(t, s.DeleteToken(ctx, "deleted"))
	for _, token := range exampleTokens {
		check(t, s.PutToken(ctx, token))
	}
	check(t, set(t, s, "seed", "first"))
}

func expectExamples(t *testing.T, s *store.Store) {
	t.Helper()
	if groups, err := s.Groups(t.Context()); err != nil || !reflect.DeepEqual(groups, exampleGroups) {
		t.Errorf("groups: %q, %v", groups, err)
	}
	if tokens, err := s.Tokens(t.Context()); err != nil || !reflect.DeepEqual(tokens, exampleTokens) {
		t.Errorf("tokens: %v, %v", tokens, err)
	}
	expectValue(t, s, "seed", "first")
}

func set(t *testing.T, s *store.Store, name, value string) error {
	return s.Change(t.Context(), func(tx *store.Tx) error { return tx.SetConstant(name, value) })
}

func expectValue(t *testing.T, s *store.Store, name, want string) {
	t.Helper()
	if value, err := s.Constant(t.Context(), name); err != nil || value != want {
		t.Errorf("%s is %q, want %q: %v", name, value, want, err)
	}
}

func exec(t *testing.T, s *store.Store, statement string, args ...any) error {
	return s.Change(t.Context(), func(tx *store.Tx) error {
		_, err := tx.Exec(statement, args...)
		return err
	})
}

func column(t *testing.T, s *store.Store, query string) (values []string) {
	t.Helper()
	check(t, s.Each(t.Context(), func(rows *sql.Rows) error {
		values = append(values, "")
		return rows.Scan(&values[len(values)-1])
	}, query))
	return values
}

func expectError(t *testing.T, err error, reason string) {
	t.Helper()
	if text := fmt.Sprint(err); !strings.Contains(text, reason) || strings.Contains(text, pgtest.Password) {
		t.Errorf("got %v, want %q and no password", err, reason)
	}
}

func expectRefused(t *testing.T, at store.Location, reason string) {
	t.Helper()
	s, err := store.Open(t.Context(), at)
	if expectError(t, err, reason); err == nil {
		s.Close()
	}
}

func TestChangesLast(t *testing.T) {
	storetest.Each(t, func(t *testing.T, at store.Location) {
		first := open(t, at)
		putExamples(t, first)
		check(t, first.ChangeMembers(t.Context(), map[string][]byte{"a": {0, 255}, "b": {1}}))
		check(t, first.ChangeMembers(t.Context(), map[string][]byte{"b": nil}))
		check(t, first.Close())
		second := open(t, at)
		expectExamples(t, second)
		if members := testenv.Must(second.Members(t.Context())); !reflect.DeepEqual(members, map[string][]byte{"a": {0, 255}}) {
			t.Error(members)
		}
		if !first.IsNew() || second.IsNew() {
			t.Error("only the first Open makes the schema")
		}
		expectError(t, set(t, first, "a", "b"), "closed")
	})
}

func TestABackupKnowsEveryTable(t *testing.T) {
	storetest.Each(t, func(t *testing.T, at store.Location) {
		query := `SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY 1`
		if at.URL != "" {
			query = `SELECT tablename FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1`
		}
		if got, want := slices.Sorted(slices.Values(store.Tables)), column(t, open(t, at), query); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestAFailedMigrationLeavesNothingAndANewerSchemaIsRefused(t *testing.T) {
	storetest.Each(t, func(t *testing.T, at store.Location) {
		s := open(t, at)
		putExamples(t, s)
		s.Close()
		const next = `CREATE TABLE later (n BIGINT); DELETE FROM logon_groups`
		_, err := store.OpenLater(t.Context(), at, next+`; nonsense`)
		expectError(t, err, fmt.Sprint("stays at version ", store.Version))
		s = open(t, at)
		expectExamples(t, s)
		s.Close()
		check(t, testenv.Must(store.OpenLater(t.Context(), at, next)).Close())
		expectRefusedUntouched(t, at, fmt.Sprint("has schema version ", store.Version+1))
	})
}

func TestTextAndBytesBehaveAlike(t *testing.T) {
	storetest.Each(t, func(t *testing.T, at store.Location) {
		s := testenv.Must(store.OpenLater(t.Context(), at, `CREATE TABLE later (name TEXT PRIMARY KEY, content BYTEA NOT NULL)`))
		defer s.Close()
		const insert = `INSERT INTO later (name, content) VALUES ($1, $2)`
		for name, content := range map[string][]byte{"b": nil, "Z": []byte("012"), "_": {0, 255}, "ä": []byte("1.0")} {
			check(t, exec(t, s, insert, name, content))
		}
		if got := column(t, s, `SELECT content FROM later ORDER BY name`); !slices.Equal(got, []string{"012", "\x00\xff", "", "1.0"}) {
			t.Errorf("%q", got)
		}
		for _, name := range []string{"a\x00", "\xff"} {
			expectError(t, exec(t, s, insert, name, []byte{1}), "not UTF-8 or has a zero byte")
		}
	})
}
