package controller

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const (
	tailLines    = 20
	tailLineSize = 1024

	stacksDir      = "stacks"
	maxStacksSize  = 64 << 20
	maxStacksFiles = 20
)

// stderrTail remembers what explains the end of a process.
type stderrTail struct {
	mu    sync.Mutex
	lines [tailLines][]byte
	count int
	crash string // the runtime's first line, which a long trace pushes out of lines

	stacks     *os.File
	stacksSize int
}

// add notes a line, and reports whether it should be shown as well.
func (t *stderrTail) add(line []byte) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stacks != nil {
		if t.stacksSize += len(line) + 1; t.stacksSize <= maxStacksSize {
			_, _ = t.stacks.Write(append(bytes.Clone(line), '\n')) // a full disk only cuts the file short
		}
		return false
	}
	line = line[:min(len(line), tailLineSize)]
	slot := &t.lines[t.count%tailLines]
	*slot, t.count = append((*slot)[:0], line...), t.count+1
	if bytes.HasPrefix(line, []byte("panic: ")) || bytes.HasPrefix(line, []byte("fatal error: ")) {
		t.crash = string(line)
	}
	return true
}

// keepStacks sends all further lines to a new file, and removes the oldest such files.
func (t *stderrTail) keepStacks(stateDir, name string) error {
	dir, err := filepath.Abs(filepath.Join(stateDir, stacksDir))
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return err
	}
	kept, _ := os.ReadDir(dir) // sorted by name, which is by time
	for _, old := range kept[:max(len(kept)-maxStacksFiles+1, 0)] {
		os.Remove(filepath.Join(dir, old.Name()))
	}
	stamp := time.Now().UTC().Format("20060102T150405.000")
	file, err := os.OpenFile(filepath.Join(dir, stamp+"-"+strings.ReplaceAll(name, "/", "-")+".txt"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.stacks = file
	}
	return err
}

func (t *stderrTail) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stacks.Close() // harmless if nil
}

func (t *stderrTail) summary() (lines []string, crash, stacksPath string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines = []string{}
	for i := max(t.count-tailLines, 0); i < t.count; i++ {
		lines = append(lines, string(t.lines[i%tailLines]))
	}
	if t.stacks != nil {
		stacksPath = t.stacks.Name()
	}
	return lines, t.crash, stacksPath
}
