package backup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/pgtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/store"
	"github.com/weft/weft/server/internal/store/storetest"
)

func save(t *testing.T, at store.Location) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "backup")
	testenv.Must(Save(t.Context(), path, Stopped(at)))
	return path
}

func restore(t *testing.T, path string, at store.Location, consent Consent) error {
	file, err := Open(path)
	if err == nil {
		defer file.Close()
		_, err = file.Restore(t.Context(), at, consent)
	}
	return err
}

func file(t *testing.T, content []byte) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "backup")
	check(t, os.WriteFile(path, content, 0o600))
	return path
}

// system returns a stopped system with a mark in its database and in its client.token.
func system(t *testing.T, at store.Location, mark string) store.Location {
	t.Helper()
	db := storetest.Open(t, at)
	check(t, db.Change(t.Context(), func(tx *store.Tx) error { return tx.SetConstant("mark", mark) }))
	check(t, errors.Join(db.Close(), os.WriteFile(filepath.Join(at.Dir, "client.token"), []byte(mark), 0o600)))
	return at
}

func expectMarks(t *testing.T, at store.Location, inDatabase, inFile string) {
	t.Helper()
	db := storetest.Open(t, at)
	defer db.Close()
	token, _ := os.ReadFile(filepath.Join(at.Dir, "client.token"))
	if mark := testenv.Must(db.Constant(t.Context(), "mark")); mark != inDatabase || string(token) != inFile {
		t.Errorf("the database is %q and the token %q; want %q and %q", mark, token, inDatabase, inFile)
	}
}

// fillEveryTable adds rows by the types of the columns. Those of one number agree, so they refer to each other.
func fillEveryTable(t *testing.T, db *store.Store) {
	t.Helper()
	const query = `SELECT m.name, group_concat(c.type) FROM sqlite_schema m, pragma_table_info(m.name) c
		WHERE m.type = 'table' AND m.name NOT IN ('schema_version', 'fences', 'sign_ins') GROUP BY m.name ORDER BY min(m.rowid)`
	var tables [][2]string
	check(t, db.Each(t.Context(), func(rows *sql.Rows) error {
		tables = append(tables, [2]string{})
		return rows.Scan(&tables[len(tables)-1][0], &tables[len(tables)-1][1])
	}, query))
	check(t, db.Change(t.Context(), func(tx *store.Tx) error {
		for _, table := range tables {
			for n := range 70 {
				values := map[string]any{"TEXT": fmt.Sprint(n), "BIGINT": -n - 1, "BYTEA": []byte(strings.Repeat("\x00\xff", n*n*n/4))}
				var args []any
				for kind := range strings.SplitSeq(table[1], ",") {
					args = append(args, values[kind])
				}
				testenv.Must(tx.Exec(`INSERT INTO `+table[0]+` VALUES (?`+strings.Repeat(", ?", len(args)-1)+`)`, args...))
			}
		}
		return nil
	}))
}

// rowsOf leaves out what backups and restores themselves add.
func rowsOf(t *testing.T, path string) []string {
	t.Helper()
	f := testenv.Must(Open(path))
	defer f.Close()
	var rows transcript
	testenv.Must(f.decode(&rows))
	slices.Sort(rows.lines)
	return slices.DeleteFunc(rows.lines, func(line string) bool {
		return slices.ContainsFunc([]string{`"uid `, `{"owner"`, `{"writer"`, `{"token floor"`}, func(own string) bool { return strings.Contains(line, own) })
	})
}

func TestARestoreEndsTheConsolesSignIns(t *testing.T) {
	t.Parallel()
	from, to := store.Location{Dir: t.TempDir()}, store.Location{Dir: t.TempDir()}
	db := storetest.Open(t, from)
	check(t, errors.Join(db.ChangeSignIns(t.Context(), nil, store.SignIn{Digest: "of a link that is used after the backup"}), db.Close()))
	check(t, restore(t, save(t, from), to, Consent{}))
	if left := testenv.Must(storetest.Open(t, to).SignIns(t.Context())); len(left) > 0 {
		t.Errorf("%v is back", left)
	}
}

func TestEveryTableGoesFromSQLiteToPostgreSQLAndBack(t *testing.T) {
	t.Parallel()
	at := store.Location{Dir: t.TempDir()}
	db := storetest.Open(t, at)
	fillEveryTable(t, db)
	db.Close()
	path := save(t, at)
	want := rowsOf(t, path)
	if len(want) < 7*70 {
		t.Fatal(len(want))
	}
	for _, url := range []string{pgtest.URL(t), ""} {
		at := store.Location{Dir: t.TempDir(), URL: url}
		check(t, restore(t, path, at, Consent{}))
		storetest.Open(t, at).Close()
		if path = save(t, at); !slices.Equal(rowsOf(t, path), want) {
			t.Fatalf("the rows differ in %+v", at)
		}
	}
}

func TestABackupOfAnEarlierSchemaIsMigrated(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, at store.Location) {
		check(t, restore(t, "testdata/v1.backup", at, Consent{}))
		expectMarks(t, at, "", "example\n")
		db := storetest.Open(t, at)
		if tokens := testenv.Must(db.Tokens(t.Context())); len(tokens) != 1 || !tokens[0].Keys[0].Retires.IsZero() {
			t.Error(tokens)
		}
		if log := testenv.Must(db.AuditLog(t.Context(), store.AuditFilter{})); len(log) != 1 || log[0].Action != "restore" {
			t.Error(log)
		}
		if floor := testenv.Must(Floor(t.Context(), db, time.Now())); floor <= exampleHeader.Token {
			t.Error(floor)
		}
		if _, err := os.Stat(filepath.Join(at.Dir, "../outside")); err == nil {
			t.Error("a backup chose the name of a file")
		}
	})
}

