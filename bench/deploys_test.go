package main

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func TestDeploys(t *testing.T) {
	app := filepath.Join(t.TempDir(), "app")
	if output, err := testenv.GoBuild("-ldflags=-s -w", "-o", app, "./weft-bench-app").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	size := strconv.FormatInt(testenv.Must(os.Stat(app)).Size()/1e6+2, 10)
	results := run(t, "deploys --scenarios=start,deploy,latency --rounds=1 --app="+app+" --size-mb="+size)
	wantTable(t, results, "deploys-start-unpinned", 3, "ms")
	wantTable(t, results, "deploys-deploy-unpinned", 2, "ms")
	wantTable(t, results, "deploys-latency-unpinned", 2, "p99_us", "requests")
}
