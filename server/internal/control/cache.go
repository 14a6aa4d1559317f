package control

import "github.com/weft/weft/shm"

// The questions of a worker about caches. Their answers may overtake others.
const (
	// AskRegion takes a Region, and brings its memory.
	AskRegion = "cache.region"
	// AskInvalidate takes an Invalidation, and is answered when the other instances have it.
	AskInvalidate = "cache.invalidate"
)

// MaxRegions is how many caches one program may have.
const MaxRegions = 256

// Region is a cache as a program declares it.
type Region struct {
	Name            string `json:"name"`
	Size            int    `json:"size"`
	OutlivesRelease bool   `json:"outlives_release,omitzero"`
	Layout          int    `json:"layout"` // shm.CacheVersion
}

// Invalidation names no application, since it is always for the worker's own.
type Invalidation struct {
	Region string          `json:"region"`
	Keys   []shm.KeyDigest `json:"keys,omitempty"` // none for the whole region
}
