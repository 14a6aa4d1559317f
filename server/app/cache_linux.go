package app

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/worker"
	"github.com/weft/weft/shm"
)

// invalidationTimeout is longer than the controller waits for central services.
const invalidationTimeout = 5 * time.Second

func (r *cacheRegion) mapMemory() (*shm.Cache, error) {
	if !worker.Supervised() {
		return r.mapPrivately()
	}
	switch credential, err := worker.Credential(); {
	case err != nil:
		return nil, err
	case credential.App == "":
		return nil, errors.New("this weft binary cannot keep it; upgrade it")
	case credential.Step:
		return r.mapPrivately()
	}
	wanted := control.Region{Name: r.name, Size: r.Size, OutlivesRelease: r.OutlivesRelease, Layout: shm.CacheVersion}
	_, files, err := worker.Ask[struct{}](context.Background(), control.AskRegion, wanted)
	defer control.CloseFiles(files)
	if err != nil {
		return nil, err
	} else if len(files) != 1 {
		return nil, fmt.Errorf("got %d descriptors for it", len(files))
	}
	return shm.OpenCache(files[0], shm.CacheLimits{Unconfirmed: r.MaxStale, Load: r.LoadTimeout})
}

func spreadInvalidation(ctx context.Context, invalidation control.Invalidation) (err error) {
	if worker.Supervised() {
		ctx, cancel := context.WithTimeout(ctx, invalidationTimeout)
		defer cancel()
		_, _, err = worker.Ask[struct{}](ctx, control.AskInvalidate, invalidation)
	}
	return err
}
