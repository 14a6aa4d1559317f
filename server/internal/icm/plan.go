package icm

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/directory"
	"github.com/weft/weft/server/internal/schedule"
)

// stopGrace is how long the workers of a stopped application stay for the requests that wait.
const stopGrace = 5 * time.Second

// planning is what the loops' plan is made of, beside the scheduler. Loops never take its mutex.
type planning struct {
	sync.Mutex
	apps    []directory.Application
	holds   map[string]admission.Hold
	offers  []control.Message               // of the workers in service, the oldest first
	servers map[string]control.ServerLimits // by application, also while it has no worker
	revisit *time.Timer
}

// replan makes a change, and returns when every loop goes by it.
func (m *icm) replan(change func(*planning)) {
	p := &m.planning
	p.Lock()
	defer p.Unlock()
	change(p)
	plan := m.scheduler.Plan()
	loosest, byApp := p.limits(m.settings)
	m.inEveryLoop(func(l *loop) {
		l.limits, l.appLimits = loosest, byApp
		l.follow(plan)
	})
	plan.Open()
	if p.revisit != nil {
		p.revisit.Stop()
	}
	if plan.Revisit > 0 {
		p.revisit = time.AfterFunc(plan.Revisit, func() { m.replan(func(*planning) {}) })
	}
}

func (m *icm) direct(list directory.Directory) {
	// Most directories differ only in the loads of other instances. Only this goroutine writes the two.
	if reflect.DeepEqual(list.Applications, m.planning.apps) && maps.Equal(list.Holds, m.planning.holds) {
		return
	}
	var apps []schedule.Application
	for _, app := range list.Applications {
		apps = append(apps, app.Scheduled())
	}
	m.replan(func(p *planning) {
		p.apps, p.holds = list.Applications, list.Holds
		m.scheduler.Direct(apps, list.Holds)
	})
}

func (m *icm) offer(offer control.Message) (err error) {
	m.replan(func(p *planning) {
		err = m.scheduler.Add(schedule.Worker{ID: offer.Peer, App: offer.App, Slots: offer.Slots, Functions: offer.Functions, Queues: offer.Queues,
			SessionCookie: offer.SessionCookie})
		if err == nil {
			p.offers = append(p.offers, offer)
		}
	})
	return err
}

func (m *icm) withdraw(worker int) {
	m.replan(func(p *planning) {
		m.scheduler.Withdraw(worker)
		p.offers = slices.DeleteFunc(p.offers, func(offer control.Message) bool { return offer.Peer == worker })
	})
}

// retire ends a worker's new requests. If its application has stopped, those that wait come first.
func (m *icm) retire(worker int) {
	finish := func() {
		m.withdraw(worker)
		m.inEveryLoop(func(l *loop) { l.retire(worker) })
	}
	app, stopped := m.planning.stoppedAppOf(worker)
	if !stopped || !m.anyWaitsFor(app) {
		finish()
		return
	}
	go func() {
		for end := time.Now().Add(stopGrace); time.Now().Before(end) && m.anyWaitsFor(app); {
			time.Sleep(10 * stopPoll)
		}
		finish()
	}()
}

func (p *planning) stoppedAppOf(worker int) (app string, stopped bool) {
	p.Lock()
	defer p.Unlock()
	i := slices.IndexFunc(p.offers, func(offer control.Message) bool { return offer.Peer == worker })
	if i < 0 {
		return "", false
	}
	return p.offers[i].App, !p.runs(p.offers[i].App)
}

func (p *planning) runs(name string) bool {
	return slices.ContainsFunc(p.apps, func(app directory.Application) bool { return app.Name == name && !app.Stopped })
}

func (m *icm) anyWaitsFor(app string) bool {
	return len(collect(m, func(l *loop) []*exchange {
		return slices.DeleteFunc(l.queued(), func(x *exchange) bool { return x.place.App != app })
	})) > 0
}

// limits returns those under which a head is read, before its application is known, and
// those of each application if they differ.
func (p *planning) limits(settings config.HTTP) (loosest limits, byApp map[string]limits) {
	if p.servers == nil {
		p.servers = map[string]control.ServerLimits{}
	}
	for _, offer := range p.offers {
		p.servers[offer.App] = offer.Limits
	}
	maps.DeleteFunc(p.servers, func(app string, _ control.ServerLimits) bool { return !p.runs(app) })
	byApp = map[string]limits{}
	for _, app := range p.apps {
		if !app.Stopped {
			byApp[app.Name] = newLimits(settings, p.servers[app.Name])
			loosest = loosest.orLooser(byApp[app.Name])
		}
	}
	maps.DeleteFunc(byApp, func(_ string, own limits) bool { return own == loosest })
	return cmp.Or(loosest, defaultLimits(settings)), byApp
}

// follow takes a new plan, in which waiting requests may belong elsewhere or nowhere.
func (l *loop) follow(plan *schedule.Plan) {
	l.plan = plan
	waiting := l.queued()
	slices.SortFunc(waiting, func(a, b *exchange) int { return cmp.Compare(a.id, b.id) })
	for _, x := range waiting {
		if x.origin == nil { // it went with its connection meanwhile
			continue
		}
		switch place, err := x.locate(); {
		case err != nil && (!x.place.Lane.Staffed() || x.place.Queue.Blocked()):
			x.origin.misplace(x, err)
		case err != nil: // a queue that has closed still drains
		case place.Lane == x.place.Lane || x.place.Lane.Move(&x.ticket, place.Lane, place.Priority(x.call.caller)):
			x.place = place
		}
	}
}
