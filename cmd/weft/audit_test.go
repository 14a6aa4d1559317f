package main

import (
	"testing"
	"time"
)

func TestPastMomentTakesAgesAndTimes(t *testing.T) {
	nine := time.Date(2027, 1, 31, 9, 0, 0, 0, time.Local)
	for text, want := range map[string]time.Time{
		"7d": time.Now().Add(-7 * 24 * time.Hour), "2027-01-31 09:00": nine, "2027-01-31 09:00:00": nine, "2027-01-31T09:00:00": nine,
		"2027-01-31 09:00:00Z": time.Date(2027, 1, 31, 9, 0, 0, 0, time.UTC), "-7d": {}, "d": {}, "31/01/2027": {},
	} {
		var got pastMoment
		if err := got.Set(text); (err != nil) != want.IsZero() || time.Time(got).Sub(want).Abs() > time.Minute {
			t.Errorf("%s is %v, %v", text, time.Time(got), err)
		}
	}
}
