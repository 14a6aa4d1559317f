//go:build !linux

package app

import (
	"github.com/weft/weft/server/internal/invalidation"
	"github.com/weft/weft/shm"
)

func (r *cacheRegion) mapMemory() (*shm.Cache, error) { return r.mapPrivately() }

func (*cacheRegion) newOutbox() *invalidation.Outbox { return nil }
