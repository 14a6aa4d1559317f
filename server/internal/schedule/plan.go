package schedule

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/routing"
)

// Why a request or call has no place. There are also those of package routing, and *OutOfService.
var (
	ErrNoApplication = errors.New("the instance has no application")
	ErrNoFunction    = errors.New("no application has the function")
)

// OutOfService says that an application exists but takes no work.
type OutOfService struct{ App, Why string }

func (e *OutOfService) Error() string { return fmt.Sprintf("the application %s %s", e.App, e.Why) }

// Place is where a request waits, and on what terms. It never changes.
type Place struct {
	App   string
	Queue *Queue
	Lane  *admission.Lane
	// Timeout bounds how long the request may run, unless it is 0.
	Timeout time.Duration
	// StreamsKeepSlot is false only for an application's own queue, in which streams would starve other requests.
	StreamsKeepSlot bool
	// SessionCookie names the cookie by which a request prefers a worker, if there is one and a choice.
	SessionCookie string

	priority admission.Priority
	callers  map[string]admission.Priority
}

// Priority returns that of the caller's token if the queue names it, and else that of the route or function.
func (p *Place) Priority(caller string) admission.Priority {
	if priority, ok := p.callers[caller]; ok {
		return priority
	}
	return p.priority
}

// Plan finds the places of requests and calls. It never changes.
//
// A lookup takes a turn: any number that rises with each request. Looked up again with
// the same turn, a request stays on its side of a canary.
type Plan struct {
	// Workers is how many offer slots.
	Workers int
	// Revisit is after how long a new plan would differ although nothing has changed, or 0.
	Revisit time.Duration

	sole      *Place // of every request, if there is no choice
	hasApps   bool
	apps      routing.Table[*site]
	functions map[string]*function
	// unknown is where other calls wait while an application has yet to say which functions it has.
	unknown *Place

	offers map[*admission.Lane][]*admission.Offer
}

// split is what an application's regular workers serve, and what its canary does.
type split[T any] struct {
	regular, canary T
	percent         int
}

func (s *split[T]) pick(turn uint32) T {
	// Multiples of the golden ratio spread evenly, also if only every n-th request is this application's.
	const golden = 0x9e3779b9
	if int(uint64(turn*golden)*100>>32) < s.percent {
		return s.canary
	}
	return s.regular
}

// site is the HTTP side of an application.
type site struct {
	split[*routing.Table[*Place]]
	obstacle error
}

// function is the applications that serve one, or why none does.
type function struct {
	choices  []split[*Place]
	staffed  bool
	obstacle error
}

// Request returns the place of an HTTP request.
func (p *Plan) Request(method, target, hostField []byte, turn uint32) (*Place, error) {
	if p.sole != nil {
		return p.sole, nil
	}
	if !p.hasApps {
		return nil, ErrNoApplication
	}
	host, path := routing.Locate(method, target, hostField)
	app, err := p.apps.Find(host, path)
	if err != nil {
		return nil, err
	}
	if app.obstacle != nil {
		return nil, app.obstacle
	}
	return app.pick(turn).Find(host, path)
}

// Call returns the place of a function call.
func (p *Plan) Call(name []byte, turn uint32) (*Place, error) {
	switch f := p.functions[string(name)]; {
	case f == nil:
		return nil, ErrNoFunction
	case len(f.choices) == 0:
		return nil, f.obstacle
	default:
		return f.choices[turn%uint32(len(f.choices))].pick(turn), nil
	}
}

// Unknown returns where a call of an unknown function can wait for a starting application, or nil.
func (p *Plan) Unknown() *Place { return p.unknown }

// Functions returns the names of all functions, in no order.
func (p *Plan) Functions() []string { return slices.Collect(maps.Keys(p.functions)) }

// Open lets the requests that waited before this plan take the slots that are new in it.
func (p *Plan) Open() {
	for lane, offers := range p.offers {
		lane.Use(offers)
	}
}
