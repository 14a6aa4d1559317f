package app

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/servicegraph"
)

const (
	// defaultStartTimeout is below the default deploy.ready_timeout, so that a service that hangs is named, and fails a deploy only if it is core.
	defaultStartTimeout = 30 * time.Second
	// defaultStopTimeout is what the default app.shutdown_timeout leaves after the requests' grace.
	defaultStopTimeout = 5 * time.Second
)

// ErrServiceUnavailable is the error of Find while the service does not run.
var ErrServiceUnavailable = servicegraph.ErrUnavailable

// Service declares a part of the application that other code finds through T, which is usually an interface.
// Services start after those that they need and before the first request, and stop in reverse after the last.
type Service[T any] struct {
	Name  string
	Needs []Dependency
	// Core makes a failure stop the worker. What a core service needs is core too. Any other
	// failure is reported, and stops only the service and those that need it.
	Core bool

	// Start makes the service, anew after each stop. ctx bounds only the call.
	Start func(ctx context.Context) (T, error)
	// Run, if set, does its background work until ctx ends. An error or panic before that is a failure.
	Run func(ctx context.Context, service T) error
	// Stop, if set, follows each Start that succeeded, once Run has returned.
	Stop func(ctx context.Context, service T) error

	// The timeouts are 30 and 5 seconds by default. A call that outlasts its own has failed.
	StartTimeout, StopTimeout time.Duration
}

// Dependency names a service that another needs.
type Dependency struct{ key servicegraph.Key }

// Need names the service that provides T.
func Need[T any]() Dependency { return Dependency{servicegraph.KeyOf[T]()} }

var services registry[servicegraph.Service]

// Provide declares a service, in any order. Call it before serving; it panics afterwards, and without a
// proper Name or a Start. A cycle, a missing dependency or a duplicate keeps the application from starting.
//
//	app.Provide(app.Service[Prices]{Name: "prices", Needs: []app.Dependency{app.Need[Catalogue]()}, Start: loadPrices})
func Provide[T any](service Service[T]) {
	beforeServing("the service " + service.Name)
	if err := protocol.CheckPlainName("a service", service.Name); err != nil {
		panic("weft: " + err.Error())
	} else if service.Start == nil {
		panic("weft: the service " + service.Name + " has no Start")
	}
	declared := servicegraph.Service{
		Name: service.Name, Key: servicegraph.KeyOf[T](), Core: service.Core,
		Start: func(ctx context.Context) (servicegraph.Value, error) { return service.Start(ctx) },
		Run:   untyped(service.Run), Stop: untyped(service.Stop),
		StartTimeout: cmp.Or(service.StartTimeout, defaultStartTimeout), StopTimeout: cmp.Or(service.StopTimeout, defaultStopTimeout),
	}
	for _, needed := range service.Needs {
		declared.Needs = append(declared.Needs, needed.key)
	}
	services.add(declared)
}

func untyped[T any](hook func(context.Context, T) error) func(context.Context, servicegraph.Value) error {
	if hook == nil {
		return nil
	}
	return func(ctx context.Context, value servicegraph.Value) error {
		service, _ := value.(T) // it is a T, or nil
		return hook(ctx, service)
	}
}

// Find returns the service that provides T, or ErrServiceUnavailable while that does not run. It never waits
// and is cheap, so a handler calls it for each request. A service's Start finds what it Needs, and may keep it.
func Find[T any](ctx context.Context) (service T, err error) {
	key, l := servicegraph.KeyOf[T](), current.Load()
	if l == nil {
		return service, fmt.Errorf("%w: %v is looked for before the application has begun to serve", ErrServiceUnavailable, key)
	}
	value, err := l.services.Find(ctx, key)
	service, _ = value.(T) // it is a T, or nil
	return service, err
}