func TestADatabaseOfTheLastReleaseIsSavedAsItIs(t *testing.T) {
	t.Parallel()
	at := store.Location{Dir: t.TempDir()}
	check(t, os.WriteFile(filepath.Join(at.Dir, store.FileName), testenv.Must(os.ReadFile("../store/testdata/v1.db")), 0o600))
	at.URL = pgtest.URL(t)
	f := testenv.Must(Open(save(t, at)))
	defer f.Close()
	testenv.Must(f.Restore(t.Context(), at, Consent{}))
	if groups := testenv.Must(storetest.Open(t, at).Groups(t.Context())); f.Schema != 1 || len(groups["BATCH"]) != 2 {
		t.Error(f.Schema, groups)
	}
	testenv.Must(os.Stat(filepath.Join(at.Dir, store.FileName+store.ReplacedSuffix)))
}

func TestARefusedRestoreChangesNothing(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, at store.Location) {
		good := testenv.Must(os.ReadFile(save(t, system(t, at, "old"))))
		system(t, at, "new")
		future, newer := exampleHeader, exampleHeader
		future.Created, newer.Schema = time.Now().Add(time.Hour), 99
		withTable := func(name string, columns ...string) []byte {
			var content strings.Builder
			e := testenv.Must(newEncoder(&content, exampleHeader))
			check(t, errors.Join(e.Table(store.Table{Name: name, Columns: columns}), e.Row([]any{"a"}), e.end()))
			return []byte(content.String())
		}
		expectError(t, restore(t, file(t, good), at, Consent{}), "not empty; give --replace")
		for _, refused := range []struct {
			reason  string
			content []byte
		}{
			{"truncated", good[:len(good)-1]},
			{"checksum", []byte(strings.Replace(string(good), "\x03old", "\x03odd", 1))},
			{"--ignore-clock", encodeExample(t, future)},
			{"schema version 99", encodeExample(t, newer)},
			{"does not fit", withTable("orders", "id")},
			{"does not fit", withTable("tokens", `name") --`)},
			{"cannot write", withTable("tokens", "name")},
		} {
			expectError(t, restore(t, file(t, refused.content), at, Consent{Replace: true}), refused.reason)
			expectMarks(t, at, "new", "new")
		}
		expectError(t, restore(t, at.Dir, at, Consent{}), "not a regular file")
		check(t, restore(t, file(t, encodeExample(t, future)), at, Consent{Replace: true, IgnoreClock: true}))
	})
}

func TestOnlyTheSystemsOwnCredentialsAreKept(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, at store.Location) {
		path := save(t, system(t, at, "old"))
		check(t, restore(t, path, system(t, at, "rotated"), Consent{Replace: true}))
		expectMarks(t, at, "old", "rotated")

		other := system(t, store.Location{Dir: t.TempDir()}, "other")
		other.URL = pgtest.URL(t)
		expectError(t, restore(t, path, other, Consent{}), "another system")
		check(t, restore(t, path, other, Consent{Replace: true}))
		expectMarks(t, other, "old", "old")
		expectError(t, restore(t, path, store.Location{Dir: other.Dir}, Consent{}), "has no URL")

		failedStart := store.Location{Dir: t.TempDir()}
		check(t, os.WriteFile(filepath.Join(failedStart.Dir, "client.token"), []byte("random"), 0o600))
		check(t, restore(t, path, failedStart, Consent{}))
		expectMarks(t, failedStart, "old", "old")
	})
}

func TestARestoreReplacesADamagedFileAndFencesEarlierHolders(t *testing.T) {
	t.Parallel()
	at := store.Location{Dir: t.TempDir()}
	write := func(token uint64) error {
		db := storetest.Open(t, at)
		defer db.Close()
		return db.Fenced(t.Context(), store.Fence{Name: "a", Token: token}, func(*store.Tx) error { return nil })
	}
	check(t, write(5))
	path := save(t, at)
	check(t, os.WriteFile(filepath.Join(at.Dir, store.FileName), []byte("damaged"), 0o600))
	check(t, restore(t, path, at, Consent{Replace: true}))
	if err := write(6); !errors.Is(err, store.ErrFenced) {
		t.Error(err)
	}
	db := storetest.Open(t, at)
	floor := testenv.Must(Floor(t.Context(), db, time.Now()))
	db.Close()
	check(t, write(floor+1))
}

func TestAFailedBackupLeavesTheEarlierOne(t *testing.T) {
	t.Parallel()
	good := testenv.Must(os.ReadFile(goldenPath))
	path := file(t, good)
	sending := func(content []byte, err error) Source {
		return func(_ context.Context, to io.Writer) error {
			_, failed := to.Write(content)
			return errors.Join(failed, err)
		}
	}
	for reason, source := range map[string]Source{
		"the cause":  sending(good[:50], errors.New("the cause")),
		"truncated":  sending(good[:50], nil),
		"not a Weft": sending(make([]byte, 1<<20), nil),
	} {
		_, err := Save(t.Context(), path, source)
		expectError(t, err, reason)
		if files := testenv.Must(os.ReadDir(filepath.Dir(path))); len(files) != 1 || !slices.Equal(testenv.Must(os.ReadFile(path)), good) {
			t.Error(files)
		}
	}
	testenv.Must(Save(t.Context(), path, sending(good, nil)))
	_, err := Save(t.Context(), file(t, []byte("somebody's notes")), sending(good, nil))
	expectError(t, err, "is not a backup file")
	_, err = Save(t.Context(), filepath.Join(t.TempDir(), "none", "backup"), sending(good, nil))
	expectError(t, err, "none/backup: no such file")
}
