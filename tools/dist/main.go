// Dist writes Weft's tarballs, Debian packages and their checksums. It runs in the module's root, through "make dist".
// The same commit and Go release give the same bytes.
package main

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	out := flag.String("out", "dist", "the `directory` to write to")
	nfpm := flag.String("nfpm", "nfpm", "the `program` that makes Debian packages")
	version := flag.String("version", "", "the `version`, like v1.2.3 (default: from git)")
	architectures := flag.String("arch", "amd64 arm64", "`architectures`, with spaces between them")
	flag.Parse()
	log.SetFlags(0)
	if err := run(*out, *nfpm, *version, strings.Fields(*architectures)); err != nil {
		log.Fatal("dist: ", err)
	}
}

func run(out, nfpm, version string, architectures []string) error {
	scratch, err := os.MkdirTemp("", "weft-dist-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	r, err := newRelease(scratch, version)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums bytes.Buffer
	for _, arch := range architectures {
		binary, err := r.build(arch)
		if err != nil {
			return err
		}
		name := fmt.Sprintf("weft_%s_linux_%s", strings.TrimPrefix(r.Version, "v"), arch)
		tarball, deb := filepath.Join(out, name+".tar.gz"), filepath.Join(out, fmt.Sprintf("weft_%s_%s.deb", debianVersion(r.Version), arch))
		if err := r.writeTarball(tarball, name, binary); err != nil {
			return err
		}
		if err := r.writeDeb(deb, nfpm, arch, binary); err != nil {
			return err
		}
		for _, path := range []string{deb, tarball} {
			content, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(content), filepath.Base(path))
			fmt.Println(path)
		}
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums.Bytes(), 0o644)
}

// output runs a program with more variables.
func output(env []string, program string, args ...string) ([]byte, error) {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	text, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cmd, err)
	}
	return text, nil
}
