//go:build linux

package worker

import (
	"os"

	"golang.org/x/sys/unix"
)

// ballastSize is how much more garbage there may be between two collections. Twice as much gains nothing.
const ballastSize = 8 << 20

// newBallast makes the heap seem larger to the garbage collector. Every request is garbage, since a handler
// may keep it, and Go would collect a small heap hundreds of times a second. A higher GOGC would do the
// same for a small heap, but would multiply a large one. There is none if the operator has chosen a pace.
func newBallast() []byte {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return nil
	}
	ballast := make([]byte, ballastSize)
	_ = unix.Madvise(ballast, unix.MADV_DONTNEED) // Go may have had to clear it; after a failure it stays resident
	return ballast
}
