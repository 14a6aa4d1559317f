package store

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
)

var newGolden = flag.String("new-golden", "", "write a database of the present version to this `file`")

var (
	exampleGroups = map[string][]string{"BATCH": {"h1_00", "h2_00"}, "EMPTY": {}, `'; DROP TABLE tokens; --ü`: {`"$1"`}}
	exampleTokens = []Token{
		{"billing", []string{"call", "register:a'b"}, time.UnixMilli(1_800_000_000_000), []Key{
			{"new", time.UnixMilli(1_800_000_001_000), time.Time{}},
			{"old", time.UnixMilli(1_800_000_000_000), time.UnixMilli(1_800_000_002_000)},
		}},
		{"watch", []string{"read"}, time.UnixMilli(5), []Key{{"only", time.UnixMilli(5), time.Time{}}}},
	}
)

var check = testenv.Check

func opened(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(t.Context(), Location{Dir: dir})
	check(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

// example returns a directory whose database holds the examples, and that file.
func example(t *testing.T) (dir string, content []byte) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "a ?#%41 b")
	check(t, os.Mkdir(dir, 0o700))
	s, ctx := opened(t, dir), t.Context()
	check(t, s.PutGroup(ctx, "BATCH", []string{"replaced"}))
	check(t, s.PutGroup(ctx, "deleted", []string{"h1_00"}))
	check(t, s.DeleteGroup(ctx, "deleted"))
	for name, instances := range exampleGroups {
		check(t, s.PutGroup(ctx, name, slices.Concat(instances, instances)))
	}
	for _, name := range []string{"watch", "deleted"} {
		check(t, s.PutToken(ctx, Token{Name: name, Keys: []Key{{Material: "erased"}, {Material: "erased"}}}))
	}
	check(t, s.DeleteToken(ctx, "deleted"))
	for _, token := range exampleTokens {
		check(t, s.PutToken(ctx, token))
	}
	_, err := s.Constant(ctx, "seed", "first")
	check(t, err)
	check(t, s.Close())
	content, err = os.ReadFile(filepath.Join(dir, FileName))
	check(t, err)
	return dir, content
}

func expectExamples(t *testing.T, s *Store) {
	t.Helper()
	if groups, err := s.Groups(t.Context()); err != nil || !reflect.DeepEqual(groups, exampleGroups) {
		t.Errorf("groups: %q, %v", groups, err)
	}
	if tokens, err := s.Tokens(t.Context()); err != nil || !reflect.DeepEqual(tokens, exampleTokens) {
		t.Errorf("tokens: %v, %v", tokens, err)
	}
	if value, err := s.Constant(t.Context(), "seed", "second"); err != nil || value != "first" {
		t.Errorf("constant: %q, %v", value, err)
	}
}

func holding(t *testing.T, content []byte) (dir string) {
	t.Helper()
	dir = t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, FileName), content, 0o600))
	return dir
}

func TestChangesLastInOnePrivateFile(t *testing.T) {
	dir, content := example(t)
	s := opened(t, dir)
	expectExamples(t, s)
	files, _ := os.ReadDir(dir)
	if info, _ := files[0].Info(); len(files) != 1 || info.Mode() != 0o600 {
		t.Errorf("%v, with mode %v", files, info.Mode())
	}
	if bytes.Contains(content, []byte("erased")) {
		t.Error("a deleted key is still in the file")
	}
	const extra = 3
	var synchronous int
	if err := s.readers.QueryRow(`PRAGMA synchronous`).Scan(&synchronous); err != nil || synchronous != extra {
		t.Errorf("commits sync at level %d, %v", synchronous, err)
	}
}

// Never change a database in testdata: an upgrade must open that of every release.
func TestDatabasesOfEarlierReleasesOpen(t *testing.T) {
	if *newGolden != "" {
		_, content := example(t)
		check(t, os.WriteFile(*newGolden, content, 0o644))
	}
	const schema = `SELECT group_concat(sql, ';') FROM (SELECT sql FROM sqlite_schema ORDER BY name)`
	var got, want string
	check(t, opened(t, t.TempDir()).readers.QueryRow(schema).Scan(&want))
	for version := 1; version <= len(migrations); version++ {
		content, err := os.ReadFile(fmt.Sprintf("testdata/v%d.db", version))
		check(t, err)
		s := opened(t, holding(t, content))
		expectExamples(t, s)
		if check(t, s.readers.QueryRow(schema).Scan(&got)); got != want {
			t.Errorf("version %d ends with another schema than a new database; add a migration rather than edit one:\n%s", version, got)
		}
	}
}

func expectRefusedUntouched(t *testing.T, dir, reason string) {
	t.Helper()
	path := filepath.Join(dir, FileName)
	before, _ := os.ReadFile(path)
	_, err := Open(t.Context(), Location{Dir: dir})
	if !strings.Contains(fmt.Sprint(err), reason) || !strings.Contains(fmt.Sprint(err), path) {
		t.Errorf("got %v, want %q", err, reason)
	}
	after, _ := os.ReadFile(path)
	if files, _ := os.ReadDir(dir); len(files) != 1 || !bytes.Equal(before, after) {
		t.Errorf("the directory has changed: %v", files)
	}
}

func TestAFailedMigrationLeavesNothingAndANewerSchemaIsRefused(t *testing.T) {
	dir, _ := example(t)
	const next = `CREATE TABLE later (n BIGINT); DELETE FROM logon_groups`
	_, err := open(t.Context(), Location{Dir: dir}, append(slices.Clip(migrations), next+`; nonsense`))
	if !strings.Contains(fmt.Sprint(err), fmt.Sprint("stays at version ", len(migrations))) {
		t.Fatal(err)
	}
	expectExamples(t, opened(t, dir))
	newer, err := open(t.Context(), Location{Dir: dir}, append(slices.Clip(migrations), next))
	check(t, err)
	check(t, newer.Close())
	expectRefusedUntouched(t, dir, fmt.Sprint("has schema version ", len(migrations)+1))
}

func TestADamagedOrForeignFileIsReportedAndKept(t *testing.T) {
	_, content := example(t)
	overwritten := bytes.Clone(content)
	copy(overwritten[len(content)-4096:], strings.Repeat("\xff", 64))
	for _, damaged := range [][]byte{[]byte(strings.Repeat("not a database", 100)), content[:len(content)/2], overwritten} {
		expectRefusedUntouched(t, holding(t, damaged), "damaged")
	}
	dir := holding(t, content)
	_, err := opened(t, dir).readers.Exec(`DROP TABLE schema_version`)
	check(t, err)
	expectRefusedUntouched(t, dir, "not a Weft system database")
}
