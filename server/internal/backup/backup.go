package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/statedir"
	"github.com/weft/weft/server/internal/store"
)

// credentialFiles go with the database: every token pins the certificate, and clients have copies of client.token.
var credentialFiles = []string{credentials.AdminFile, credentials.ClientFile, credentials.CertificateFile}

// Write writes a backup of a database and its state directory. token is the latest fencing token.
func Write(ctx context.Context, to io.Writer, db *store.Store, dir string, token uint64) error {
	header := Header{Created: time.Now().UTC(), Token: token, Files: map[string][]byte{}}
	for _, name := range credentialFiles {
		if content, err := os.ReadFile(filepath.Join(dir, name)); err == nil {
			header.Files[name] = content
		} else if !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	var e *encoder
	err := db.Dump(ctx, func(origin store.Origin) (_ store.Sink, err error) {
		header.Origin = origin
		e, err = newEncoder(to, header)
		return e, err
	})
	if err != nil {
		return err
	}
	return e.end()
}

// Source writes a backup.
type Source func(ctx context.Context, to io.Writer) error

// Stopped is the Source for a system that is not running. The caller has claimed its directory.
func Stopped(at store.Location) Source {
	return func(ctx context.Context, to io.Writer) error {
		db, isCurrent, err := store.OpenStopped(ctx, at)
		if err != nil {
			return err
		}
		defer db.Close()
		floor, err := Floor(ctx, db, time.Now())
		if err == nil {
			err = Write(ctx, to, db, at.Dir, floor)
		}
		if err == nil && isCurrent { // a full disk must not cost the backup
			_ = db.Change(ctx, func(tx *store.Tx) error { return tx.Audit(localAction("backup", "while stopped")) })
		}
		return err
	}
}

// localAction is the audit entry for what is done without central services, and so without a token.
func localAction(action, detail string) store.AuditEntry {
	return store.AuditEntry{Who: fmt.Sprintf("uid %d", os.Getuid()), Action: action, Detail: detail}
}

// Copy writes a backup, and checks it on the way as a restore would.
func Copy(ctx context.Context, to io.Writer, from Source) (Summary, error) {
	reader, writer := io.Pipe()
	produced := make(chan error, 1)
	go func() {
		err := from(ctx, io.MultiWriter(to, writer))
		writer.CloseWithError(err)
		produced <- err
	}()
	summary, err := decode(reader, nil)
	if err != nil {
		err = fmt.Errorf("the backup did not arrive intact: %w", err)
	}
	reader.CloseWithError(err)
	return summary, cmp.Or(<-produced, err)
}

// Save is Copy to a file of mode 0600, which appears whole or not at all. It replaces only another backup.
func Save(ctx context.Context, path string, from Source) (summary Summary, err error) {
	if err := checkReplaceable(path); err != nil {
		return summary, err
	}
	err = statedir.PublishWith(path, os.Rename, func(file *os.File) error {
		summary, err = Copy(ctx, file, from)
		return err
	})
	if failed, ok := errors.AsType[*os.PathError](err); ok && filepath.Dir(failed.Path) == filepath.Dir(path) && failed.Path != path {
		err = fmt.Errorf("cannot write %s: %w", path, failed.Err) // the draft's name would only puzzle
	}
	return summary, err
}

func checkReplaceable(path string) error {
	info, err := os.Lstat(path)
	if err != nil || info.Mode().IsRegular() && (info.Size() == 0 || startsAsBackup(path)) {
		return nil // writing says what is wrong with the path
	}
	return fmt.Errorf("%s exists and is not a backup file; choose another name, or - for standard output", path)
}

func startsAsBackup(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len(magic))
	_, err = io.ReadFull(file, start)
	return err == nil && string(start) == magic
}
