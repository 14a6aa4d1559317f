package controller

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/statedir"
)

const (
	idFile      = "instance.id"
	drainedFile = "instance.drained"
)

// saved is what an instance remembers from one controller to the next.
type saved struct {
	// id tells a restarted instance from another that has the same name.
	id      string
	drained bool
	holds   map[string]admission.Hold // by queue; replaced, never changed
}

func loadSaved(dir string) (s saved, err error) {
	s = saved{id: rand.Text()}
	path := filepath.Join(dir, idFile)
	if id, _ := os.ReadFile(path); len(id) == len(s.id) { // a lost ID only makes one restart slower
		s.id = string(id)
	} else if err := os.WriteFile(path, []byte(s.id), 0o600); err != nil {
		return s, fmt.Errorf("cannot use the state directory: %w", err)
	}
	if s.holds, err = loadHolds(dir); err != nil {
		return s, err
	}
	_, err = os.Stat(filepath.Join(dir, drainedFile))
	if s.drained = err == nil; errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return s, err
}

// saveDrained makes the change survive a power cut.
func saveDrained(dir string, drained bool) (err error) {
	if path := filepath.Join(dir, drainedFile); drained {
		err = os.WriteFile(path, nil, 0o600)
	} else if err = os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return statedir.Sync(dir)
}
