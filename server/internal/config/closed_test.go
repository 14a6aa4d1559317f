package config

import (
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/testenv"
)

func TestClosedWorkingDirectoryHasNoFile(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Cleanup(func() { testenv.Check(t, os.Chmod(dir, 0o700)) })
	testenv.Check(t, os.WriteFile(DefaultFile, nil, 0))
	load := func(path string) error {
		result := make(chan error)
		go func() {
			runtime.LockOSThread() // for good, as it loses root's power over files
			var none [2]unix.CapUserData
			err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
			if err == nil {
				_, err = Load(path)
			}
			result <- err
		}()
		return <-result
	}
	if load("") == nil {
		t.Error("a file that cannot be read passes for none")
	}
	testenv.Check(t, os.Chmod(dir, 0))
	testenv.Check(t, load(""))
	if load(DefaultFile) == nil {
		t.Error("a file that was named passes for none")
	}
}
