package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const module = "github.com/weft/weft"

// plant is a bug: a change to one of the product's files that only the compiler sees.
type plant struct{ file, old, new string }

var plants = map[string]plant{
	// The leader answers before a majority has the change.
	"early-answer": {"server/internal/central/leadership.go", "(c.leadership.Commit)", "(func() error { go c.leadership.Commit(); return nil })"},
	// A lease ends while its client still counts on it.
	"early-expiry": {"server/internal/enqueue/lease.go", "t.clock+l.TTL, 0", "t.clock+l.TTL/3, 0"},
	// Changes of sessions are acknowledged although the database has failed.
	"ignored-error": {"server/internal/session/keeper/commit.go", "err = k.store.Write(k.changes)", "_ = k.store.Write(k.changes)"},
}

func plantNames() string { return strings.Join(slices.Sorted(maps.Keys(plants)), ", ") }

// build compiles into dir the programs that the flags do not name, and makes the paths of all absolute.
func (o *options) build(ctx context.Context, dir string) (err error) {
	var flags []string
	if o.plant != "" {
		overlay, err := plants[o.plant].overlay(ctx, dir)
		if err != nil {
			return err
		}
		flags = []string{"-overlay", overlay}
	}
	for pkg, binary := range map[string]*string{"cmd/weft": &o.weft, "tools/faults/subject": &o.subject} {
		if *binary == "" {
			*binary = filepath.Join(dir, filepath.Base(pkg))
			if _, err := goTool(ctx, slices.Concat([]string{"build", "-buildvcs=false", "-o", *binary}, flags, []string{module + "/" + pkg})...); err != nil {
				return err
			}
		}
		if *binary, err = filepath.Abs(*binary); err != nil {
			return err
		}
		if _, err := exec.LookPath(*binary); err != nil {
			return err
		}
	}
	return nil
}

func goTool(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Env, cmd.Stderr = append(cmd.Environ(), "CGO_ENABLED=0"), os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w", args[0], err)
	}
	return strings.TrimSpace(string(output)), nil
}

// overlay writes the changed file to dir, and returns the argument of go build -overlay.
func (p plant) overlay(ctx context.Context, dir string) (string, error) {
	root, err := goTool(ctx, "list", "-m", "-f", "{{.Dir}}", module)
	if err != nil {
		return "", err
	}
	original, changed, overlay := filepath.Join(root, p.file), filepath.Join(dir, "planted.go"), filepath.Join(dir, "overlay.json")
	source, err := os.ReadFile(original)
	if err != nil {
		return "", err
	}
	if count := strings.Count(string(source), p.old); count != 1 {
		return "", fmt.Errorf("the bug cannot be planted: %s has %q %d times", p.file, p.old, count)
	}
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {original: changed}})
	return overlay, errors.Join(err, os.WriteFile(changed, []byte(strings.Replace(string(source), p.old, p.new, 1)), 0o600), os.WriteFile(overlay, replacements, 0o600))
}
