package main

import (
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func TestSessions(t *testing.T) {
	results := run(t, "sessions --scenarios=write,inactive --contenders=weft --active-sessions=20 --inactive-sessions=100")
	wantTable(t, results, "sessions-write-unpinned", 1, ratesAndCosts...)
	wantTable(t, results, "sessions-inactive-unpinned", 3, "pss_mib_without", "pss_mib_with")
}

func TestSCS(t *testing.T) {
	testenv.Program(t, "redis-server")
	wantTable(t, run(t, "sessions --scenarios=read --contenders=scs --active-sessions=20"), "sessions-read-unpinned", 1, ratesAndCosts...)
}
