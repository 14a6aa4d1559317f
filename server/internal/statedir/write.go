package statedir

import (
	"cmp"
	"os"
	"path/filepath"
)

// WriteFile replaces a file with one of mode 0600. A crash leaves the old content or the new.
func WriteFile(path string, content []byte) error { return Publish(path, content, os.Rename) }

// Publish writes a file of mode 0600 beside path, and has place give it that name.
func Publish(path string, content []byte, place func(from, to string) error) error {
	return PublishWith(path, place, func(file *os.File) error {
		_, err := file.Write(content)
		return err
	})
}

// PublishWith is Publish for content that fill writes.
func PublishWith(path string, place func(from, to string) error, fill func(*os.File) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := cmp.Or(fill(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := place(file.Name(), path); err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// Sync puts the names in a directory on the disk.
func Sync(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}
