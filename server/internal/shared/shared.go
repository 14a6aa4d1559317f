// Package shared has the small named values that central services keep outside the system
// database, and that every later leader must have.
package shared

import (
	"context"
	"os"
	"path/filepath"

	"github.com/weft/weft/server/internal/statedir"
)

// Values are safe for concurrent use. Nobody changes a slice that has passed through them.
type Values interface {
	// Get returns the latest value, which is empty if there is none. It does not wait.
	Get(name string) []byte
	// Put returns once every later leader is sure to have the value. After an error it may have it or not.
	Put(ctx context.Context, name string, value []byte) error
}

// Files keeps each value in a file of a state directory.
type Files string

// Get returns nothing for a file that cannot be read.
func (dir Files) Get(name string) []byte {
	value, _ := os.ReadFile(filepath.Join(string(dir), name))
	return value
}

// Put replaces the file in one step.
func (dir Files) Put(_ context.Context, name string, value []byte) error {
	return statedir.WriteFile(filepath.Join(string(dir), name), value)
}
