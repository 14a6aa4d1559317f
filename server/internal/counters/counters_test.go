package counters

import (
	"strings"
	"testing"
)

// Applications built with an earlier version write these columns.
func TestColumnsArePinned(t *testing.T) {
	names := "heartbeat requests active panics connections accepted queued streams refused malformed timed_out bad_gateway resent log_lines_dropped calls unrouted"
	columns := map[string]int{}
	for column, name := range strings.Fields(names) {
		columns[name] = column
	}
	for _, table := range []map[string]int{ICM, Worker, {"heartbeat": Heartbeat}} {
		for name, column := range table {
			if want, pinned := columns[name]; !pinned || column != want {
				t.Errorf("%s is column %d; new columns go at the end, and into this test", name, column)
			}
		}
	}
}
