package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/weft/weft/server/internal/store"
)

// clockTolerance is how far a clock may be behind the one that stamped a backup.
const clockTolerance = time.Minute

// File is a backup that has been checked.
type File struct {
	Summary
	file *os.File
}

// Open reads a whole backup, and refuses one that is truncated or damaged.
func Open(path string) (_ *File, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file, which a restore needs in order to check it first", path)
	}
	f := new(File)
	if f.file, err = os.Open(path); err != nil {
		return nil, err
	}
	if f.Summary, err = f.decode(nil); err != nil {
		f.Close()
		return nil, fmt.Errorf("cannot restore %s: %w; nothing has changed", path, err)
	}
	return f, nil
}

func (f *File) decode(sink store.Sink) (Summary, error) {
	return decode(io.NewSectionReader(f.file, 0, math.MaxInt64), sink)
}

// Close closes the file.
func (f *File) Close() { f.file.Close() }

// Consent is what the operator allows a restore.
type Consent struct {
	Replace     bool // the target need not be empty
	IgnoreClock bool // the backup may be from the future
}

// Restore puts the backup into a database, and returns its name. The caller has claimed the directory.
func (f *File) Restore(ctx context.Context, at store.Location, consent Consent) (name string, err error) {
	created := f.Created.Format(time.RFC3339)
	if time.Until(f.Created) > clockTolerance && !consent.IgnoreClock {
		return "", fmt.Errorf("the backup was taken at %s, which is later than now, so fencing tokens might not rise; "+
			"set this host's clock, or give --ignore-clock if the other was wrong", created)
	}
	files := map[string][]byte{}
	for _, name := range credentialFiles {
		if content, ok := f.Files[name]; ok {
			files[name] = content
		}
	}
	return store.Restore(ctx, at, store.Restoration{
		Origin: f.Origin, Replace: consent.Replace, Files: files,
		Load: func(sink store.Sink) error {
			again, err := f.decode(sink)
			if err == nil && !again.Created.Equal(f.Created) {
				return errors.New("the backup was overwritten during the restore")
			}
			return err
		},
		Finish: func(tx *store.Tx) error {
			if err := raiseFloor(tx, f.Token, f.Created, time.Now()); err != nil {
				return err
			}
			if err := tx.EndSignIns(); err != nil { // or a link would work twice
				return err
			}
			return tx.Audit(localAction("restore", "the backup of "+created))
		},
	})
}

// Adopt gives a database in PostgreSQL to another state directory, and returns its name. The caller has claimed the directory.
func Adopt(ctx context.Context, at store.Location) (name string, err error) {
	return store.Adopt(ctx, at, func(tx *store.Tx) error {
		now := time.Now()
		if err := raiseFloor(tx, 0, now, now); err != nil {
			return err
		}
		return tx.Audit(localAction("restore", "adopted by a new state directory"))
	})
}
