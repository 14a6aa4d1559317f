package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/internal/timetable"
)

// DefaultRunLimit is how long a schedule's run may take, unless it has a RunLimit.
const DefaultRunLimit = time.Hour

// scheduleClass has a daemon for each schedule, under that one's name.
const scheduleClass = "schedule"

// Tick is the occasion of a run.
type Tick struct {
	// Time is when the run was due, in the schedule's zone. It is the same at every
	// attempt, so that effects can be made to happen once.
	Time time.Time
	// Token is a fencing token, as DaemonContext.Token.
	Token uint64
}

type scheduled struct {
	name            string
	timetable       *timetable.Timetable
	job             func(context.Context, Tick) error
	limit, patience time.Duration
}

var schedules registry[*scheduled]

// ScheduleOption changes a schedule.
type ScheduleOption func(*scheduled) error

// RunLimit sets how long a run may take. Then its context is cancelled, and it has failed.
func RunLimit(limit time.Duration) ScheduleOption {
	return func(s *scheduled) error {
		s.limit = limit
		return checkPositive("RunLimit", limit)
	}
}

// SkipIfLate skips a tick whose run cannot begin within this time.
func SkipIfLate(patience time.Duration) ScheduleOption {
	return func(s *scheduled) error {
		s.patience = patience
		return checkPositive("SkipIfLate", patience)
	}
}

func checkPositive(option string, d time.Duration) error {
	if d <= 0 {
		return fmt.Errorf("%s is %v, and must be positive", option, d)
	}
	return nil
}

// Schedule runs job at each tick of a cron expression in a time zone, in one worker of the system.
//
//	app.Schedule("invoices", "30 2 * * MON-FRI", "Europe/Berlin", sendInvoices)
//
// Runs never overlap: ticks that come during one are skipped. Of the ticks that were missed while no
// worker served, the latest runs. A run that fails is not repeated, but one whose worker stops or dies is.
// docs/schedule.md has all the rules.
//
// Call it before ListenAndServe or Serve. It panics afterwards, and if an argument is malformed, the name is
// taken, or the host does not know the zone; a program that imports time/tzdata knows all.
func Schedule(name, expression, zone string, job func(context.Context, Tick) error, options ...ScheduleOption) {
	beforeServing("the schedule " + name)
	s := &scheduled{name: name, job: job, limit: DefaultRunLimit}
	if err := s.complete(expression, zone, options); err != nil {
		panic(fmt.Sprintf("weft: the schedule %q cannot be registered: %v", name, err))
	}
	if len(schedules.all()) == 0 {
		RegisterDaemon(scheduleClass, func() Daemon { return scheduleDaemon{} })
	}
	classes := daemonClasses.all()
	class := classes[slices.IndexFunc(classes, func(c *daemonClass) bool { return c.name == scheduleClass })]
	class.LimitOf = func(name string) time.Duration { return cmp.Or(findSchedule(name), s).limit }
	if err := Autostart(name, pcp.Message{})(class); err != nil {
		panic(fmt.Sprintf("weft: the schedule %q cannot be registered: %v", name, err))
	}
	schedules.add(s)
}

func (s *scheduled) complete(expression, zone string, options []ScheduleOption) (err error) {
	switch {
	case s.job == nil:
		return errors.New("its function is nil")
	case findSchedule(s.name) != nil:
		return errors.New("another has that name")
	}
	s.timetable, err = timetable.Parse(expression, zone)
	for _, option := range options {
		err = cmp.Or(err, option(s))
	}
	return cmp.Or(protocol.CheckPlainName("a schedule", s.name), err)
}

func findSchedule(name string) *scheduled {
	for _, s := range schedules.all() {
		if s.name == name {
			return s
		}
	}
	return nil
}
