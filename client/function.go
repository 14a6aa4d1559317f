package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/protocol"
)

// CallError is the error of every failed function call. Get it with errors.As.
type CallError = protocol.CallError

// Every CallError is exactly one of these, for errors.Is. Only a call that did not run is safe to repeat.
var (
	ErrDidNotRun  = protocol.ErrDidNotRun
	ErrMayHaveRun = protocol.ErrMayHaveRun
)

// Why a call failed, for errors.Is. One that was cancelled or ran out of time
// matches the error of package context.
const (
	ErrCallFailed      = protocol.CallFailed      // the function returned an error or panicked
	ErrCallBadInput    = protocol.CallBadInput    // a function may return this, wrapped
	ErrCallUnknown     = protocol.CallUnknown     // there is no such function, group, destination or program
	ErrCallForbidden   = protocol.CallForbidden   // the token is wrong, or does not allow calls
	ErrCallTooLarge    = protocol.CallTooLarge    // the input or the output exceeds its limit
	ErrCallUnavailable = protocol.CallUnavailable // the server is overloaded, drained or out of reach
	ErrCallLost        = protocol.CallLost        // the worker or the connection died
)

// Function serves calls. ctx has the caller's deadline and identity, and ends
// when the caller gives up. Of an error, only its text reaches the caller, and
// whether it is ErrCallBadInput.
type Function func(ctx context.Context, input []byte) (output []byte, err error)

// Callable is anything that runs functions by name, here or elsewhere.
type Callable interface {
	Call(ctx context.Context, function string, input []byte) (output []byte, err error)
}

// JSON makes a Function of one with typed input and output. Empty input is the zero value.
func JSON[In, Out any](typed func(context.Context, In) (Out, error)) Function {
	return func(ctx context.Context, input []byte) ([]byte, error) {
		var in In
		if len(input) > 0 {
			if err := json.Unmarshal(input, &in); err != nil {
				return nil, fmt.Errorf("%w: %w", ErrCallBadInput, err)
			}
		}
		out, err := typed(ctx, in)
		if err != nil {
			return nil, err
		}
		return json.Marshal(out)
	}
}

// CallJSON calls a function that takes and returns JSON.
//
//	total, err := client.CallJSON[Total](ctx, pool, "shop.total", order)
func CallJSON[Out, In any](ctx context.Context, to Callable, function string, in In) (out Out, err error) {
	input, err := json.Marshal(in)
	if err != nil {
		return out, protocol.NotRun(ErrCallBadInput, "the input of %s is not JSON: %v", function, err)
	}
	output, err := to.Call(ctx, function, input)
	if err != nil {
		return out, err
	}
	if err := json.Unmarshal(output, &out); err != nil {
		return out, protocol.MaybeRun(ErrCallFailed, "cannot read the output of %s: %v", function, err)
	}
	return out, nil
}

// Caller is who made a call.
type Caller struct {
	// Token is the name of the caller's token, which the server has checked. It is
	// empty for a call that came without one, as over REST.
	Token string
	// Tenant and User are whatever the caller says. They pass on to the calls that a function makes.
	Tenant, User string
}

type callerKey struct{}

// CallerOf returns who called the function that was given ctx.
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}

// WithUser returns a context whose calls name a tenant and a user.
func WithUser(ctx context.Context, tenant, user string) context.Context {
	return WithCaller(ctx, Caller{Token: CallerOf(ctx).Token, Tenant: tenant, User: user})
}

// WithCaller is for servers and tests: it sets what CallerOf returns. Token never travels from here.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// headFor checks a call before anything is sent, and returns what travels with its input.
func headFor(ctx context.Context, function string, input []byte) (protocol.CallHead[string], *CallError) {
	caller := CallerOf(ctx)
	head := protocol.CallHead[string]{Function: function, Tenant: caller.Tenant, User: caller.User, Trace: TraceOf(ctx)}
	if deadline, ok := ctx.Deadline(); ok {
		head.Timeout = max(time.Until(deadline), 1)
	}
	switch {
	case ctx.Err() != nil:
		return head, protocol.Interrupted(ctx, false)
	case head.Timeout == 1:
		return head, protocol.NotRun(protocol.CallTimedOut, "%v", context.DeadlineExceeded)
	case max(len(function), len(head.Tenant), len(head.User)) > protocol.MaxNameBytes:
		return head, protocol.NotRun(ErrCallBadInput, "a function's name, a tenant and a user have at most %d bytes each", protocol.MaxNameBytes)
	case len(input) > protocol.MaxCallPayload:
		return head, protocol.NotRun(ErrCallTooLarge, "the input of %s has %d bytes; the limit is %d", function, len(input), protocol.MaxCallPayload)
	}
	return head, nil
}

// MaxFunctions bounds the functions of one application or program.
const MaxFunctions = 4096

// Functions is a set of named functions. The zero value is empty, and it is safe for concurrent use.
type Functions struct {
	mutex  sync.RWMutex
	byName map[string]Function
}

// Register adds a function. Like http.ServeMux, it panics if the name is malformed or taken.
func (f *Functions) Register(name string, function Function) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	switch err := protocol.CheckName("function", name); {
	case err != nil:
		panic("weft: " + err.Error())
	case function == nil:
		panic("weft: the function " + name + " is nil")
	case f.byName[name] != nil:
		panic("weft: the function " + name + " is registered twice")
	case len(f.byName) == MaxFunctions:
		panic(fmt.Sprintf("weft: more than %d functions are registered", MaxFunctions))
	case f.byName == nil:
		f.byName = map[string]Function{}
	}
	f.byName[name] = function
}

// Unregister removes a function. Calls that have begun go on.
func (f *Functions) Unregister(name string) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	delete(f.byName, name)
}

// Names returns the functions' names in order.
func (f *Functions) Names() []string {
	f.mutex.RLock()
	defer f.mutex.RUnlock()
	return slices.Sorted(maps.Keys(f.byName))
}

// Has reports whether a function is registered.
func (f *Functions) Has(name string) bool { return f.lookup(name) != nil }

func (f *Functions) lookup(name string) Function {
	f.mutex.RLock()
	defer f.mutex.RUnlock()
	return f.byName[name]
}

// Call runs a function on this goroutine, with the limits and errors of a remote call.
func (f *Functions) Call(ctx context.Context, name string, input []byte) (output []byte, err error) {
	if _, refusal := headFor(ctx, name, input); refusal != nil {
		return nil, refusal
	}
	function := f.lookup(name)
	if function == nil {
		return nil, protocol.NotRun(ErrCallUnknown, "%s", nearmatch.Unknown("function", name, f.Names()))
	}
	defer func() {
		if reason := recover(); reason != nil {
			log.Printf("weft: panic in the function %s: %v\n%s", name, reason, debug.Stack())
			output, err = nil, protocol.MaybeRun(ErrCallFailed, "the function %s panicked; its log has the details", name)
		}
	}()
	output, err = function(ctx, input)
	if err == nil && len(output) <= protocol.MaxCallPayload {
		return output, nil
	}
	// Only text is kept, or a nested call that did not run would pass for this one.
	switch _, nested := errors.AsType[*CallError](err); {
	case err == nil:
		return nil, protocol.MaybeRun(ErrCallTooLarge, "the output of %s has %d bytes; the limit is %d", name, len(output), protocol.MaxCallPayload)
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		return nil, protocol.Interrupted(ctx, true)
	case !nested && errors.Is(err, ErrCallBadInput):
		return nil, protocol.MaybeRun(ErrCallBadInput, "%v", err)
	}
	return nil, protocol.MaybeRun(ErrCallFailed, "%v", err)
}
