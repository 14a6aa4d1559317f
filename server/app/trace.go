package app

import (
	"context"

	"github.com/weft/weft/client"
)

// TraceOf returns the W3C Trace Context of a request, a call, a message or a daemon's event,
// or the zero Trace. Whatever is called or sent with ctx carries it on. client.UsePropagator
// joins it to OpenTelemetry.
//
//	slog.Info("order placed", "trace_id", app.TraceOf(r.Context()).ID())
func TraceOf(ctx context.Context) client.Trace { return client.TraceOf(ctx) }
