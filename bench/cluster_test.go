package main

import (
	"testing"

	"github.com/weft/weft/internal/pgserver"
	"github.com/weft/weft/internal/testenv"
)

func TestCluster(t *testing.T) {
	if _, err := pgserver.Programs(); err != nil {
		testenv.Skip(t, err.Error())
	}
	testenv.Program(t, "etcd")
	results := run(t, "cluster --scenarios=single,failover --rounds=1")
	wantTable(t, results, "cluster-single-unpinned", 3, ratesAndCosts...)
	wantTable(t, results, "cluster-failover-unpinned", 3, "ms")
}
