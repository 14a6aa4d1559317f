package executable

import (
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/control"
)

var must = testenv.Check

func build(t *testing.T, pkg string, flags ...string) (path string, content []byte) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "program")
	args := append(append([]string{"-o", path}, flags...), "github.com/weft/weft/"+pkg)
	if output, err := testenv.GoBuild(args...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return path, testenv.Must(os.ReadFile(path))
}

func TestInspectDescribesAnApplication(t *testing.T) {
	for _, c := range []struct {
		pkg, flag string
		hasStep   bool
	}{{"examples/hello", "-ldflags=-s -w", false}, {"test/levels/stepped", "-ldflags=-s -w", true}, {"test/levels/stepped", "-ldflags=", true}} {
		path, content := build(t, c.pkg, c.flag)
		file, err := Inspect(path)
		must(t, err)
		file.Close()
		want := catalog.Binary{Digest: catalog.Digest(fmt.Sprintf("%x", sha256.Sum256(content))), Size: int64(len(content)), Arch: runtime.GOARCH, HasStep: c.hasStep}
		if file.Binary != want {
			t.Errorf("%s with %s is %+v, want %+v", c.pkg, c.flag, file.Binary, want)
		}
		for name, want := range map[string]string{"SpeaksVersion0": "older Weft", "SpeaksVersion2": "newer Weft", "FirstRelease__": "<nil>"} {
			other := bytes.ReplaceAll(content, fmt.Append(nil, "SpeaksVersion", control.Version), []byte(name))
			if _, err := Check(bytes.NewReader(other), int64(len(other))); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%s: %v, want %q", name, err, want)
			}
		}
		for _, size := range []int{0, 2, 40, 5000, len(content) / 2, len(content) - 1} {
			if _, err := Check(bytes.NewReader(content[:size]), int64(size)); !errors.Is(err, ErrIncomplete) {
				t.Errorf("%d of %d bytes: %v", size, len(content), err)
			}
		}
	}
}

func TestWritesAreNoticed(t *testing.T) {
	path, _ := build(t, "examples/hello", "-ldflags=-s -w")
	file, err := Open(path)
	must(t, err)
	defer file.Close()
	if file.BeingWritten() || file.Stamp != StampOf(path) {
		t.Error("an idle file seems to change")
	}
	writer, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	defer writer.Close()
	testenv.Must(writer.WriteString("more"))
	if err := file.Hash(); !file.BeingWritten() || !errors.Is(err, ErrIncomplete) {
		t.Errorf("the writer went unnoticed: %v", err)
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "script"), []byte("#!/bin/sh\n"), 0o700))
	must(t, os.WriteFile(filepath.Join(dir, "locked"), nil, 0o600))
	must(t, unix.Mkfifo(filepath.Join(dir, "pipe"), 0o700))
	must(t, os.Symlink(testenv.Must(os.Executable()), filepath.Join(dir, "other")))
	for name, want := range map[string]string{
		"script": "not a script", "locked": "chmod +x", "pipe": "is not a binary", ".": "is not a binary", "absent": "does not exist", "other": "does not import",
	} {
		if _, err := Find(filepath.Join(dir, name)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", name, err, want)
		}
	}
	if err := RunsHere(catalog.Binary{Arch: "mips"}); err == nil || !strings.Contains(err.Error(), "GOARCH=mips; rebuild") {
		t.Error(err)
	}
}

func TestTextIsFoundAcrossReads(t *testing.T) {
	text := []byte("needle")
	for at := readStep - 2*len(text); at < readStep+2*len(text); at++ {
		file := append(make([]byte, at), text...)
		if !contains(bytes.NewReader(file), text) || contains(bytes.NewReader(file[:len(file)-1]), text) {
			t.Errorf("wrong for a text at %d", at)
		}
	}
}

func FuzzCheck(f *testing.F) {
	own := testenv.Must(os.ReadFile(testenv.Must(os.Executable())))
	f.Add(own[:4096])
	f.Add([]byte("#!/bin/sh"))
	f.Add(smallELF())
	f.Fuzz(func(t *testing.T, content []byte) {
		if _, err := Check(bytes.NewReader(content), int64(len(content))); err == nil {
			t.Error("it is taken for an application")
		}
	})
}

// smallELF is whole, so that the fuzzer gets past the check of the length.
func smallELF() []byte {
	const content, headerSize, sectionSize = "\x00.gopclntab\x00.go.buildinfo\x00", 64, 64
	header := elf.Header64{Version: 1, Shoff: headerSize, Shentsize: sectionSize, Shnum: 3, Shstrndx: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	section := elf.Section64{Name: 1, Type: uint32(elf.SHT_STRTAB), Off: headerSize + 3*sectionSize, Size: uint64(len(content))}
	sections := [3]elf.Section64{1: section, 2: section}
	sections[2].Name = uint32(strings.Index(content, ".go.buildinfo"))
	file := testenv.Must(binary.Append(nil, binary.LittleEndian, header))
	return append(testenv.Must(binary.Append(file, binary.LittleEndian, sections)), content...)
}
