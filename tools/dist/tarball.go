package main

import (
	"archive/tar"
	"bytes"
	"os"
)

// writeTarball packs a tree for /usr/local. It lists no directory, so unpacking changes the mode of none that exists.
func (r *release) writeTarball(path, top string, binary []byte) error {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, f := range r.contents("/usr/local", binary) {
		header := tar.Header{Name: top + "/" + f.path, Mode: int64(f.mode()), Size: int64(len(f.content)), ModTime: r.Time, Uname: "root", Gname: "root"}
		if err := w.WriteHeader(&header); err != nil {
			return err
		}
		if _, err := w.Write(f.content); err != nil {
			return err
		}
	}
	if err := w.Close(); err != nil {
		return err
	}
	return os.WriteFile(path, gzipped(archive.Bytes()), 0o644)
}
