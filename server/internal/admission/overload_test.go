package admission

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const step = time.Millisecond

// traffic simulates clients and handlers around a bench.
type traffic struct {
	*bench
	random   *rand.Rand
	handler  time.Duration
	patience time.Duration // of a client

	all           []*request
	settled       int // of all: those whose clients have left
	running       []*request
	inTime        int
	importantWait []time.Duration
}

func newTraffic(t *testing.T, slots int, handler, patience time.Duration) *traffic {
	return &traffic{bench: newBench(t, slots, generous()), random: rand.New(rand.NewPCG(1, 2)), handler: handler, patience: patience}
}

// run has requests arrive at random, at a rate per second. One in a hundred is important.
func (s *traffic) run(d time.Duration, rate float64) {
	next := s.now
	for end := s.now + d; s.now < end; s.advance() {
		for ; rate > 0 && next <= s.now; next += time.Duration(s.random.ExpFloat64() / rate * float64(time.Second)) {
			if len(s.all)%100 == 0 {
				s.add(High)
			} else {
				s.add(Normal)
			}
		}
	}
}

func (s *traffic) add(priority Priority) { s.all = append(s.all, s.arrive(priority)) }

func (s *traffic) advance() (finished int) {
	s.running, s.started = append(s.running, s.started...), nil
	s.now += step
	for ; s.settled < len(s.all) && s.now-s.all[s.settled].arrived >= s.patience; s.settled++ {
		s.lane.Leave(&s.all[s.settled].ticket)
	}
	for ; len(s.running) > 0 && s.now-s.running[0].began >= s.handler; finished++ {
		r := s.running[0]
		if s.running = s.running[1:]; s.now-r.arrived <= s.patience {
			s.inTime++
		}
		if r.priority == High {
			s.importantWait = append(s.importantWait, r.began-r.arrived)
		}
		r.slot.Release()
	}
	if s.now%(250*time.Millisecond) == 0 {
		s.Tick()
	}
	return finished
}

func (s *traffic) expectAllServed() {
	s.t.Helper()
	s.run(20*time.Second, 0)
	if s.inTime != len(s.all) || slices.Contains(s.events, EventOverloaded) {
		s.t.Errorf("%d of %d were served, with the events %v", s.inTime, len(s.all), s.events)
	}
}

func TestStandingOverloadLeavesRepliesInTime(t *testing.T) {
	for _, c := range []struct {
		slots             int
		handler, patience time.Duration
		factor            float64
	}{
		{32, 20 * time.Millisecond, time.Second, 1.1},
		{32, 20 * time.Millisecond, time.Second, 2},
		{32, 20 * time.Millisecond, time.Second, 10},
		{32, 20 * time.Millisecond, 100 * time.Millisecond, 2},
		{4, time.Second, 5 * time.Second, 3},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			s := newTraffic(t, c.slots, c.handler, c.patience)
			capacity, length := float64(c.slots)/c.handler.Seconds(), max(500*c.handler, 20*c.patience)
			s.run(length, c.factor*capacity)
			if share := float64(s.inTime) / (capacity * length.Seconds()); share < 0.95 {
				t.Errorf("replies in time were %.0f%% of capacity", 100*share)
			}
			slices.Sort(s.importantWait)
			if p99 := s.importantWait[len(s.importantWait)*99/100]; p99 > c.handler {
				t.Errorf("important requests waited %v", p99)
			}
			if i := slices.IndexFunc(s.all, func(r *request) bool { return r.priority == High && r.refusal != Admitted }); i >= 0 {
				t.Errorf("an important request was refused: %v", s.all[i].refusal)
			}
			s.run(c.patience+10*time.Second, capacity/2)
			if s.events[0] != EventOverloaded || s.events[len(s.events)-1] != EventRelieved {
				t.Errorf("got the events %v", s.events)
			}
		})
	}
}

func TestOverloadByPatientClientsIsShedToo(t *testing.T) {
	s := newTraffic(t, 32, 20*time.Millisecond, time.Hour)
	s.run(10*time.Second, 3200)
	if status := s.Tick(); !status.Overloaded || status.Oldest > time.Second || status.Refused.Shed == 0 {
		t.Errorf("got %+v", status)
	}
}

func TestWhatIsNotOverloadIsNeverShed(t *testing.T) {
	for name, scenario := range map[string]func(*traffic){
		"a burst at once": func(s *traffic) {
			for range 16000 {
				s.add(Normal)
			}
			s.run(10*time.Second, 800)
		},
		"bursts of three seconds": func(s *traffic) {
			for range 3 {
				s.run(3*time.Second, 5000)
				s.run(10*time.Second, 400)
			}
		},
		"a restart": func(s *traffic) {
			s.offer.Resize(0)
			s.run(8*time.Second, 1400)
			s.offer.Resize(32)
			s.run(20*time.Second, 1400)
		},
		"a hold": func(s *traffic) {
			held := generous()
			held.Hold = AtExit
			s.Configure(held)
			s.run(8*time.Second, 1400)
			s.Configure(generous())
			s.run(20*time.Second, 1400)
		},
		"many clients that each wait for their reply": func(s *traffic) {
			for thinking := 5000; s.now < time.Minute; thinking += s.advance() {
				if s.random.IntN(50) == 0 {
					for ; thinking > 0; thinking-- {
						s.add(Normal)
					}
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTraffic(t, 32, 20*time.Millisecond, time.Hour)
			s.run(time.Second, 800)
			scenario(s)
			s.expectAllServed()
		})
	}
}

func TestSlotsInStepDoNotDelayImportantRequests(t *testing.T) {
	s := newTraffic(t, 32, 20*time.Millisecond, time.Second)
	s.run(10*time.Second, 16000) // takes all slots within 2 ms
	slices.Sort(s.importantWait)
	if p99 := s.importantWait[len(s.importantWait)*99/100]; p99 > s.handler/2 || s.inTime < 15500 {
		t.Errorf("important requests waited %v, and %d of 16,000 were in time", p99, s.inTime)
	}
}
