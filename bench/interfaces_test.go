package main

import (
	"strings"
	"testing"
)

func TestInterfaces(t *testing.T) {
	table := run(t, "interfaces --features=locks --sizes=1 --rounds=1 --round-length=1ns").Tables[0]
	wantTable(t, run(t, "interfaces --features=cache --match=Get --rounds=1 --round-length=1ns"), "interfaces", 3, "small_us", "large_us", "growth")
	for _, via := range []string{"Go client", "server/app", "HTTP API", "CLI"} {
		if !strings.Contains(table.Markdown(), "Lock and unlock, bytes of key: "+via) {
			t.Errorf("no lock was timed through %s in\n%s", via, table.Markdown())
		}
	}
}
