//go:build linux

package worker

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// ballastSize is how much more garbage there may be between two collections. Twice as much gains nothing.
const ballastSize = 8 << 20

// ballast makes the heap seem larger to the garbage collector. The input of every call is garbage, since a
// function may keep it, and Go would collect a small heap hundreds of times a second. A higher GOGC would
// do the same for a small heap, but would multiply a large one.
type ballast struct {
	once   sync.Once
	weight []byte
}

// load leaves the pace alone if the operator has chosen one.
func (b *ballast) load() {
	b.once.Do(func() {
		if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
			b.weight = make([]byte, ballastSize)
			_ = unix.Madvise(b.weight, unix.MADV_DONTNEED) // Go may have had to clear it; after a failure it stays resident
		}
	})
}
