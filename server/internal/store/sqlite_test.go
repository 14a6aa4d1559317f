package store_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/store"
)

var newGolden = flag.String("new-golden", "", "write a database of the present version to this `file`")

const logName = store.FileName + "-wal"

func read(at store.Location, name string) []byte {
	content, _ := os.ReadFile(filepath.Join(at.Dir, name)) // nothing stands for no file
	return content
}

// example returns a closed database that holds the examples and some mebibytes more.
func example(t *testing.T, mebibytes int) []byte {
	t.Helper()
	at := holding(t, nil)
	s := open(t, at)
	putExamples(t, s)
	for range mebibytes {
		check(t, addMebibyte(t, s))
	}
	check(t, s.Close())
	return read(at, store.FileName)
}

func addMebibyte(t *testing.T, s *store.Store) error {
	return exec(t, s, `INSERT INTO audit VALUES ((SELECT count(*) FROM audit), 0, '', '', '', $1, '')`, make([]byte, 1<<20))
}

func holding(t *testing.T, content []byte) store.Location {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "a ?#%41 b")
	check(t, os.Mkdir(dir, 0o700))
	if content != nil {
		check(t, os.WriteFile(filepath.Join(dir, store.FileName), content, 0o600))
	}
	return store.Location{Dir: dir}
}

func TestFilesArePrivateAndKeepNoDeletedKey(t *testing.T) {
	at := holding(t, nil)
	s := open(t, at)
	putExamples(t, s)
	for _, file := range testenv.Must(os.ReadDir(at.Dir)) {
		if mode := testenv.Must(file.Info()).Mode(); mode != 0o600 {
			t.Errorf("%s has mode %v", file.Name(), mode)
		}
	}
	check(t, s.Change(t.Context(), func(tx *store.Tx) error {
		const full = 2
		var synchronous int
		if err := tx.Row(`PRAGMA synchronous`).Scan(&synchronous); err != nil || synchronous != full {
			t.Errorf("commits sync at level %d, %v", synchronous, err)
		}
		return nil
	}))
	if bytes.Contains(slices.Concat(read(at, store.FileName), read(at, logName)), []byte("erased")) {
		t.Error("a deleted key is still on the disk")
	}
	check(t, s.Close())
	if files := testenv.Must(os.ReadDir(at.Dir)); len(files) != 2 {
		t.Errorf("a clean stop leaves the database and its binding, not %v", files)
	}
}

// Never change a database in testdata: an upgrade must open that of every release.
func TestDatabasesOfEarlierReleasesOpen(t *testing.T) {
	if *newGolden != "" {
		check(t, os.WriteFile(*newGolden, example(t, 0), 0o644))
	}
	const schema = `SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY name`
	want := column(t, open(t, holding(t, nil)), schema)
	for version := 1; version <= store.Version; version++ {
		content, err := os.ReadFile(fmt.Sprintf("testdata/v%d.db", version))
		if version == store.Version && errors.Is(err, os.ErrNotExist) {
			break // it is made when the version is released
		}
		check(t, err)
		s := open(t, holding(t, content))
		expectExamples(t, s)
		audit(t, s, store.AuditEntry{})
		if got := column(t, s, schema); !slices.Equal(got, want) {
			t.Errorf("version %d ends with another schema than a new database; add a migration rather than edit one:\n%s", version, got)
		}
	}
}

func expectRefusedUntouched(t *testing.T, at store.Location, reason string) {
	t.Helper()
	state := func() []byte {
		files := fmt.Sprint(testenv.Must(os.ReadDir(at.Dir)))
		return slices.Concat(read(at, store.FileName), read(at, logName), []byte(strings.Replace(files, " - system.db-shm", "", 1)))
	}
	before := state()
	if expectRefused(t, at, reason); !bytes.Equal(before, state()) {
		t.Errorf("the directory has changed: %v", testenv.Must(os.ReadDir(at.Dir)))
	}
}

func TestADamagedOrForeignFileIsReportedAndKept(t *testing.T) {
	t.Parallel()
	for _, mebibytes := range []int{0, 5} { // a large file is checked in part
		content := example(t, mebibytes)
		overwritten := bytes.Clone(content)
		page := bytes.Index(content, []byte("register:a'b")) &^ 4095
		copy(overwritten[page:], strings.Repeat("\xff", 64))
		for _, damaged := range [][]byte{[]byte(strings.Repeat("not a database", 100)), content[:len(content)/2], overwritten} {
			at := holding(t, damaged)
			expectRefusedUntouched(t, at, filepath.Join(at.Dir, store.FileName)+" is damaged")
		}
	}
	at := holding(t, nil)
	s := open(t, at)
	check(t, exec(t, s, `DROP TABLE schema_version`))
	s.Close()
	expectRefusedUntouched(t, at, "not a Weft system database")
}

// crashed returns a copy of the files of an open database, as kill -9 would leave them.
func crashed(t *testing.T, at store.Location) store.Location {
	t.Helper()
	copied := holding(t, read(at, store.FileName))
	check(t, os.WriteFile(filepath.Join(copied.Dir, logName), read(at, logName), 0o600))
	return copied
}

func TestTheLogOfACrashIsUsedOrKept(t *testing.T) {
	at := holding(t, nil)
	s := open(t, at)
	putExamples(t, s)
	expectExamples(t, open(t, crashed(t, at)))
	check(t, exec(t, s, `UPDATE schema_version SET version = 99`))
	expectRefusedUntouched(t, crashed(t, at), "schema version 99")
}

func TestAFullDatabaseSaysSoAndReusesFreedSpace(t *testing.T) {
	t.Parallel()
	s := open(t, holding(t, example(t, 2)))
	check(t, exec(t, s, `PRAGMA max_page_count = 1`)) // SQLite takes the present size for it
	if err := addMebibyte(t, s); !errors.Is(err, store.ErrFull) {
		t.Fatal(err)
	}
	expectExamples(t, s)
	for range 3 {
		check(t, exec(t, s, `DELETE FROM audit`))
		check(t, addMebibyte(t, s))
	}
}

func TestALogThatGrewUnderAReadIsReturned(t *testing.T) {
	t.Parallel()
	at := holding(t, nil)
	s := open(t, at)
	size := func() int64 { return testenv.Must(os.Stat(filepath.Join(at.Dir, logName))).Size() }
	check(t, s.Read(t.Context(), func(tx *store.Tx) error {
		for testenv.Must(tx.Constant("a")); size() <= 64<<20; {
			check(t, addMebibyte(t, s))
		}
		return nil
	}))
	testenv.Eventually(t, "the log to be emptied", func() bool { return size() == 0 })
}
