// Package systemtest runs the real weft command and real applications for
// end-to-end tests. A package that uses it calls Main from its TestMain.
package systemtest

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
)

const module = "github.com/weft/weft"

var (
	binDir string
	builds sync.Map // of func() error, by the binary's path
)

// Main runs a package's tests and removes the programs that they built.
func Main(m *testing.M) {
	// Commands must not find the developer's own system.
	for _, name := range []string{"WEFT_DIR", "WEFT_CENTRAL", "WEFT_TOKEN", "WEFT_TOKEN_FILE", "WEFT_DATABASE"} {
		os.Unsetenv(name)
	}
	var err error
	if binDir, err = os.MkdirTemp("", "weft-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

// Build compiles a main package of this module, such as "cmd/weft", once, and
// returns its path. It has the race detector if the test has.
func Build(tb testing.TB, pkg string) string {
	tb.Helper()
	info, _ := debug.ReadBuildInfo()
	return build(tb, pkg, slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}))
}

// BuildPlain is Build without the race detector, which multiplies memory use.
func BuildPlain(tb testing.TB, pkg string) string {
	tb.Helper()
	return build(tb, pkg, false)
}

func build(tb testing.TB, pkg string, race bool) string {
	tb.Helper()
	if binDir == "" {
		tb.Fatal("call systemtest.Main from TestMain")
	}
	raceFlag := fmt.Sprintf("-race=%t", race)
	binary := filepath.Join(binDir, raceFlag[1:], pkg, path.Base(pkg))
	once, _ := builds.LoadOrStore(binary, sync.OnceValue(func() error {
		output, err := exec.Command("go", "build", raceFlag, "-buildvcs=false", "-ldflags=-s -w", "-o", binary, module+"/"+pkg).CombinedOutput()
		if err != nil {
			return fmt.Errorf("building %s: %w\n%s", pkg, err, output)
		}
		return nil
	}))
	if err := once.(func() error)(); err != nil {
		tb.Fatal(err)
	}
	return binary
}
