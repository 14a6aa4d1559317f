package main

import (
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func wantOverload(t *testing.T, contenders string, rows int) {
	t.Helper()
	results := run(t, "queues --scenarios=double --rounds=1 --round-length=100ms --contenders="+contenders)
	for _, row := range wantTable(t, results, "queues-double-unpinned", rows, "unloaded_p99_ms", "load_cpu_percent").Rows {
		// More than the capacity would mean that the slots limit nothing.
		if row.Values["errors"] != 0 || row.Values["in_time_percent"] > 100 {
			t.Errorf("%s has %v", row.Name, row.Values)
		}
	}
	wantTable(t, results, "queues-double-unpinned-memory", rows, "rss_mib_at_0", "rss_mib_at_100")
}

func TestQueues(t *testing.T) {
	wantOverload(t, "weft,net/http,net/http-shedding", 3)
	wantTable(t, run(t, "queues --scenarios=cost --contenders=weft"), "queues-cost-unpinned", 4, "score_per_s", "server_cpu_us_each")
}

func TestHAProxyQueue(t *testing.T) {
	testenv.Program(t, "haproxy")
	wantOverload(t, "haproxy", 1)
}
