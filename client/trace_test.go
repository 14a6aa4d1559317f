package client

import (
	"context"
	"testing"
)

// carrier and spans have the shapes of OpenTelemetry's TextMapCarrier and TraceContext.
type carrier interface {
	Get(key string) string
	Set(key, value string)
	Keys() []string
}

type spans struct{}

func (spans) Inject(ctx context.Context, c carrier) {
	if span, ok := ctx.Value(spans{}).(string); ok {
		c.Set("traceparent", span)
		c.Set("baggage", "ignored")
	}
}

func (spans) Extract(ctx context.Context, c carrier) context.Context {
	return context.WithValue(ctx, spans{}, c.Get("traceparent"))
}

func TestAPropagatorsSpanIsTheParent(t *testing.T) {
	const remote, child = "00-0123456789abcdef0123456789abcdef-1111111111111111-01", "00-0123456789abcdef0123456789abcdef-2222222222222222-01"
	earlier := WithTrace(t.Context(), ParseTrace(remote))
	UsePropagator(spans{})
	defer propagator.Store(nil)
	ctx := WithTrace(t.Context(), ParseTrace(remote))
	if ctx.Value(spans{}) != remote || TraceOf(earlier).Parent() != remote || TraceOf(context.WithValue(ctx, spans{}, child)).Parent() != child {
		t.Errorf("the library has %v, and Weft %v", ctx.Value(spans{}), TraceOf(ctx))
	}
}

func TestNoTraceAllocatesNothing(t *testing.T) {
	ctx := WithUser(context.Background(), "acme", "ann")
	if allocations := testing.AllocsPerRun(100, func() { ctx = WithTrace(ctx, TraceOf(ctx)) }); allocations > 0 {
		t.Error(allocations)
	}
}
