package client_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
)

const freePorts = `[central]
address = "127.0.0.1:0"
admin_address = "127.0.0.1:0"
`

// TestMain runs "weft central" for the examples. The client's own tests are
// beside the server, in server/internal/central.
func TestMain(m *testing.M) {
	if err := runWithCentral(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runWithCentral(m *testing.M) error {
	home, err := os.MkdirTemp("", "weft-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	if output, err := testenv.GoBuild("-ldflags=-s -w", "-o", home, "../cmd/weft").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	if err := os.WriteFile(filepath.Join(home, "weft.toml"), []byte(freePorts), 0o600); err != nil {
		return err
	}
	central := exec.Command(filepath.Join(home, "weft"), "central", "--dir", home)
	central.Dir, central.SysProcAttr = home, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := central.Start(); err != nil {
		return err
	}
	defer func() {
		_ = central.Process.Signal(syscall.SIGTERM) // it may have failed to start
		_ = central.Wait()
	}()
	for deadline := time.Now().Add(testenv.Patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(filepath.Join(home, "central.sock")); err == nil {
			break
		}
	}
	token, err := os.ReadFile(filepath.Join(home, "client.token"))
	if err != nil {
		return err
	}
	os.Setenv("WEFT_TOKEN", string(token))
	os.Setenv("WEFT_CENTRAL", "unix:"+filepath.Join(home, "central.sock"))
	m.Run()
	return nil
}
