package app

import (
	"context"
	"sync/atomic"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/requestscope"
)

var (
	functions client.Functions
	serving   atomic.Bool
)

// Register makes a function callable by name, through every instance that runs
// the application. Call it before ListenAndServe or Serve; it panics afterwards,
// and if the name is malformed or taken.
//
//	app.Register("shop.total", client.JSON(total))
//
// Locks that a function takes with its context last until it returns, fails or panics.
func Register(name string, function client.Function) {
	beforeServing("the function " + name)
	functions.Register(name, function)
	untilTestEnds(func() { functions.Unregister(name) })
}

// callHere gives the function locks of its own, as a call from elsewhere has.
func callHere(ctx context.Context, name string, input []byte) ([]byte, error) {
	scope := new(requestscope.Scope)
	defer scope.End()
	ctx = context.WithValue(ctx, directCallerKey{}, ctx)
	return functions.Call(context.WithValue(ctx, scopeKey{}, scope), name, input)
}
