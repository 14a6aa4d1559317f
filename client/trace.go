package client

import (
	"context"
	"fmt"
	"reflect"
	"sync/atomic"

	"github.com/weft/weft/internal/tracekey"
	"github.com/weft/weft/protocol"
)

// Trace is a W3C Trace Context. Calls, messages and requests to daemons carry that of
// their context to the handler's. The zero value is none.
type Trace = protocol.Trace

// ParseTrace reads the values of the headers traceparent and tracestate. What is invalid is left out.
func ParseTrace(parent string, state ...string) Trace { return protocol.ParseTrace(parent, state...) }

// TraceOf returns the trace that a call or a message with ctx would carry.
func TraceOf(ctx context.Context) Trace {
	if p := propagator.Load(); p != nil {
		if trace := p.inject(ctx); trace.Valid() {
			return trace
		}
	}
	trace, _ := ctx.Value(tracekey.Key{}).(Trace)
	return trace
}

// WithTrace returns a context that carries a trace. For the zero Trace it returns ctx.
func WithTrace(ctx context.Context, trace Trace) context.Context {
	if !trace.Valid() {
		return ctx
	}
	ctx = context.WithValue(ctx, tracekey.Key{}, trace)
	if p := propagator.Load(); p != nil {
		return p.extract(ctx, trace)
	}
	return ctx
}

// Propagator is OpenTelemetry's propagation.TextMapPropagator, with Carrier for its TextMapCarrier.
type Propagator[Carrier any] interface {
	Inject(ctx context.Context, carrier Carrier)
	Extract(ctx context.Context, carrier Carrier) context.Context
}

// UsePropagator joins this process's traces to a tracing library. What is sent then has the
// context's current span as its parent, and a handler's context has the sender's span.
// It panics if the carrier is no interface of the methods Get, Set and Keys.
//
//	client.UsePropagator(propagation.TraceContext{})
func UsePropagator[Carrier any](p Propagator[Carrier]) {
	if _, fits := any(new(traceHeaders)).(Carrier); !fits {
		panic(fmt.Sprintf("weft: %v is not a carrier like OpenTelemetry's TextMapCarrier", reflect.TypeFor[Carrier]()))
	}
	propagator.Store(&traceBridge{
		inject: func(ctx context.Context) Trace {
			headers := new(traceHeaders)
			p.Inject(ctx, any(headers).(Carrier))
			return ParseTrace(headers.parent, headers.state)
		},
		extract: func(ctx context.Context, trace Trace) context.Context {
			return p.Extract(ctx, any(&traceHeaders{trace.Parent(), trace.State()}).(Carrier))
		},
	})
}

type traceBridge struct {
	inject  func(context.Context) Trace
	extract func(context.Context, Trace) context.Context
}

var propagator atomic.Pointer[traceBridge]

// traceHeaders is a carrier that holds only the two headers.
type traceHeaders struct{ parent, state string }

const (
	parentHeader = "traceparent"
	stateHeader  = "tracestate"
)

func (h *traceHeaders) Keys() []string { return []string{parentHeader, stateHeader} }

func (h *traceHeaders) Get(key string) string {
	switch key {
	case parentHeader:
		return h.parent
	case stateHeader:
		return h.state
	}
	return ""
}

func (h *traceHeaders) Set(key, value string) {
	switch key {
	case parentHeader:
		h.parent = value
	case stateHeader:
		h.state = value
	}
}

// senderContext is the context in which a message or a call is handled.
func senderContext(caller Caller, trace Trace) context.Context {
	return WithTrace(WithCaller(context.Background(), caller), trace)
}
