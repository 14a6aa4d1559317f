// Package tracekey lets a request's context answer for its trace, so that headers are parsed only on demand.
package tracekey

// Key is the context key of a protocol.Trace.
type Key struct{}
