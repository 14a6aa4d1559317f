package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/executable"
)

// Order asks for binaries to be on a shelf.
type Order struct {
	Shelf    Shelf
	Binaries []catalog.Binary
	// Seeds are files on this host that may be among the binaries, and are quicker to copy.
	Seeds []string
}

// Problems says why each binary that is not on the shelf is not.
type Problems map[catalog.Digest]string

// Fetch verifies the binaries that are there, and replaces those that are damaged or missing.
// It calls central only if it needs the database.
func Fetch(ctx context.Context, order Order, central func() (client.Callable, error), log *slog.Logger) Problems {
	problems := Problems{}
	for _, binary := range order.Binaries {
		if err := order.fetch(ctx, binary, central, log); err != nil {
			problems[binary.Digest] = err.Error()
		}
	}
	return problems
}

func (o Order) fetch(ctx context.Context, binary catalog.Binary, central func() (client.Callable, error), log *slog.Logger) error {
	if !validDigest.MatchString(string(binary.Digest)) {
		return fmt.Errorf("%q is not the checksum of a binary", binary.Digest)
	}
	if err := executable.RunsHere(binary); err != nil {
		return fmt.Errorf("the binary %w", err)
	}
	damage := o.Shelf.verify(binary)
	if damage == nil {
		return nil
	} else if !errors.Is(damage, fs.ErrNotExist) {
		log.Warn("a local binary is damaged", "file", o.Shelf.content(binary.Digest), "reason", damage)
	}
	for _, seed := range o.Seeds {
		if executable.StampOf(seed).Size == binary.Size && o.copySeed(binary, seed) == nil {
			return nil
		}
	}
	database, err := central()
	if err == nil {
		source := download(ctx, database, binary)
		defer source.Close()
		err = o.Shelf.put(binary, source)
	}
	if err != nil {
		return fmt.Errorf("cannot fetch the binary %.12s: %w", binary.Digest, err)
	}
	return nil
}

func (o Order) copySeed(binary catalog.Binary, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return o.Shelf.put(binary, file)
}
