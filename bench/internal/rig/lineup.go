package rig

import (
	"errors"
	"fmt"
	"strings"

	"github.com/weft/weft/bench/internal/report"
)

// Control is the name of the contender that is a second copy of the first.
const Control = "control"

// ContendersHelp describes a suite's --contenders.
const ContendersHelp = "`list` of contenders; the first is compared with each other one; control is a second copy of it, and weft@DIR another build"

// ErrMissing marks a peer that is left out, and is no reason to end the run.
var ErrMissing = errors.New("not installed")

// Entry is a contender: its name in flags, its label in tables, and what the suite needs to start it.
type Entry[T any] struct {
	Name, Label string
	Value       T
}

func (e Entry[T]) String() string { return e.Label }

// FileName is the name as a part of a file's name.
func (e Entry[T]) FileName() string { return strings.ReplaceAll(e.Name, "/", "-") }

// Lineup finds the named contenders, and reports the missing ones as skipped.
func Lineup[T any](r *Rig, names []string, find func(name string) (label string, value T, err error)) (found []Entry[T], err error) {
	for _, name := range names {
		if name == Control && len(found) == 0 {
			r.Report.Skip(name, errors.New("it copies the first contender, and there is none before it"))
		} else if name == Control {
			found = append(found, Entry[T]{name, found[0].Label + report.ControlSuffix, found[0].Value})
		} else if label, value, err := find(name); errors.Is(err, ErrMissing) {
			r.Report.Skip(name, err)
		} else if err != nil {
			return nil, err
		} else {
			found = append(found, Entry[T]{name, label, value})
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("no contender can run: %s", strings.Join(r.Report.Skipped, "; "))
	}
	return found, nil
}
