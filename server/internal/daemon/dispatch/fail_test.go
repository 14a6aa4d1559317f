package dispatch

import (
	"fmt"
	"testing"
	"time"
)

// crash replaces the only worker.
func (s *sim) crash() {
	s.workers[0].end(true)
	s.addWorker()
}

// suspects returns a system in which a message of each name, which never returns, has been in flight at two crashes.
func suspects(t *testing.T, names ...string) (s *sim, c *simSender, ids []string, bystander string) {
	s, _, c, bystander = one(t, Limits{})
	for range names {
		ids = append(ids, c.start())
	}
	for i, id := range ids {
		c.send(id, "name="+names[i], "do=block")
	}
	for range MaxAttempts - 1 {
		s.run(time.Second)
		s.crash()
	}
	return s, c, ids, bystander
}

func TestLongSuspectsHoldUpTheOtherDaemonsOnlyBriefly(t *testing.T) {
	s, c, _, bystander := suspects(t, "a", "b", "c")
	s.run(time.Second)
	c.send(bystander, "name=x")
	s.run(2 * solitude)
	s.expect("the handled", s.handled(bystander), "[x]")
	s.expect("the runs", []int{s.runs["a"], s.runs["b"], s.runs["c"]}, "[3 3 3]")
}

func TestACauseThatIsNeverAloneIsParkedToo(t *testing.T) {
	s, c, ids, bystander := suspects(t, "a", "b")
	for range mostCrashes - (MaxAttempts - 1) {
		s.expect("the parked", append(s.parked(ids[0]), s.parked(ids[1])...), "[]")
		s.run(time.Minute)
		s.crash()
	}
	c.send(ids[0], "name=next")
	s.run(time.Minute)
	s.expect("the parked", fmt.Sprint(s.parked(ids[0]), s.parked(ids[1]), s.parked(bystander)), "[a] [b] []")
	s.expect("the handled", s.handled(ids[0]), "[next]")
}

func TestALongEventDoesNotHideTheCauseOfCrashes(t *testing.T) {
	s, _, c, long := one(t, Limits{})
	culprit := c.start()
	c.send(long, "name=long", "do=block")
	s.run(time.Second)
	c.send(culprit, "name=poison", "do=crash")
	for range 2 * mostCrashes {
		if s.run(time.Minute); len(s.workers) == 0 {
			s.addWorker()
		}
	}
	s.expect("the parked", fmt.Sprint(s.parked(long), s.parked(culprit)), "[] [poison]")
}

func TestAnErrorEventThatCrashesCostsOneWorkerForEachDelay(t *testing.T) {
	s, _, c, culprit := one(t, Limits{})
	bystander := c.start()
	crashesIn := func(period time.Duration) (crashes int) {
		for end := s.x.Now.Add(period); s.x.Now < end; {
			c.send(bystander) // keeps the worker busy
			s.pass(time.Second)
			if s.run(0); len(s.workers) == 0 {
				crashes++
				s.addWorker()
			}
		}
		return crashes
	}
	c.send(culprit, "name=deadly")
	c.send(culprit, "do=fail")
	s.expect("the crashes that find the cause", crashesIn(ErrorDelay), MaxAttempts)
	s.expect("the crashes after the delay", crashesIn(ErrorDelay), 1)
}
