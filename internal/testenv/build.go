package testenv

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// GoBuild is "go build" as the Makefile runs it, without cgo, so that compiled packages are shared.
func GoBuild(args ...string) *exec.Cmd {
	cmd := exec.Command("go", append([]string{"build", "-buildvcs=false"}, args...)...)
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0")
	return cmd
}

// WriteProgram writes a file that can be run at once. After os.WriteFile, a child that another
// test has forked may still have the file open, which makes it busy and look unfinished.
func WriteProgram(tb testing.TB, path string, content []byte) {
	tb.Helper()
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	Check(tb, os.WriteFile(path, content, 0o700))
}
