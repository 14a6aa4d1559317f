package schedule

import (
	"cmp"
	"slices"
	"time"

	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/routing"
)

// laneKey lets a lane, and so the requests in it, outlast plans and workers.
type laneKey struct {
	queue    string
	app      string // empty for calls to regular workers, which applications that share a queue pool
	function string
	canary   bool
}

// builder makes one Plan, with the scheduler locked.
type builder struct {
	*Scheduler
	plan     *Plan
	newLanes map[laneKey]*admission.Lane
	settings map[*Queue]admission.Settings
}

// member is a worker with its queues as they are configured now.
type member struct {
	*worker
	queues     []Declaration
	byFunction map[string]assignment
}

type assignment struct {
	queue    *Declaration
	priority admission.Priority
}

// crew is the regular workers of an application, or its canary. The newest speaks for all.
type crew struct {
	app     string
	canary  bool
	members []*member
}

// Plan applies all changes to the queues, and returns the plan that follows from them.
func (s *Scheduler) Plan() *Plan {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := builder{Scheduler: s, newLanes: map[laneKey]*admission.Lane{}, settings: map[*Queue]admission.Settings{}}
	b.plan = &Plan{Workers: len(s.workers), hasApps: len(s.apps) > 0, functions: map[string]*function{}, offers: map[*admission.Lane][]*admission.Offer{}}
	for name, q := range s.queues {
		// One that the last plan did without can have got no request since.
		if len(q.apps) == 0 && q.idle() {
			delete(s.queues, name)
		}
		q.apps = nil
	}
	histories := map[string]*history{}
	for _, app := range s.apps {
		histories[app.Name] = cmp.Or(s.history[app.Name], new(history))
		b.addApplication(app, histories[app.Name])
	}
	for q, settings := range b.settings {
		q.Configure(settings)
	}
	for key, lane := range b.newLanes {
		if s.lanes[key] == nil {
			lane.Use(b.plan.offers[lane])
		}
	}
	s.history, s.lanes = histories, b.newLanes
	if app, ok := b.plan.apps.Sole(); ok && app.obstacle == nil && app.percent == 0 {
		if place, ok := app.regular.Sole(); ok {
			b.plan.sole = place
		}
	}
	return b.plan
}

func (q *Queue) idle() bool {
	status := q.Tick()
	return status.Workers+status.Running+status.Waiting == 0
}

func (b *builder) addApplication(app Application, past *history) {
	regular, canary := crew{app: app.Name}, crew{app: app.Name, canary: true}
	for _, w := range b.workers {
		if w.App == app.Name && slices.Contains(app.Canary, w.ID) {
			canary.members = append(canary.members, b.enrol(app, w))
		} else if w.App == app.Name {
			regular.members = append(regular.members, b.enrol(app, w))
		}
	}
	if len(regular.members) == 0 {
		regular.members, canary.members = canary.members, nil
	}
	obstacle := b.noteVacancy(app, past, regular.members)
	if past.vacant {
		standIn := &worker{}
		if past.last != nil {
			standIn.Worker = past.last.Worker
		}
		regular.members = []*member{b.enrol(app, standIn)}
	}

	web := &site{}
	web.regular = b.routes(regular)
	if len(canary.members) > 0 {
		web.canary, web.percent = b.routes(canary), app.CanaryPercent
	}
	if app.Stopped {
		web.obstacle = obstacle
	}
	for _, route := range app.Routes {
		b.plan.apps.Set(route, web)
	}
	b.addFunctions(regular, canary, app.CanaryPercent, !past.vacant, obstacle)
	if past.last == nil && obstacle == nil {
		b.plan.unknown = b.place(regular, regular.members[0].assignment(""), laneKey{app: app.Name, function: " "})
	}
}

// noteVacancy returns why the application takes no calls, if so.
func (b *builder) noteVacancy(app Application, past *history, members []*member) error {
	now := b.options.Now()
	if len(members) > 0 {
		*past = history{last: members[len(members)-1].worker}
	} else if !past.vacant {
		past.vacant, past.vacantSince = true, now
	}
	left := past.vacantSince + VacancyGrace - now
	switch {
	case app.Stopped:
		return &OutOfService{app.Name, "is stopped"}
	case !past.vacant || len(b.workers) == 0: // an instance without any worker turns all calls away by itself
		return nil
	case left <= 0:
		return &OutOfService{app.Name, "has no running worker"}
	}
	b.plan.Revisit = min(cmp.Or(b.plan.Revisit, left), left)
	return nil
}

// enrol brings a worker's offers, and their queues, up to date. A stand-in has no offers.
func (b *builder) enrol(app Application, w *worker) *member {
	m := &member{worker: w, queues: Merge(app.Name, w.Queues, app.Queues), byFunction: map[string]assignment{}}
	for i := range m.queues {
		d := &m.queues[i]
		q := b.declare(app.Name, d)
		if d.Name == app.Name {
			m.byFunction[""] = assignment{queue: d}
		}
		for _, rule := range d.Functions {
			m.byFunction[rule.Name] = assignment{d, rule.Priority}
		}
		if w.offers != nil {
			if w.offers[d.Name] == nil {
				w.offers[d.Name] = q.Offer(w.ID)
			}
			slots := valueOr(d.Parallel, w.Slots)
			w.offers[d.Name].Resize(min(slots, cmp.Or(d.Created, slots)))
		}
	}
	for name, offer := range w.offers {
		if !slices.ContainsFunc(m.queues, func(d Declaration) bool { return d.Name == name }) {
			offer.Withdraw()
			delete(w.offers, name)
		}
	}
	return m
}

