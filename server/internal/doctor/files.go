package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

const (
	// leastSpace is two segments of the lock journal, and ampleSpace also a release of the largest default size.
	leastSpace = 64 << 20
	ampleSpace = 1<<30 + leastSpace
)

// shellWord lets a cure be pasted, whatever the path.
func shellWord(path string) string {
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	if strings.Trim(path, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-") == "" {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}

// MayCreateIn finds out, without trying, whether a file could be made in a directory.
func MayCreateIn(dir string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if err = unix.ENOTDIR; info.IsDir() {
		err = unix.Access(dir, unix.W_OK|unix.X_OK)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	return nil
}

// MayWrite is MayCreateIn for a file that may exist.
func MayWrite(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return MayCreateIn(filepath.Dir(path))
	} else if err != nil {
		return err
	}
	if err = unix.EISDIR; !info.IsDir() {
		err = unix.Access(path, unix.W_OK)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// StateDirectory checks one that may be yet to be made. user is the controller's.
func (r *Report) StateDirectory(dir string, user int, runsWorkers bool) {
	nearest := dir
	for _, err := os.Lstat(nearest); errors.Is(err, fs.ErrNotExist) && nearest != filepath.Dir(nearest); _, err = os.Lstat(nearest) {
		nearest = filepath.Dir(nearest)
	}
	check := r.Check(Permissions, "state directory")
	if err := MayCreateIn(nearest); err != nil {
		check.Fail("it cannot be written: "+err.Error(), "run this as the user who runs Weft, give the directory to that user, or choose another with --dir")
		return
	}
	stray := strayFile(dir, user)
	switch info, err := os.Stat(dir); {
	case err != nil:
		check.Pass("%s can be made", dir)
	case ownerOf(info) != user:
		check.Warn(fmt.Sprintf("%s belongs to the user %d, and these checks are for the user %d", dir, ownerOf(info), user),
			"run Weft and this command as its owner, who could not use the files that another leaves")
	case stray != "":
		check.Warn(stray+" belongs to another user, as after a start by root, and Weft may be unable to use it", fmt.Sprintf("chown -R %d %s", user, shellWord(dir)))
	case info.Mode().Perm()&0o077 != 0:
		check.Warn(fmt.Sprintf("%s is open to other users (mode %o)", dir, info.Mode().Perm()), "chmod 700 "+shellWord(dir))
	default:
		check.Pass("%s is its owner's alone", dir)
	}
	if volume := new(unix.Statfs_t); unix.Statfs(nearest, volume) == nil {
		r.volume(dir, volume, runsWorkers)
	}
}

func ownerOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// strayFile returns one in the directory that is not the user's. Root can use any.
func strayFile(dir string, user int) string {
	entries, _ := os.ReadDir(dir) // none if it is yet to be made
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && user != 0 && ownerOf(info) != user && entry.Name() != "lost+found" {
			return filepath.Join(dir, entry.Name())
		}
	}
	return ""
}

func (r *Report) volume(dir string, volume *unix.Statfs_t, runsWorkers bool) {
	const elsewhere = "choose a directory on a local disk with --dir"
	switch check := r.Check(Permissions, "file system"); {
	case volume.Flags&unix.ST_NOEXEC != 0 && runsWorkers:
		check.Fail(dir+" is mounted noexec, and workers run from it", "mount it without noexec, or choose another with --dir")
	case volume.Type == unix.TMPFS_MAGIC || volume.Type == unix.RAMFS_MAGIC:
		check.Warn(dir+" is in memory, so a reboot loses its tokens, locks and releases", elsewhere)
	case volume.Type == unix.NFS_SUPER_MAGIC || volume.Type == unix.CIFS_SUPER_MAGIC || volume.Type == unix.SMB2_SUPER_MAGIC:
		check.Warn(dir+" is on a network file system, where the journal and SQLite are not safe", elsewhere)
	default:
		check.Pass("local")
	}
	const moreSpace = "free some space, or choose another directory with --dir"
	free := volume.Bavail * uint64(volume.Bsize)
	switch check, detail := r.Check(Limits, "disk"), humanize.IBytes(free)+" free for "+dir; {
	case volume.Blocks == 0: // it does not say
	case free < leastSpace:
		check.Fail("only "+detail, moreSpace)
	case free < ampleSpace:
		check.Warn("only "+detail, moreSpace)
	default:
		check.Pass("%s", detail)
	}
}

// Secrets checks that not everybody may read some files. Those that are missing are another check's.
func (r *Report) Secrets(paths []string) {
	check, found, open := r.Check(Permissions, "secrets"), 0, 0
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			continue
		}
		if found++; info.Mode().Perm()&0o006 != 0 {
			open++
			check.Warn(fmt.Sprintf("%s holds a secret, and its mode %o is open to all", path, info.Mode().Perm()), "chmod o-rw "+shellWord(path))
		}
	}
	if found > 0 && open == 0 {
		check.Pass("their files are closed to other users")
	}
}

// ConfigurationFile checks that not everybody may change what Weft runs.
func (r *Report) ConfigurationFile(path string) {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode().Perm()&0o002 != 0 {
		r.Check(Permissions, "configuration").Warn("every user may change "+path+", and so run programs as Weft", "chmod o-w "+shellWord(path))
	}
}
