package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/weft/weft/internal/pgserver"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/tools/faults/internal/lab"
)

func TestMain(m *testing.M) {
	if lab.Inside() { // its programs are built
		m.Run()
		return
	}
	systemtest.Main(m)
}

func needLab(t *testing.T) {
	t.Helper()
	if _, err := pgserver.Programs(); err != nil {
		testenv.Skip(t, err.Error())
	}
	if err := lab.Available(); err != nil {
		testenv.Skip(t, err.Error())
	}
	t.Parallel()
}

func TestAShortRun(t *testing.T) {
	needLab(t)
	logs := filepath.Join(t.TempDir(), "logs")
	output, err := exec.Command(systemtest.BuildPlain(t, "tools/faults"), "--seed=1", "--faults=10", "--logs", logs,
		"--weft", systemtest.BuildPlain(t, "cmd/weft"), "--subject", systemtest.BuildPlain(t, "tools/faults/subject")).CombinedOutput()
	if err != nil {
		paths, _ := filepath.Glob(logs + "/*.log") // the pattern is valid
		for _, path := range paths {
			log := testenv.Must(os.ReadFile(path))
			t.Logf("%s:\n%s", filepath.Base(path), log[max(len(log)-4000, 0):])
		}
		t.Fatalf("%v\n%s", err, output)
	}
	systemtest.Contains(t, string(output), "10 faults in ", "operations checked by porcupine", "daemon and session reads checked", "Seed 1 passed.")
}

func TestASeedDecidesThePlan(t *testing.T) {
	episodes := plan(7, 1000, 3)
	if !reflect.DeepEqual(episodes, plan(7, 1000, 3)) || reflect.DeepEqual(episodes, plan(8, 1000, 3)) {
		t.Error("the plan does not follow from the seed")
	}
	if short := plan(7, 100, 3); !reflect.DeepEqual(short[:len(short)-1], episodes[:len(short)-1]) {
		t.Error("a shorter run is not the beginning of a longer one")
	}
	total, seen := 0, map[*kind]bool{}
	for _, e := range episodes {
		for _, f := range e.faults {
			total, seen[f.kind] = total+1, true
		}
	}
	if total != 1000 || len(seen) != len(kinds) {
		t.Errorf("it has %d faults of %d kinds", total, len(seen))
	}
}

func TestEveryBugCanStillBePlanted(t *testing.T) {
	for name, p := range plants {
		if _, err := p.overlay(t.Context(), t.TempDir()); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
