package app

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/protocol"
)

// Call runs a function: directly if this application has it, and else on an
// instance of the logon group PUBLIC. Every error is a *client.CallError.
func Call(ctx context.Context, function string, input []byte) ([]byte, error) {
	return anywhere{}.Call(ctx, function, input)
}

// CallJSON is Call for a function that takes and returns JSON.
//
//	quote, err := app.CallJSON[Quote](ctx, "shop.quote", basket)
func CallJSON[Out, In any](ctx context.Context, function string, in In) (Out, error) {
	return client.CallJSON[Out](ctx, anywhere{}, function, in)
}

type anywhere struct{}

var public shared[*client.Pool]

func (anywhere) Call(ctx context.Context, function string, input []byte) ([]byte, error) {
	if functions.Has(function) {
		caller := client.CallerOf(ctx)
		caller.Token = ownIdentity()
		return callHere(client.WithCaller(ctx, caller), function, input)
	}
	pool, err := public.get(ctx, openPublic)
	if errors.Is(err, ErrNoCentral) || errors.Is(err, errOnlyApplication) {
		return nil, protocol.NotRun(client.ErrCallUnknown, "%s in this program; %v", nearmatch.Unknown("function", function, functions.Names()), err)
	} else if err != nil {
		return nil, notOpened(ctx, err)
	}
	return pool.Call(ctx, function, input)
}

func openPublic(ctx context.Context) (*client.Pool, error) {
	if pool := ownPool(); pool != nil {
		go followPublic(ctx, pool)
		return pool, nil
	} else if testRun.Load() != nil {
		return nil, errOnlyApplication
	}
	c, err := Client(ctx)
	if err != nil {
		return nil, err
	}
	return c.Pool(ctx, protocol.PublicGroup, client.PoolOptions{})
}

// followPublic logs on once central services can be reached. Until then, the instance's own ICM shows calls the way.
func followPublic(ctx context.Context, pool *client.Pool) {
	for ; ; time.Sleep(time.Second) {
		if c, err := Client(ctx); err == nil && pool.Follow(ctx, c) == nil {
			return
		}
	}
}

func notOpened(ctx context.Context, err error) error {
	if _, described := errors.AsType[*client.CallError](err); described {
		return err
	} else if ctx.Err() != nil {
		return protocol.Interrupted(ctx, false)
	}
	return protocol.NotRun(client.ErrCallUnavailable, "%v", err)
}

// Destination returns the destination of that name in sapnwrfc.ini, which is
// found through $RFC_INI or in the working directory. It is opened at its first
// call and then kept. Without PASSWD it uses the application's own token.
//
//	invoice, err := client.CallJSON[Invoice](ctx, app.Destination("BILLING"), "bill.print", order)
func Destination(name string) client.Callable { return destination(name) }

type destination string

// destinations has a *shared[*client.Destination] for each name that is open or being opened.
var destinations sync.Map

func (d destination) Call(ctx context.Context, function string, input []byte) ([]byte, error) {
	entry, known := destinations.Load(d)
	if !known {
		entry, _ = destinations.LoadOrStore(d, new(shared[*client.Destination]))
	}
	opened, err := entry.(*shared[*client.Destination]).get(ctx, d.open)
	if err != nil {
		return nil, notOpened(ctx, err)
	}
	return opened.Call(ctx, function, input)
}

func (d destination) open(ctx context.Context) (*client.Destination, error) {
	file, err := client.LoadDestinations("")
	if err == nil {
		var opened *client.Destination
		if opened, err = file.Open(ctx, string(d), client.PoolOptions{Tokens: ownTokens()}); !errors.Is(err, client.ErrCallUnknown) {
			return opened, err
		}
	}
	destinations.Delete(d) // or names from outside could fill the map
	return nil, err
}
