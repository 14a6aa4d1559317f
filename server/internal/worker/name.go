//go:build linux

package worker

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/control"
)

// binaryFD is the descriptor from which a worker of another user was executed.
const binaryFD = control.LifelineFD + 1

// The kernel has named such a process after that number.
func init() {
	if !supervised {
		return
	}
	if name, _ := os.ReadFile("/proc/self/comm"); string(bytes.TrimSpace(name)) == strconv.Itoa(binaryFD) {
		unix.CloseOnExec(binaryFD)
		_ = os.WriteFile("/proc/self/comm", []byte(filepath.Base(os.Args[0])), 0) // the name is only for people
	}
}
