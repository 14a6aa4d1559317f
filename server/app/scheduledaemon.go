package app

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"strconv"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/internal/timetable"
)

const tickTimer = "tick"

// scheduleDaemon keeps a timetable.Plan as its saved state, and a timer for the next tick.
type scheduleDaemon struct{ DaemonBase }

func (scheduleDaemon) OnAccept(*DaemonContext) error {
	return errors.New("a schedule starts by itself, in a release that calls app.Schedule")
}

func (scheduleDaemon) OnStart(c *DaemonContext) error { return withPlan(c, nil) }

func (scheduleDaemon) OnRestart(c *DaemonContext) error { return withPlan(c, nil) }

func (scheduleDaemon) OnMessage(c *DaemonContext, _ DaemonMessage) error { return c.Reply(*c.Saved()) }

// OnTimer lets a run's failure be the event's, so that it is counted and shown like any daemon's.
func (scheduleDaemon) OnTimer(c *DaemonContext, timer DaemonTimer) error {
	return withPlan(c, func(s *scheduled, plan *timetable.Plan) error {
		if !timer.Due.Equal(plan.Next) { // a parked timer that was retried, of a tick that is over
			return nil
		}
		if !plan.Due(s.timetable, time.Now(), timer.Attempts, s.patience) {
			return nil
		}
		if err := s.job(c, Tick{Time: plan.Next.In(s.timetable.Zone()), Token: c.Token()}); err != nil {
			return err
		}
		plan.End(s.timetable, time.Now(), timetable.Succeeded)
		return nil
	})
}

// OnError ends a tick that has failed, before its timer could fire again.
func (scheduleDaemon) OnError(c *DaemonContext, failure client.DaemonFailure) error {
	return withPlan(c, func(s *scheduled, plan *timetable.Plan) error {
		interrupted := failure.Code == protocol.DaemonFailureWorkerDied && !failure.Parked
		if failure.Event == protocol.DaemonEventTimer.String() && !interrupted && !plan.Next.After(failure.Time) {
			log.Printf("weft: the run of the schedule %s for %s failed: %q", s.name, s.format(plan.Next), failure.Reason)
			plan.End(s.timetable, time.Now(), timetable.Failed)
		}
		return nil
	})
}

// withPlan brings the plan up to this release's timetable, lets change change it, and saves it.
// The timer is left alone unless the plan has moved on, since setting it forgets its attempts.
func withPlan(c *DaemonContext, change func(*scheduled, *timetable.Plan) error) error {
	s := findSchedule(c.Name())
	if s == nil {
		return fmt.Errorf("this release has no schedule %q", c.Name())
	}
	plan, err := loadPlan(*c.Saved())
	if err != nil {
		return fmt.Errorf("the schedule's state is damaged; weft daemon stop --force starts it afresh: %w", err)
	}
	armed := plan.Next
	if plan.Adopt(s.timetable, time.Now()); change != nil {
		if err := change(s, &plan); err != nil {
			return err
		}
	}
	if *c.Saved() = s.save(plan); plan.Next.Equal(armed) {
		return nil
	}
	return c.SetTimerAt(tickTimer, plan.Next, pcp.Message{})
}

func (s *scheduled) format(tick time.Time) string {
	return tick.In(s.timetable.Zone()).Format(time.RFC3339)
}

func (s *scheduled) save(plan timetable.Plan) (saved pcp.Message) {
	saved.Set("timetable", plan.Timetable)
	saved.Set("next", s.format(plan.Next))
	if plan.CatchesUp {
		saved.Set("catches_up", "true")
	}
	if plan.Outcome != "" {
		saved.Set("last", s.format(plan.Last))
		saved.Set("outcome", string(plan.Outcome))
	}
	saved.Set("skipped", strconv.FormatUint(plan.Skipped, 10))
	return saved
}

func loadPlan(saved pcp.Message) (plan timetable.Plan, err error) {
	plan.Timetable, plan.Outcome = saved.Get("timetable"), timetable.Outcome(saved.Get("outcome"))
	_, plan.CatchesUp = saved.Lookup("catches_up")
	plan.Skipped, err = strconv.ParseUint(cmp.Or(saved.Get("skipped"), "0"), 10, 64)
	for name, tick := range map[string]*time.Time{"next": &plan.Next, "last": &plan.Last} {
		if text, found := saved.Lookup(name); found {
			err = cmp.Or(err, tick.UnmarshalText([]byte(text)))
		}
	}
	return plan, err
}
