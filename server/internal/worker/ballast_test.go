//go:build linux

package worker

import "testing"

func TestBallastYieldsToTheOperatorsPace(t *testing.T) {
	for _, test := range []struct {
		percent, limit string
		want           int
	}{{"", "", ballastSize}, {"100", "", 0}, {"", "64MiB", 0}} {
		t.Setenv("GOGC", test.percent)
		t.Setenv("GOMEMLIMIT", test.limit)
		if got := len(newBallast()); got != test.want {
			t.Errorf("with GOGC=%q and GOMEMLIMIT=%q the ballast has %d bytes, not %d", test.percent, test.limit, got, test.want)
		}
	}
}
