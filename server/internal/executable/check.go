package executable

import (
	"bytes"
	"debug/buildinfo"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"path"
	"reflect"
	"runtime"

	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/control"
)

// ErrIncomplete marks a binary that has been cut short, or is still being written.
var ErrIncomplete = errors.New("is incomplete")

// readStep is how much of a binary is in memory at once.
const readStep = 256 << 10

// serverPackage is worked out here so that the weft binary does not contain the names that it looks for.
var serverPackage = path.Dir(path.Dir(reflect.TypeFor[File]().PkgPath()))

// Check describes a binary, but for its digest. The error's text follows the binary's name.
func Check(binary io.ReaderAt, size int64) (catalog.Binary, error) {
	described := catalog.Binary{Size: size}
	names, err := functionNames(binary, size)
	if err != nil {
		return described, err
	}
	build, err := buildinfo.Read(binary)
	if err != nil {
		return described, errors.New("is not a Go binary, so it does not import server/app; give the program itself, not a script")
	}
	for _, setting := range build.Settings {
		if setting.Key == "GOOS" && setting.Value != "linux" {
			return described, errWrongTarget(setting.Key, setting.Value)
		} else if setting.Key == "GOARCH" {
			described.Arch = setting.Value
		}
	}
	if !contains(names, []byte(serverPackage+"/internal/worker.Serve\x00")) {
		return described, fmt.Errorf("does not import %s/app; replace http.ListenAndServe with app.ListenAndServe and rebuild it", serverPackage)
	}
	described.HasStep = contains(names, []byte(serverPackage+"/app.OnRelease\x00"))
	return described, control.CheckVersion(controlVersion(names))
}

// controlVersion reads the number in the name of control.SpeaksVersion1. The first release had no such function.
func controlVersion(names io.ReaderAt) int {
	version, prefix := 1, []byte(serverPackage+"/internal/control.SpeaksVersion")
	if at := index(names, prefix); at >= 0 {
		_, _ = fmt.Fscanf(io.NewSectionReader(names, at+int64(len(prefix)), 9), "%d", &version) // Hello tells it too
	}
	return version
}

func errWrongTarget(variable, value string) error {
	return fmt.Errorf("was built with %s=%s; rebuild it with GOOS=linux GOARCH=%s", variable, value, runtime.GOARCH)
}

// functionNames returns a part of the file with the table of function names, which survives stripping.
// It refuses an ELF file that is shorter than its headers say.
func functionNames(binary io.ReaderAt, size int64) (io.ReaderAt, error) {
	magic := make([]byte, min(size, int64(len(elf.ELFMAG))))
	if _, err := binary.ReadAt(magic, 0); size > 0 && (err != nil || string(magic) != elf.ELFMAG[:len(magic)]) {
		return binary, nil
	}
	file, err := elf.NewFile(binary)
	if err != nil {
		return nil, fmt.Errorf("%w or damaged: its %d bytes hold no whole ELF header; copy or build it again", ErrIncomplete, size)
	}
	var needed uint64
	for _, segment := range file.Progs {
		needed = max(needed, segment.Off+segment.Filesz)
	}
	for _, section := range file.Sections {
		if section.Type != elf.SHT_NOBITS {
			needed = max(needed, section.Offset+section.FileSize)
		}
	}
	if needed > uint64(size) {
		return nil, fmt.Errorf("%w: it has %d of %d bytes; copy or build it again", ErrIncomplete, size, needed)
	}
	if table := file.Section(".gopclntab"); table != nil {
		return io.NewSectionReader(binary, int64(table.Offset), int64(table.FileSize)), nil
	}
	return binary, nil // other linkers and modes name it otherwise
}

func contains(file io.ReaderAt, text []byte) bool { return index(file, text) >= 0 }

func index(file io.ReaderAt, text []byte) int64 {
	window := make([]byte, readStep+len(text))
	for offset := int64(0); ; offset += readStep {
		n, err := file.ReadAt(window, offset)
		if at := bytes.Index(window[:n], text); at >= 0 {
			return offset + int64(at)
		} else if err != nil {
			return -1
		}
	}
}
