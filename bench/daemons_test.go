package main

import (
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func TestDaemons(t *testing.T) {
	results := run(t, "daemons --scenarios=medium,idle,crash --rounds=1 --contenders=weft --idle-daemons=100 --idle-time=20ms --crash-daemons=100")
	wantTable(t, results, "daemons-medium-unpinned", 1, ratesAndCosts...)
	wantTable(t, results, "daemons-idle-unpinned", 5, "pss_mib_without", "pss_mib_with")
	wantTable(t, results, "daemons-crash-unpinned", 3, "ms")
}

func TestRedisStreams(t *testing.T) {
	testenv.Program(t, "redis-server")
	wantTable(t, run(t, "daemons --scenarios=parallel --contenders=redis"), "daemons-parallel-unpinned", 1, ratesAndCosts...)
}
