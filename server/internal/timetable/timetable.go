// Package timetable decides when a schedule ticks and which ticks run. It reads no clock.
package timetable

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/netresearch/go-cron"
)

const (
	syntax = cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.Extended | cron.DowOrDom
	// searchYears spans the longest wait for any day, which is for a fifth Monday in February.
	searchYears = 41
	allHours    = 1<<24 - 1
	// longestShift bounds how far a zone's clocks have ever moved at once.
	longestShift = 25 * time.Hour
)

// Timetable is a cron expression in a time zone.
//
// The library loses ticks, or doubles them, where a zone's offset changes. So it sees only
// readings of the wall clock, written as UTC, and this package maps those to instants.
type Timetable struct {
	expression string
	readings   *cron.SpecSchedule
	zone       *time.Location
}

// Parse reads an expression and the name of a zone.
func Parse(expression, zone string) (*Timetable, error) {
	if zone == "" || zone == "Local" {
		return nil, errors.New(`name a time zone, such as "UTC" or "Europe/Berlin", since the hosts' own may differ`)
	}
	location, err := time.LoadLocation(zone)
	if err != nil {
		return nil, fmt.Errorf(`%w; if the name is right, this host lacks the zone database: add import _ "time/tzdata" to the program`, err)
	}
	expression = strings.Join(strings.Fields(expression), " ")
	if strings.Contains(expression, "=") {
		return nil, fmt.Errorf("%q has a time zone in it; give that apart", expression)
	}
	parsed, err := cron.MustNewParser(syntax).Parse(expression)
	if err != nil {
		return nil, fmt.Errorf("%q is not a cron expression: %w", expression, err)
	}
	readings, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, fmt.Errorf(`%q names no times of day; write an interval like "*/5 * * * *"`, expression)
	}
	readings.Location, readings.MaxSearchYears = time.UTC, searchYears
	if readings.Next(time.Unix(0, 0)).IsZero() {
		return nil, fmt.Errorf("%q matches no day", expression)
	}
	return &Timetable{expression, readings, location}, nil
}

func (t *Timetable) String() string { return t.expression + " in " + t.zone.String() }

// Zone returns the time zone.
func (t *Timetable) Zone() *time.Location { return t.zone }

// Next returns the first tick after an instant.
//
// An expression that covers every hour ticks whenever the wall clock matches. Any other ticks when
// the clock first reaches a time that matches: at the end of a gap, and only once in a repeat.
func (t *Timetable) Next(after time.Time) time.Time {
	after = after.Truncate(time.Second)
	hourly := t.readings.Hour&allHours == allHours
	reading := t.readings.Next(t.furthestReading(after))
	for from := after.Add(time.Second); ; {
		offset, end := t.span(from)
		if hourly {
			reading = t.readings.Next(from.Add(offset - time.Second))
		}
		if tick := reading.Add(-offset); end.IsZero() || tick.Before(end) {
			return latest(tick, from).In(t.zone)
		}
		from = end
	}
}

// furthestReading returns the latest that the wall clock has shown up to an instant.
func (t *Timetable) furthestReading(until time.Time) (reading time.Time) {
	for from := until.Add(-longestShift); ; {
		offset, end := t.span(from)
		if end.IsZero() || end.After(until) {
			return latest(reading, until.Add(offset))
		}
		reading, from = latest(reading, end.Add(offset-time.Second)), end
	}
}

// span returns the zone's offset at an instant, and a later one before which that does not change, or zero if it never does.
func (t *Timetable) span(at time.Time) (offset time.Duration, end time.Time) {
	local := at.In(t.zone)
	_, seconds := local.Zone()
	// Where a zone goes on by a rule, package time ends its last span of a leap year a day early.
	if _, end = local.ZoneBounds(); !end.IsZero() && !end.After(at) {
		end = end.Add(24 * time.Hour)
	}
	return time.Duration(seconds) * time.Second, end
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
