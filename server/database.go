package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/backup"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/controller"
	"github.com/weft/weft/server/internal/memberlink"
	"github.com/weft/weft/server/internal/statedir"
	"github.com/weft/weft/server/internal/store"
)

type (
	// Database says where a system database is.
	Database = store.Location
	// AuditEntry is a row of "weft audit".
	AuditEntry = store.AuditEntry
	// AuditFilter selects entries of the audit log.
	AuditFilter = store.AuditFilter
	// BackupSource writes a backup.
	BackupSource = backup.Source
	// BackupSummary is what a backup holds.
	BackupSummary = backup.Summary
	// RestoreConsent is what the operator allows a restore.
	RestoreConsent = backup.Consent
)

// AuditLog returns the newest filter.Limit entries that match, or with no limit all, the newest first.
func AuditLog(ctx context.Context, c *client.Client, filter AuditFilter) ([]AuditEntry, error) {
	entries := []AuditEntry{}
	for {
		page, err := client.CallJSON[[]AuditEntry](ctx, c.Central(), central.FunctionAuditLog, filter)
		if entries = append(entries, page...); err != nil || len(page) < store.MaxAuditPage || len(page) == filter.Limit {
			return entries, err
		}
		filter.Before, filter.Limit = page[len(page)-1].ID, max(0, filter.Limit-len(page))
	}
}

// claimCentral keeps central services from starting in a directory, and fails if they run.
func claimCentral(dir string) (release func(), err error) {
	supervisor, err := statedir.Claim(dir, controller.CentralClaim)
	if err != nil {
		return nil, err
	}
	services, err := statedir.Claim(dir, central.ClaimName)
	if err != nil {
		supervisor.Close()
		return nil, err
	}
	return func() { services.Close(); supervisor.Close() }, nil
}

// claimToWrite is claimCentral for a command that leaves files.
func claimToWrite(dir string) (release func(), err error) {
	if err := statedir.CheckOwner(dir, controller.CentralClaim); err != nil {
		return nil, err
	}
	return claimCentral(dir)
}

// BackupOfRunning is the backup that central services send.
func BackupOfRunning(c *client.Client) BackupSource { return backup.Running(c.Central()) }

// BackupOf reads the database of a state directory itself if its central services are stopped, and otherwise uses running.
func BackupOf(at Database, running BackupSource) BackupSource {
	return func(ctx context.Context, to io.Writer) error {
		if _, err := os.Stat(at.Dir); err != nil { // a claim would create it
			return running(ctx, to)
		}
		claim := claimCentral
		if _, err := os.Stat(filepath.Join(at.Dir, controller.CentralClaim)); err != nil { // the claim would leave that file
			claim = claimToWrite
		}
		release, err := claim(at.Dir)
		if err != nil {
			return running(ctx, to)
		}
		err = backup.Stopped(at)(ctx, to)
		if release(); errors.Is(err, store.ErrNoDatabase) { // an instance may have joined others
			return running(ctx, to)
		}
		return err
	}
}

// SaveBackup writes a backup to a file, which appears whole or not at all.
func SaveBackup(ctx context.Context, path string, from BackupSource) (BackupSummary, error) {
	return backup.Save(ctx, path, from)
}

// CopyBackup writes a backup to a stream.
func CopyBackup(ctx context.Context, to io.Writer, from BackupSource) (BackupSummary, error) {
	return backup.Copy(ctx, to, from)
}

// CheckBackup reads a whole backup, and refuses one that is truncated or damaged.
func CheckBackup(path string) (BackupSummary, error) {
	file, err := backup.Open(path)
	if err != nil {
		return BackupSummary{}, err
	}
	defer file.Close()
	return file.Summary, nil
}

// claimSingle is claimToWrite that refuses the directory of a cluster's member, whose log would overrule the database.
func claimSingle(dir string) (release func(), err error) {
	if identity, _ := memberlink.Load(dir); identity != nil { // a damaged file keeps the member from starting
		return nil, fmt.Errorf("%s is the state directory of a cluster's member; stop all members, restore into an empty directory, "+
			"start central services there, and let the others join with empty directories", dir)
	}
	return claimToWrite(dir)
}

// Restore puts a backup into the database of a stopped system, and returns the name of that.
func Restore(ctx context.Context, path string, at Database, consent RestoreConsent) (_ BackupSummary, name string, _ error) {
	file, err := backup.Open(path)
	if err != nil {
		return BackupSummary{}, "", err
	}
	defer file.Close()
	release, err := claimSingle(at.Dir)
	if err != nil {
		return BackupSummary{}, "", err
	}
	defer release()
	name, err = file.Restore(ctx, at, consent)
	return file.Summary, name, err
}

// AdoptDatabase gives a database in PostgreSQL to a state directory, and returns its name.
func AdoptDatabase(ctx context.Context, at Database) (name string, _ error) {
	release, err := claimSingle(at.Dir)
	if err != nil {
		return "", err
	}
	defer release()
	return backup.Adopt(ctx, at)
}
