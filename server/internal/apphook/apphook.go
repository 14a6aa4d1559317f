// Package apphook is how package apptest reaches into package app, which sets Launch.
package apphook

import (
	"context"
	"net/http"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/servicegraph"
)

// Test is an application to run in a test's process.
type Test struct {
	// Setup may register things, which are withdrawn when the application has stopped.
	Setup      func() http.Handler
	Dial       func(context.Context) (*client.Client, error) // nil for $WEFT_CENTRAL
	DataSource func(name string) control.DataSource
	// Fakes replace the services with their keys.
	Fakes map[servicegraph.Key]servicegraph.Value
	// Problem is told what a worker would write to stderr.
	Problem func(error)
}

// Application is one that serves.
type Application interface {
	// Addr returns the address of an app.Listen, or for "" that of the handler.
	Addr(listener string) (string, error)
	Obey(servicegraph.Order) error
	// Stop drains and stops it, and returns the failure of a core service, if one has failed.
	Stop() error
}

// Launch returns once the application serves. A process runs one at a time. ctx bounds only the call.
var Launch func(ctx context.Context, test Test) (Application, error)
