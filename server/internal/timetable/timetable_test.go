package timetable

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/testenv"
)

func at(text string) time.Time { return testenv.Must(time.Parse(time.RFC3339, text)) }

func TestTicks(t *testing.T) {
	for _, c := range []struct{ expression, zone, ticks string }{ // the first instant is the start
		{"30 2 * * *", "Europe/Berlin", "2027-03-27T12:00:00Z 2027-03-28T03:00:00+02:00 2027-03-29T02:30:00+02:00"},
		{"0,30 2,3 * * *", "Europe/Berlin", "2027-03-27T12:00:00Z 2027-03-28T03:00:00+02:00 2027-03-28T03:30:00+02:00"},
		{"30 2 * * *", "Europe/Berlin", "2027-10-30T12:00:00Z 2027-10-31T02:30:00+02:00 2027-11-01T02:30:00+01:00"},
		{"30 * * * *", "Europe/Berlin", "2027-03-28T00:45:00Z 2027-03-28T03:30:00+02:00"},
		{"30 * * * *", "Europe/Berlin", "2027-10-31T00:00:00Z 2027-10-31T02:30:00+02:00 2027-10-31T02:30:00+01:00"},
		{"0 12 * * *", "Pacific/Apia", "2011-12-29T23:00:00Z 2011-12-31T00:00:00+14:00 2011-12-31T12:00:00+14:00"},
		{"0 12 * * *", "Europe/Berlin", "2040-12-30T12:00:00Z 2040-12-31T12:00:00+01:00 2041-01-01T12:00:00+01:00"},
		{"0 0 29 2 *", "UTC", "2096-03-01T00:00:00Z 2104-02-29T00:00:00Z"},
		{"0 0 13 * 7", "UTC", "2027-01-09T00:00:00Z 2027-01-10T00:00:00Z 2027-01-13T00:00:00Z"},
		{"0 18 L * *", "UTC", "2028-02-01T00:00:00Z 2028-02-29T18:00:00Z 2028-03-31T18:00:00Z"},
		{"0 18 LW * *", "UTC", "2027-01-01T00:00:00Z 2027-01-29T18:00:00Z"},
		{"0 9 * * FRI#3", "UTC", "2027-01-01T00:00:00Z 2027-01-15T09:00:00Z"},
		{"0 9 * * FRI#L", "UTC", "2027-01-01T00:00:00Z 2027-01-29T09:00:00Z"},
		{"*/10 * * * * *", "UTC", "2027-01-01T00:00:09.9Z 2027-01-01T00:00:10Z 2027-01-01T00:00:20Z"},
		{"@weekly", "Asia/Kathmandu", "2027-01-01T00:00:00Z 2027-01-03T00:00:00+05:45"},
	} {
		table, ticks := testenv.Must(Parse(c.expression, c.zone)), strings.Fields(c.ticks)
		for i, want := range ticks[1:] {
			if got := table.Next(at(ticks[i])).Format(time.RFC3339); got != want {
				t.Errorf("%v after %s: got %s, want %s", table, ticks[i], got, want)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range [][3]string{
		{"* * * * *", "", "name a time zone"}, {"* * * * *", "Local", "name a time zone"}, {"* * * * *", "Mars/Olympus", "time/tzdata"},
		{"", "UTC", "not a cron"}, {"* * * *", "UTC", "not a cron"}, {"60 * * * *", "UTC", "not a cron"}, {"*/0 * * * *", "UTC", "not a cron"},
		{"0 0 30 2 *", "UTC", "matches no day"}, {"@every 5m", "UTC", "no times of day"}, {"TZ=UTC * * * * *", "UTC", "give that apart"},
		{", * * * *", "UTC", `", * * * *"`},
	} {
		if _, err := Parse(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q in %q: %v", c[0], c[1], err)
		}
	}
}

// The model watches a wall clock minute by minute, around a change of the zone's offset.
func TestNextAgreesWithAWallClock(t *testing.T) {
	zones := []string{"Europe/Berlin", "America/Sao_Paulo", "America/Havana", "Australia/Lord_Howe", "Pacific/Apia", "Antarctica/Troll", "Africa/Casablanca"}
	rapid.Check(t, func(t *rapid.T) {
		some := func(name string, most int) ([]int, string) {
			values := rapid.SliceOfNDistinct(rapid.IntRange(0, most), 1, 4, rapid.ID).Draw(t, name)
			return values, strings.ReplaceAll(strings.Trim(fmt.Sprint(values), "[]"), " ", ",")
		}
		minutes, minuteField := some("minutes", 59)
		hours, hourField := some("hours", 23)
		hourly := rapid.Bool().Draw(t, "hourly")
		if hourly {
			hourField = "*"
		}
		table := testenv.Must(Parse(minuteField+" "+hourField+" * * *", rapid.SampledFrom(zones).Draw(t, "zone")))
		day := time.Date(rapid.IntRange(2005, 2060).Draw(t, "year"), time.Month(rapid.IntRange(1, 12).Draw(t, "month")), 1, 0, 0, 0, 0, table.zone)
		if _, change := day.ZoneBounds(); !change.IsZero() && change.Year() < 2100 {
			day = change.Truncate(time.Minute)
		}
		read := func(now time.Time) time.Time { return at(now.In(table.zone).Format("2006-01-02T15:04:05") + "Z") }
		matches := func(clock time.Time) bool {
			return slices.Contains(minutes, clock.Minute()) && (hourly || slices.Contains(hours, clock.Hour()))
		}
		start := day.Add(-26 * time.Hour)
		froms, reached := []time.Time{start}, read(start)
		for now := start.Add(time.Minute); now.Before(day.Add(26 * time.Hour)); now = now.Add(time.Minute) {
			clock := read(now)
			ticks := hourly && matches(clock)
			for !hourly && reached.Before(clock) {
				reached = reached.Add(time.Minute)
				ticks = ticks || matches(reached)
			}
			if ticks {
				for _, from := range append(froms, now.Add(-time.Nanosecond)) {
					if got := table.Next(from); !got.Equal(now) {
						t.Fatalf("%v after %v: got %v, want %v", table, from, got, now)
					}
				}
				froms = nil
			}
			if ticks || now.Minute()%20 == 0 {
				froms = append(froms, now)
			}
		}
	})
}