func (m *member) assignment(function string) assignment {
	return cmp.Or(m.byFunction[function], m.byFunction[""])
}

func valueOr[T any](value *T, fallback T) T {
	if value == nil {
		return fallback
	}
	return *value
}

// declare returns a queue. Where releases or applications differ on a limit, the most generous holds.
func (b *builder) declare(app string, d *Declaration) *Queue {
	name := d.Name
	q := b.queues[name]
	if q == nil {
		q = &Queue{Name: name, Queue: admission.NewQueue(b.options.Now, func(event admission.Event) { b.options.Report(name, event) })}
		b.queues[name] = q
	}
	if !slices.Contains(q.apps, app) {
		q.apps = append(q.apps, app)
	}
	other := b.settings[q]
	b.settings[q] = admission.Settings{
		Hold:       b.holds[name],
		Length:     max(other.Length, valueOr(d.Length, b.options.Length)),
		Wait:       max(other.Wait, valueOr(d.Wait, b.options.Wait)),
		TripAfter:  max(other.TripAfter, valueOr(d.TripAfter, 0)),
		ProbeEvery: max(other.ProbeEvery, valueOr(d.ProbeEvery, defaultProbeEvery)),
		StallAfter: max(other.StallAfter, valueOr(d.StallAfter, defaultStallAfter)),
	}
	return q
}

// place makes one whose lane has no offers yet.
func (b *builder) place(c crew, a assignment, key laneKey) *Place {
	d := a.queue
	key.queue, key.canary = d.Name, c.canary
	lane := cmp.Or(b.newLanes[key], b.lanes[key])
	if lane == nil {
		lane = b.queues[d.Name].Lane()
	}
	if b.newLanes[key] == nil {
		b.newLanes[key], b.plan.offers[lane] = lane, nil
	}
	place := &Place{
		App: c.app, Queue: b.queues[d.Name], Lane: lane, priority: a.priority,
		Timeout: valueOr(d.Timeout, time.Duration(0)), StreamsKeepSlot: d.Name != c.app || d.Created > 0,
	}
	if len(d.Callers) > 0 && key.function != "" {
		place.callers = map[string]admission.Priority{}
		for _, rule := range d.Callers {
			place.callers[rule.Name] = rule.Priority
		}
	}
	return place
}

func (b *builder) staff(place *Place, m *member) {
	if offer := m.offers[place.Queue.Name]; offer != nil {
		b.plan.offers[place.Lane] = append(b.plan.offers[place.Lane], offer)
	}
}

func (b *builder) routes(c crew) *routing.Table[*Place] {
	table, newest := new(routing.Table[*Place]), c.members[len(c.members)-1]
	add := func(route routing.Route, a assignment) {
		place := b.place(c, a, laneKey{app: c.app})
		if len(c.members) > 1 {
			place.SessionCookie = newest.SessionCookie
		}
		if table.Set(route, place); b.plan.offers[place.Lane] == nil {
			for _, m := range c.members {
				b.staff(place, m)
			}
		}
	}
	add(routing.Route{}, newest.assignment(""))
	for i, d := range newest.queues {
		for _, rule := range d.Routes {
			route, _ := rule.route() // it has been checked
			add(route, assignment{&newest.queues[i], rule.Priority})
		}
	}
	return table
}

// places returns one for each function that any of the crew has.
func (b *builder) places(c crew) map[string]*Place {
	places := map[string]*Place{}
	for _, m := range slices.Backward(c.members) {
		for _, name := range m.Functions {
			if places[name] == nil {
				key := laneKey{function: name}
				if c.canary {
					key.app = c.app
				}
				places[name] = b.place(c, m.assignment(name), key)
			}
			b.staff(places[name], m)
		}
	}
	return places
}

func (b *builder) addFunctions(regular, canary crew, percent int, staffed bool, obstacle error) {
	choices := map[string]split[*Place]{}
	for name, place := range b.places(regular) {
		choices[name] = split[*Place]{regular: place}
	}
	for name, place := range b.places(canary) {
		choices[name] = split[*Place]{regular: cmp.Or(choices[name].regular, place), canary: place, percent: percent}
	}
	for name, choice := range choices {
		f := cmp.Or(b.plan.functions[name], new(function))
		switch b.plan.functions[name] = f; {
		case obstacle != nil:
			f.obstacle = obstacle
		case staffed && !f.staffed:
			f.choices, f.staffed = []split[*Place]{choice}, true
		case staffed == f.staffed:
			f.choices = append(f.choices, choice)
		}
	}
}
