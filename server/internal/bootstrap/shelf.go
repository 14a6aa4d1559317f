package bootstrap

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/executable"
	"github.com/weft/weft/server/internal/statedir"
)

// Shelf is the directory of an instance's binaries. Each has a directory named by its digest, which
// holds it as contentFile, and under the name of each application, which is what ps and top then show.
type Shelf string

// contentFile cannot be the name of an application.
const contentFile = "@binary"

var (
	validDigest = regexp.MustCompile(`^[0-9a-f]{64}$`)
	errMismatch = errors.New("its checksum is wrong")
)

// ShelfIn returns the shelf of a state directory, for any working directory.
func ShelfIn(dir string) (Shelf, error) {
	path, err := filepath.Abs(filepath.Join(dir, "binaries"))
	return Shelf(path), err
}

func (s Shelf) content(digest catalog.Digest) string {
	return filepath.Join(string(s), string(digest), contentFile)
}

// Stamp changes when a binary is written to, replaced or removed.
func (s Shelf) Stamp(digest catalog.Digest) executable.Stamp {
	return executable.StampOf(s.content(digest))
}

// Path returns the file from which an application runs a binary.
func (s Shelf) Path(digest catalog.Digest, app string) string {
	content := s.content(digest)
	named := filepath.Join(filepath.Dir(content), filepath.Base(app))
	if executable.StampOf(named) == s.Stamp(digest) {
		return named
	}
	_ = unix.Unlink(named) // it is rarely there
	if os.Link(content, named) != nil {
		return content // only the process's name suffers
	}
	return named
}

// Prune removes all but the binaries to keep. It must not run beside a Fetch.
func (s Shelf) Prune(keep func(catalog.Digest) bool) (err error) {
	entries, _ := os.ReadDir(string(s)) // there may be no shelf yet
	for _, entry := range entries {
		if !keep(catalog.Digest(entry.Name())) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(string(s), entry.Name())))
		}
	}
	return err
}

// verify reads a whole binary.
func (s Shelf) verify(binary catalog.Binary) error {
	file, err := os.Open(s.content(binary.Digest))
	if err != nil {
		return err
	}
	defer file.Close()
	if err := unix.Access(file.Name(), unix.X_OK); err != nil {
		return fmt.Errorf("it cannot be executed: %w", err)
	}
	return copyChecked(io.Discard, file, binary)
}

// put stores a binary if its checksum is right.
func (s Shelf) put(binary catalog.Binary, source io.Reader) error {
	path := s.content(binary.Digest)
	dir := filepath.Dir(path)
	err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)) // what was there makes room
	if err == nil {
		err = statedir.PublishWith(path, os.Rename, func(file *os.File) error {
			// A full disk shows before anything is fetched, and the fetch does not fill it for others.
			if err := unix.Fallocate(int(file.Fd()), 0, 0, binary.Size); isFull(err) {
				return err
			}
			if err := copyChecked(file, source, binary); err != nil {
				return err
			}
			return file.Chmod(0o755) // for app.user; the directories keep others out
		})
	}
	if err != nil {
		os.RemoveAll(dir)
		return explainDisk(string(s), err)
	}
	return errors.Join(statedir.Sync(string(s)), statedir.Sync(filepath.Dir(string(s))))
}

func copyChecked(to io.Writer, from io.Reader, binary catalog.Binary) error {
	digest, err := executable.Digest(io.TeeReader(io.LimitReader(from, binary.Size+1), to))
	if err == nil && digest != binary.Digest {
		return errMismatch
	}
	return err
}

func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

func explainDisk(dir string, err error) error {
	if isFull(err) {
		return fmt.Errorf("the disk of %s is full; make room there", dir)
	}
	return err
}
