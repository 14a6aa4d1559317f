package app

import (
	"context"
	"errors"
	"fmt"

	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/invalidation"
	"github.com/weft/weft/server/internal/worker"
	"github.com/weft/weft/shm"
)

func (r *cacheRegion) mapMemory() (*shm.Cache, error) {
	if !worker.Supervised() {
		return r.mapPrivately()
	}
	limits := shm.CacheLimits{Unconfirmed: r.MaxStale, Load: r.LoadTimeout}
	switch credential, err := worker.Credential(); {
	case err != nil:
		return nil, err
	case credential.App == "":
		return nil, errors.New("this weft binary cannot keep it; upgrade it")
	case credential.Step: // no invalidation reaches its copy, so nobody confirms it
		return shm.NewPrivateCache(r.Size, limits)
	}
	wanted := control.Region{Name: r.name, Size: r.Size, OutlivesRelease: r.OutlivesRelease, Layout: shm.CacheVersion}
	_, files, err := worker.Ask[struct{}](context.Background(), control.AskRegion, wanted)
	defer control.CloseFiles(files)
	if err != nil {
		return nil, err
	} else if len(files) != 1 {
		return nil, fmt.Errorf("got %d descriptors for it", len(files))
	}
	return shm.OpenCache(files[0], limits)
}

// newOutbox returns nil in a program that was started alone.
func (r *cacheRegion) newOutbox() *invalidation.Outbox {
	if !worker.Supervised() {
		return nil
	}
	return invalidation.NewOutbox(func(keys []shm.KeyDigest) error {
		_, _, err := worker.Ask[struct{}](context.Background(), control.AskInvalidate, control.Invalidation{Region: r.name, Keys: keys})
		return err
	})
}
