package bootstrap

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/executable"
)

// database holds one binary. A nil frame cannot be read.
type database struct {
	content []byte
	binary  catalog.Binary
	frames  [][]byte
	reads   atomic.Int64
}

var encoder = testenv.Must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest)))

func newDatabase() *database {
	d := &database{content: make([]byte, (chunksAhead+1)*catalog.ChunkSize+77)}
	testenv.Must(rand.NewChaCha8([32]byte{}).Read(d.content))
	d.binary = catalog.Binary{Digest: testenv.Must(executable.Digest(bytes.NewReader(d.content))), Size: int64(len(d.content)), Arch: runtime.GOARCH}
	for chunk := range slices.Chunk(d.content, catalog.ChunkSize) {
		d.frames = append(d.frames, encoder.EncodeAll(chunk, nil))
	}
	return d
}

func (d *database) Call(_ context.Context, _ string, input []byte) ([]byte, error) {
	var address catalog.ChunkAddress
	d.reads.Add(1)
	if err := json.Unmarshal(input, &address); err != nil || d.frames[address.Index] == nil {
		return nil, errors.New("the connection is lost")
	}
	return d.frames[address.Index], nil
}

func (d *database) fetch(shelf Shelf, seeds ...string) error {
	order := Order{Shelf: shelf, Binaries: []catalog.Binary{d.binary}, Seeds: seeds}
	problems := Fetch(context.Background(), order, func() (client.Callable, error) { return d, nil }, slog.New(slog.DiscardHandler))
	if problem, failed := problems[d.binary.Digest]; failed {
		return errors.New(problem)
	}
	return nil
}

func TestFetchTakesTheQuickestSoundSource(t *testing.T) {
	d, shelf, seed := newDatabase(), testenv.Must(ShelfIn(t.TempDir())), filepath.Join(t.TempDir(), "seed")
	expect := func(reads int) {
		t.Helper()
		must(t, d.fetch(shelf, "absent", seed))
		if got := d.reads.Swap(0); got != int64(reads) || !bytes.Equal(testenv.Must(os.ReadFile(shelf.Path(d.binary.Digest, "shop"))), d.content) {
			t.Errorf("%d reads, want %d and the right content", got, reads)
		}
	}
	must(t, os.WriteFile(seed, make([]byte, len(d.content)), 0o600))
	expect(len(d.frames))
	expect(0)
	must(t, os.Chmod(shelf.content(d.binary.Digest), 0o600))
	expect(len(d.frames))
	must(t, os.WriteFile(seed, d.content, 0o600))
	must(t, os.WriteFile(shelf.content(d.binary.Digest), append(slices.Clone(d.content), 0), 0))
	expect(0)

	must(t, shelf.Prune(func(digest catalog.Digest) bool { return digest == d.binary.Digest }))
	must(t, shelf.verify(d.binary))
	must(t, shelf.Prune(func(catalog.Digest) bool { return false }))
	expectEmpty(t, shelf)
}

func expectEmpty(t *testing.T, shelf Shelf) {
	t.Helper()
	if left, _ := os.ReadDir(string(shelf)); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestFailedFetchLeavesNothing(t *testing.T) {
	for want, spoil := range map[string]func(*database){
		"connection is lost":      func(d *database) { d.frames[2] = nil },
		"part 1 is damaged":       func(d *database) { d.frames[1] = d.frames[1][:100] },
		"part 0 is damaged":       func(d *database) { d.frames[0] = encoder.EncodeAll(make([]byte, 2*catalog.ChunkSize), nil) },
		"checksum is wrong":       func(d *database) { d.frames[0] = d.frames[1] },
		"GOARCH=mips":             func(d *database) { d.binary.Arch = "mips" },
		"is not the checksum of ": func(d *database) { d.binary.Digest = "../elsewhere" },
	} {
		d, shelf := newDatabase(), testenv.Must(ShelfIn(t.TempDir()))
		spoil(d)
		expectError(t, d.fetch(shelf), want)
		expectEmpty(t, shelf)
	}
}

func TestFullDisk(t *testing.T) {
	testenv.Root(t, "to mount a small file system")
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=1m"); err != nil {
		testenv.Skip(t, "cannot mount tmpfs: "+err.Error())
	}
	defer func() { must(t, unix.Unmount(dir, 0)) }()
	shelf := testenv.Must(ShelfIn(dir))
	expectError(t, newDatabase().fetch(shelf), "the disk of "+string(shelf)+" is full")
	expectEmpty(t, shelf)

	must(t, sample().Save(dir))
	if os.WriteFile(filepath.Join(dir, "filler"), make([]byte, 1<<20), 0o600) == nil {
		t.Fatal("the disk is not full")
	}
	expectError(t, Copy{}.Save(dir), "is full")
	if stored, err := Load(dir); stored.System != "PRD" {
		t.Errorf("the old copy is lost: %v", err)
	}
}
