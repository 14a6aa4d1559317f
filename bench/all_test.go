package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFailingSuiteStopsNoOtherAndResultsRenderAgain(t *testing.T) {
	dir := t.TempDir()
	// Of the two, only footprint needs weft.
	output, err := harness(t, "all --suites=footprint,ring --weft=/no/weft --round-length=1ms --out="+dir).CombinedOutput()
	if err == nil || !strings.Contains(string(output), "suite footprint: exit status 1") {
		t.Fatalf("got %v\n%s", err, output)
	}
	page, err := plain(t, "report "+dir+" --plots="+dir).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, page)
	}
	for _, want := range []string{"## ring\n", "`weft-bench ring --placement=unpinned --round-length=1ms --rounds=2 ", "**The suite failed:**", "ring.svg)"} {
		if !strings.Contains(string(page), want) {
			t.Errorf("the page lacks %q:\n%s", want, page)
		}
	}
	if plot, err := os.ReadFile(filepath.Join(dir, "ring.svg")); err != nil || !strings.Contains(string(plot), "1 MiB") {
		t.Errorf("the plot lacks a row: %v", err)
	}
}
