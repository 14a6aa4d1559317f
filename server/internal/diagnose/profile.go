// Package diagnose is what every Go process of a system can be asked about itself: its profiles, and to log at another level.
package diagnose

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"runtime"
	"runtime/pprof"
	"time"
)

// Kind is a sort of profile.
type Kind string

// The kinds. All but Stacks are for "go tool pprof".
const (
	Stacks     Kind = "stacks"
	CPU        Kind = "cpu"
	Heap       Kind = "heap"
	Goroutines Kind = "goroutines"
)

// MaxDuration bounds a CPU profile, which goes on to its end even if the operator has left.
const MaxDuration = 5 * time.Minute

// Request asks for a profile.
type Request struct {
	Kind     Kind          `json:"kind"`
	Duration time.Duration `json:"duration,omitzero"` // of a CPU profile
}

// Check refuses what no process could answer.
func (r Request) Check() error {
	switch r.Kind {
	case Stacks, Heap, Goroutines:
		return nil
	case CPU:
		if r.Duration <= 0 || r.Duration > MaxDuration {
			return fmt.Errorf("a CPU profile of %v is not possible; choose more than 0 and at most %v", r.Duration, MaxDuration)
		}
		return nil
	}
	return fmt.Errorf("there is no profile %.40q; there are %s, %s, %s and %s", r.Kind, Stacks, CPU, Heap, Goroutines)
}

// Profile returns this process's, always compressed with gzip.
func Profile(r Request) ([]byte, error) {
	if err := r.Check(); err != nil {
		return nil, err
	}
	var out bytes.Buffer
	var err error
	switch r.Kind {
	case Stacks:
		const likePanic = 2
		packer, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed) // the level is valid
		err = errors.Join(pprof.Lookup("goroutine").WriteTo(packer, likePanic), packer.Close())
	case Goroutines:
		err = pprof.Lookup("goroutine").WriteTo(&out, 0)
	case Heap:
		runtime.GC() // the profile is as of the last collection
		err = pprof.WriteHeapProfile(&out)
	case CPU:
		if pprof.StartCPUProfile(&out) != nil {
			return nil, errors.New("another CPU profile of the process is being taken; try again when it is over")
		}
		time.Sleep(r.Duration)
		pprof.StopCPUProfile()
	}
	return out.Bytes(), err
}
