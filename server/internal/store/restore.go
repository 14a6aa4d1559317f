package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/weft/weft/server/internal/statedir"
)

const (
	// ReplacedSuffix is added to the name of a file that a restore sets aside.
	ReplacedSuffix = ".replaced"

	// Rows are inserted this many at a time, or fewer if they are large.
	batchRows  = 32
	batchBytes = 1 << 20
)

// Restoration is what Restore puts into a database.
type Restoration struct {
	Origin
	Replace bool              // whatever the target holds may go
	Files   map[string][]byte // for the state directory, where it has none of this system
	Load    func(Sink) error  // passes on what Dump gave
	Finish  func(*Tx) error   // runs last, on the present schema
}

// Restore fills a database, and returns its name. If it fails before Finish has
// succeeded, the database is as it was. The caller has claimed the directory.
func Restore(ctx context.Context, at Location, r Restoration) (name string, err error) {
	if r.Schema < 1 || r.Schema > len(migrations) {
		return "", fmt.Errorf("the backup has schema version %d, and this release knows versions 1 to %d; restore it with the release that made it", r.Schema, len(migrations))
	}
	before, err := at.binding()
	if err != nil {
		return "", err
	}
	isForeign := before.System != "" && before.System != r.System
	// Schema 1 had no binding. Without a database, any files are those of a start that failed.
	isOwn := before.System == r.System || before.System == "" && at.hasFile()
	switch {
	case r.Replace:
	case at.URL == "" && at.hasFile():
		return "", errNotEmpty(at.file())
	case at.URL == "" && before.PostgreSQL:
		return "", errors.New("this system keeps its database in PostgreSQL, but has no URL; set WEFT_DATABASE, or give --replace to move it to SQLite")
	case isForeign:
		return "", fmt.Errorf("%s belongs to another system than the backup; choose another --dir, or give --replace", at.Dir)
	}
	restore := restorePostgres
	if at.URL == "" {
		restore = restoreSQLite
	}
	name, after, err := restore(ctx, at, before, r)
	if err != nil {
		return "", err
	}
	// The binding comes last, so that a restore that was cut short here can be repeated.
	if err = at.restoreFiles(r.Files, isOwn); err == nil {
		err = at.bind(after)
	}
	if err != nil {
		return "", fmt.Errorf("the database is restored, but not the state directory; run weft restore --replace again: %w", err)
	}
	return name, nil
}

func errNotEmpty(name string) error {
	return fmt.Errorf("the system database %s is not empty; give --replace to replace all that it holds", name)
}

// restoreFiles keeps the system's own files, which are at least as new as the backup's.
func (l Location) restoreFiles(files map[string][]byte, isOwn bool) error {
	for name, content := range files {
		path := filepath.Join(l.Dir, name)
		present, err := os.ReadFile(path)
		if err == nil && (isOwn || bytes.Equal(present, content)) {
			continue
		}
		if err := setAside(path, ""); err != nil {
			return err
		}
		if err := statedir.WriteFile(path, content); err != nil {
			return err
		}
	}
	return nil
}

func setAside(path, suffix string) error {
	if err := os.Rename(path+suffix, path+ReplacedSuffix+suffix); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// sqliteSuffixes lead from the name of a database to all its files.
var sqliteSuffixes = []string{"", logSuffix, "-shm", "-journal"}

func removeSQLite(path string) {
	for _, suffix := range sqliteSuffixes {
		os.Remove(path + suffix)
	}
}

func setSQLiteAside(path string) error {
	if _, err := os.Stat(path); err == nil {
		removeSQLite(path + ReplacedSuffix)
	}
	for _, suffix := range sqliteSuffixes {
		if err := setAside(path, suffix); err != nil {
			return err
		}
	}
	return nil
}

// restoreSQLite builds a new file, so the old one may be in any state.
func restoreSQLite(ctx context.Context, at Location, before binding, r Restoration) (name string, after binding, err error) {
	if name, err = filepath.Abs(at.file()); err != nil {
		return "", after, err
	}
	draft := name + ".restoring"
	removeSQLite(draft)
	defer removeSQLite(draft)
	if err := os.WriteFile(draft, nil, 0o600); err != nil {
		return "", after, err
	}
	s := newStore(sqliteEngine{sqliteHandle(draft, sqliteBuilder)}, sqliteHandle(draft, sqliteReader), name)
	after, err = s.takeOver(ctx, at, before, r.fill)
	if err := cmp.Or(err, s.Close()); err != nil {
		return "", after, err
	}
	if err := setSQLiteAside(name); err != nil {
		return "", after, err
	}
	return name, after, os.Rename(draft, name)
}

func restorePostgres(ctx context.Context, at Location, before binding, r Restoration) (name string, after binding, err error) {
	s, version, err := openPostgres(ctx, at, before, migrations)
	if err != nil {
		return "", after, err
	}
	defer s.Close()
	if version > 0 && !r.Replace {
		return "", after, errNotEmpty(s.name)
	}
	if before, err = s.disinherit(ctx, version, before); err != nil {
		return "", after, err
	}
	after, err = s.takeOver(ctx, at, before, func(tx *Tx) error {
		if version > 0 {
			if err := tx.script(`DROP TABLE ` + strings.Join(tablesOf(migrations[:version]), ", ")); err != nil {
				return err
			}
		}
		return r.fill(tx)
	})
	if err != nil {
		return "", after, err
	}
	return s.name, after, setSQLiteAside(at.file())
}

func (r Restoration) fill(tx *Tx) error {
	tx.unhurried = true
	if err := tx.migrate(0, migrations[:r.Schema]); err != nil {
		return err
	}
	rows := &loader{tx: tx, known: tablesOf(migrations[:r.Schema])}
	if err := r.Load(rows); err != nil {
		return err
	}
	if err := rows.flush(); err != nil {
		return err
	}
	if err := tx.migrate(r.Schema, migrations); err != nil {
		return err
	}
	return r.Finish(tx)
}

// Adopt makes a database in PostgreSQL that of a state directory, in one transaction with finish, and returns its name.
func Adopt(ctx context.Context, at Location, finish func(*Tx) error) (name string, err error) {
	before, err := at.binding()
	switch {
	case err != nil:
		return "", err
	case at.URL == "":
		return "", errors.New("only a database in PostgreSQL can be adopted; set WEFT_DATABASE or central.database")
	case at.hasFile():
		return "", fmt.Errorf("%s has a database of its own, %s; choose another --dir", at.Dir, FileName)
	}
	s, version, err := openPostgres(ctx, at, before, migrations)
	if err != nil {
		return "", err
	}
	defer s.Close()
	if version == 0 {
		return "", fmt.Errorf("the system database %s is empty, so there is nothing to adopt; check the URL", s.name)
	}
	if before, err = s.disinherit(ctx, version, before); err != nil {
		return "", err
	}
	after, err := s.takeOver(ctx, at, before, func(tx *Tx) error {
		if err := tx.migrate(version, migrations); err != nil {
			return err
		}
		return finish(tx)
	})
	if err != nil {
		return "", err
	}
	return s.name, at.bind(after)
}

var columnName = regexp.MustCompile(`^\w+$`)
