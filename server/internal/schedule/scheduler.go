// Package schedule turns applications, their queues and their workers into a Plan, which says
// for each request and call in which queue it waits and whose slots it may take. It has no I/O.
//
// After each change, the owner of a Scheduler calls Plan, has its waiting requests look
// their place up again, and then calls Plan.Open.
package schedule

import (
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/routing"
)

// VacancyGrace is how long calls wait for an application without workers before they go elsewhere.
const VacancyGrace = 2 * time.Second

// Application says which requests are an application's.
type Application struct {
	Name    string
	Routes  []routing.Route
	Queues  []Declaration // as configured
	Stopped bool
	// Canary are the workers that get CanaryPercent of its requests.
	Canary        []int
	CanaryPercent int
}

// Worker is what a worker offers.
type Worker struct {
	ID        int
	App       string
	Slots     int // of a queue that has no parallel count
	Functions []string
	Queues    []Declaration // as in its code
	// SessionCookie names the cookie of its sessions, if it has any.
	SessionCookie string
}

// Options are what a Scheduler needs from its owner.
type Options struct {
	// Length and Wait are for a queue that has none of its own.
	Length int
	Wait   time.Duration
	// Now is a monotonic clock. Report must not block or call the scheduler.
	Now    func() time.Duration
	Report func(queue string, event admission.Event)
}

// Scheduler is the queues of one instance. It is safe for concurrent use.
type Scheduler struct {
	options Options

	mu      sync.Mutex
	apps    []Application
	holds   map[string]admission.Hold
	workers []*worker // the oldest first
	history map[string]*history
	queues  map[string]*Queue
	lanes   map[laneKey]*admission.Lane
}

type worker struct {
	Worker
	offers map[string]*admission.Offer // by queue
}

// history lets requests wait in the right queue while an application has no worker.
type history struct {
	last        *worker // nil until there has been one
	vacant      bool
	vacantSince time.Duration
}

// Queue is an admission.Queue with its name.
type Queue struct {
	*admission.Queue
	Name string
	apps []string // none once it only finishes what it has

	// decided counts the requests that started or were refused, and demand those of the last seconds.
	decided int64
	demand  float64
}

// New returns a scheduler without applications.
func New(options Options) *Scheduler {
	return &Scheduler{options: options, queues: map[string]*Queue{}}
}

// Direct replaces the applications and the holds.
func (s *Scheduler) Direct(apps []Application, holds map[string]admission.Hold) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.apps, s.holds = apps, holds
}

// Add takes a worker's offer, unless its queues are bad or have other meanings in another application.
func (s *Scheduler) Add(w Worker) error {
	if err := CheckAll(w.App, w.Queues); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var configured []Declaration
	if i := slices.IndexFunc(s.apps, func(app Application) bool { return app.Name == w.App }); i >= 0 {
		configured = s.apps[i].Queues
	}
	for _, other := range s.apps {
		if past := s.history[other.Name]; other.Name != w.App && past != nil && past.last != nil {
			if err := CheckShared(w.App, Merge(w.App, w.Queues, configured), other.Name, Merge(other.Name, past.last.Queues, other.Queues)); err != nil {
				return err
			}
		}
	}
	s.workers = append(s.workers, &worker{Worker: w, offers: map[string]*admission.Offer{}})
	return nil
}

// Recount takes the numbers of slot values that a worker now has.
func (s *Scheduler) Recount(id int, queues []Declaration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := s.indexOf(id); i >= 0 && CheckAll(s.workers[i].App, queues) == nil {
		s.workers[i].Queues = queues
	}
}

func (s *Scheduler) indexOf(id int) int {
	return slices.IndexFunc(s.workers, func(w *worker) bool { return w.ID == id })
}

// Withdraw ends a worker's offer at once, without a new Plan.
func (s *Scheduler) Withdraw(id int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := s.indexOf(id); i >= 0 {
		for _, offer := range s.workers[i].offers {
			offer.Withdraw()
		}
		s.workers = slices.Delete(s.workers, i, i+1)
	}
}
