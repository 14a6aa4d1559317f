//go:build !linux

package app

import (
	"context"

	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/shm"
)

func (r *cacheRegion) mapMemory() (*shm.Cache, error) { return r.mapPrivately() }

func spreadInvalidation(context.Context, control.Invalidation) error { return nil }
