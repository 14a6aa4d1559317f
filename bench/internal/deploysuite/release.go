package deploysuite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
	"github.com/weft/weft/bench/internal/stamp"
)

const (
	appName  = "subject"
	megabyte = 1_000_000
	// pieceLength is how much of the filler stays together, so that a compressor finds its usual repetitions.
	pieceLength = 256 << 10
)

// workshop makes releases: the application, parts of another Go binary as filler, and a stamp.
type workshop struct {
	app, filler string
	serial      int
}

// release is a binary that no system has seen.
type release struct{ path, stamp string }

// build writes a release into dir, in place of the one before.
func (w *workshop) build(dir string, size int) (release, error) {
	content, err := os.ReadFile(w.app)
	if err != nil {
		return release{}, fmt.Errorf("%w; run make build, or name the binary with --app", err)
	}
	filler, err := os.ReadFile(w.filler)
	if err != nil {
		return release{}, err
	}
	missing := size - len(content) - stamp.Length
	if missing < 0 {
		return release{}, fmt.Errorf("%s has %d bytes, too many for a release of %d", w.app, len(content), size)
	}
	w.serial++
	r := release{path: filepath.Join(dir, appName), stamp: stamp.Of(w.serial)}
	return r, writeSynced(r.path, slices.Concat(content, padding(filler, missing, byte(w.serial)), []byte(r.stamp)))
}

// padding takes pieces from all over the filler, so that code, tables and debugging data keep their
// proportions. The key changes every byte, and leaves the whole as compressible as it was.
func padding(filler []byte, length int, key byte) []byte {
	padded := make([]byte, 0, length)
	for length-len(padded) >= len(filler) {
		padded = append(padded, filler...)
	}
	pieces := (length - len(padded) + pieceLength - 1) / pieceLength
	for i := range pieces {
		rest := filler[i*max(len(filler)/pieces, pieceLength):]
		padded = append(padded, rest[:min(pieceLength, length-len(padded))]...)
	}
	for i := range padded {
		padded[i] ^= key
	}
	return padded
}

// writeSynced leaves the disk nothing to do during the measurement.
func writeSynced(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Sync(), file.Close())
}

// servedBy reports why a request to each of the instances does not reach this release.
func (r release) servedBy(ctx context.Context, instances ...*servers.Weft) error {
	for _, instance := range instances {
		got, err := instance.Get(ctx, stamp.Path)
		if err != nil {
			return err
		}
		if string(got) != r.stamp {
			return fmt.Errorf("instance %d serves %q, not %q", instance.Number, got, r.stamp)
		}
	}
	return nil
}

func newWorkshop(r *rig.Rig, app string) *workshop {
	if app == "" {
		app = filepath.Join(filepath.Dir(r.Self), "weft-bench-app")
	}
	return &workshop{app: app, filler: r.Weft}
}
