// Package systemtest runs the real weft command and real applications for
// end-to-end tests. A package that uses it calls Main from its TestMain.
package systemtest

import (
	_ "embed" // for unchecked
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/testenv"
)

const module = "github.com/weft/weft"

// envPrograms names a directory, empty at the start of a run, in which test packages share the programs that they build.
const envPrograms = "WEFT_TEST_PROGRAMS"

// unchecked are spared the race detector, under which they take seconds for each release. The Makefile
// reads the list too, so that compiled packages are shared. None may use sync.Map, as SQLite's driver
// does: the linker could give its unchecked copy to everybody, which makes false reports.
//
//go:embed unchecked.txt
var unchecked string

var (
	binDir   string
	allPlain bool
	builds   sync.Map // of func() error, by the binary's path
)

// Main runs a package's tests and removes the programs that they built.
func Main(m *testing.M) {
	// Commands must not find the developer's own system.
	for _, name := range []string{"WEFT_DIR", "WEFT_CENTRAL", "WEFT_TOKEN", "WEFT_TOKEN_FILE", "WEFT_DATABASE"} {
		os.Unsetenv(name)
	}
	if binDir = os.Getenv(envPrograms); binDir == "" {
		binDir = testenv.Must(os.MkdirTemp("", "weft-test-"))
		defer os.RemoveAll(binDir)
	}
	os.Unsetenv(envPrograms)
	m.Run()
}

// MainPlain is Main for tests whose programs do without the race detector, since other tests run the same code under it.
func MainPlain(m *testing.M) {
	allPlain = true
	Main(m)
}

// Build compiles a main package of this module, such as "cmd/weft", once, and
// returns its path. It has the race detector if the test has.
func Build(tb testing.TB, pkg string) string {
	tb.Helper()
	info, _ := debug.ReadBuildInfo()
	return build(tb, pkg, !allPlain && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}))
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
	binary := filepath.Join(binDir, fmt.Sprint("race=", race), pkg, path.Base(pkg))
	once, _ := builds.LoadOrStore(binary, sync.OnceValue(func() error { return goBuild(pkg, binary, race) }))
	if err := once.(func() error)(); err != nil {
		tb.Fatal(err)
	}
	return binary
}

// goBuild leaves a binary that exists alone. Go would touch it, which other packages' systems would take for a change.
func goBuild(pkg, binary string, race bool) error {
	if err := os.MkdirAll(filepath.Dir(binary), 0o755); err != nil {
		return err
	}
	turn, err := os.Open(filepath.Dir(binary))
	if err != nil {
		return err
	}
	defer turn.Close()
	if err := syscall.Flock(int(turn.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	if _, err := os.Stat(binary); err == nil {
		return nil
	}
	cmd := testenv.GoBuild("-ldflags=-s -w", "-o", binary)
	if race {
		cmd.Args, cmd.Env = append(cmd.Args, "-race"), nil // which needs cgo
		for pattern := range strings.FieldsSeq(unchecked) {
			cmd.Args = append(cmd.Args, "-gcflags="+pattern+"=-race=false -d=checkptr=0")
		}
	}
	cmd.Args = append(cmd.Args, module+"/"+pkg)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", pkg, err, output)
	}
	return nil
}
