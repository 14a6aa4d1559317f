// Package testenv gives tests what they need from the machine: other programs,
// privileges, and a way to wait for a condition.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// Skip skips the test for the given reason, or fails it where WEFT_NO_SKIP is
// set, as it is in CI.
func Skip(tb testing.TB, reason string) {
	tb.Helper()
	if os.Getenv("WEFT_NO_SKIP") != "" {
		tb.Fatalf("WEFT_NO_SKIP is set and this test cannot run: %s", reason)
	}
	tb.Skip(reason)
}

// Program returns the path of an installed program, and skips the test without it.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Skip(tb, "needs "+name+" on PATH")
	}
	return path
}

// Root skips the test unless it runs as root.
func Root(tb testing.TB, why string) {
	tb.Helper()
	if os.Geteuid() != 0 {
		Skip(tb, "needs root "+why)
	}
}

// Descriptors skips the test unless a process may open this many files.
func Descriptors(tb testing.TB, needed uint64) {
	tb.Helper()
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil || files.Cur < needed {
		Skip(tb, fmt.Sprintf("needs a hard limit of %d open files", needed))
	}
}

// Patience bounds every wait in a test. It is long because only a failing test spends it.
const Patience = 60 * time.Second

// Eventually waits until condition holds and fails the test if it never does.
func Eventually(tb testing.TB, what string, condition func() bool) {
	tb.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		began := time.Now()
		if condition() {
			return
		}
		if time.Now().After(deadline) {
			tb.Fatalf("waited %v for %s", Patience, what)
		}
		// A costly condition, such as a command, would take the processor from what it waits for.
		time.Sleep(pause + min(2*time.Since(began), 200*time.Millisecond))
	}
}
