// Package executable tells whether a file is an application's binary, and describes it.
package executable

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/catalog"
)

// File is an open binary. It stays the same one if its path is given to another.
type File struct {
	*os.File
	// Binary has no Digest until Hash has returned.
	Binary catalog.Binary
	Stamp  Stamp
}

// Open opens an application's binary, for any architecture. It reads little of it. Each refusal begins with the path.
func Open(path string) (*File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0) // a FIFO would wait for a writer
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist; build it first with go build -o %[1]s", path)
	} else if err != nil {
		return nil, err
	}
	f := &File{File: file}
	if err := f.check(); err != nil {
		file.Close()
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return f, nil
}

func (f *File) check() error {
	info, err := f.Stat()
	if err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	if !info.Mode().IsRegular() || strings.HasSuffix(f.Name(), ".go") {
		return errors.New("is not a binary; build one with go build -o myapp, and give ./myapp")
	}
	f.Stamp = stampOf(info)
	f.Binary, err = Check(f, info.Size())
	return err
}

// Hash fills in the digest. It fails if the file has been written to since Open.
func (f *File) Hash() (err error) {
	if f.Binary.Digest, err = Digest(io.NewSectionReader(f, 0, f.Binary.Size)); err != nil {
		return err
	}
	return f.Unchanged()
}

// Unchanged fails if the file has been written to since Open.
func (f *File) Unchanged() error {
	info, err := f.Stat()
	if err == nil && stampOf(info) != f.Stamp {
		err = fmt.Errorf("%s %w: it changed while it was read", f.Name(), ErrIncomplete)
	}
	return err
}

// Inspect is Open and Hash. The caller closes the file.
func Inspect(path string) (*File, error) {
	f, err := Open(path)
	if err != nil {
		return nil, err
	}
	if err := f.Hash(); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Digest reads a binary to its end.
func Digest(binary io.Reader) (catalog.Digest, error) {
	hash := sha256.New()
	_, err := io.CopyBuffer(hash, struct{ io.Reader }{binary}, make([]byte, readStep))
	return catalog.Digest(hex.EncodeToString(hash.Sum(nil))), err
}

// RunsHere refuses a binary for another architecture than this host's. The error's text follows the binary's name.
func RunsHere(binary catalog.Binary) error {
	if binary.Arch != runtime.GOARCH {
		return errWrongTarget("GOARCH", binary.Arch)
	}
	return nil
}

// Find returns the absolute path of a binary that can be a worker on this host. Like a shell, it also looks in $PATH.
func Find(path string) (string, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if onPath, err := exec.LookPath(path); err == nil {
			path = onPath
		}
	}
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !strings.HasSuffix(path, ".go") && unix.Access(path, unix.X_OK) != nil {
		return "", fmt.Errorf("%s is not executable; run chmod +x %[1]s", path)
	}
	f, err := Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	if err := RunsHere(f.Binary); err != nil {
		return "", fmt.Errorf("%s %w", path, err)
	}
	return filepath.Abs(path)
}
