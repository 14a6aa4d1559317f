package main

import (
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func TestCache(t *testing.T) {
	results := run(t, "cache --scenarios=hit,write-medium,memory --rounds=1 --contenders=weft,otter-ttl --entries=100")
	wantTable(t, results, "cache-hit-unpinned", 2, "ns")
	wantTable(t, results, "cache-write-medium-unpinned", 2, "ns")
	wantTable(t, results, "cache-memory-unpinned", 2, "pss_mib", "loads")
	wantTable(t, run(t, "cache --scenarios=ratio --requests=2000 --contenders=weft"), "cache-ratio-unpinned", 5, "weft_percent", "otter_percent")
}

func TestRedisAsACache(t *testing.T) {
	testenv.Program(t, "redis-server")
	wantTable(t, run(t, "cache --scenarios=large --rounds=1 --contenders=redis"), "cache-large-unpinned", 1, "ns")
}
