package main

import (
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func TestTelemetry(t *testing.T) {
	testenv.Root(t, "to load eBPF programs")
	wantTable(t, run(t, "telemetry"), "telemetry-cost-unpinned", 4, "score_per_s", "server_cpu_us_each")
}
