package app

import (
	"context"
	"errors"
	"net/http"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/requestscope"
)

// ErrRequestEnded is the error of a lock that is asked for, or granted, after
// the handler of its context's request has returned.
var ErrRequestEnded = errors.New("the request's handler has returned; take a lock that outlives it through app.Client")

var errForeignRequest = errors.New("nothing would release this request's locks; serve it with app.ListenAndServe, or wrap its handler in app.WithLocks")

type scopeKey struct{}

// WithLocks makes locks end with their requests in a server that ListenAndServe
// or Serve does not run, such as one on a second port or an httptest.Server. It also gives
// their contexts the trace in their headers.
func WithLocks(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scope := new(requestscope.Scope)
		traced := r.Context()
		if trace := protocol.TraceInHeader(r.Header); trace.Valid() && !TraceOf(traced).Valid() {
			traced = client.WithTrace(traced, trace)
		}
		scoped := r.WithContext(context.WithValue(traced, scopeKey{}, scope))
		defer func() {
			scope.End()
			r.MultipartForm = scoped.MultipartForm // for the server to remove its files
		}()
		handler.ServeHTTP(w, scoped)
	})
}

// scopeOf returns nil for a context that comes from no request.
func scopeOf(ctx context.Context) (*requestscope.Scope, error) {
	if scope, ok := ctx.Value(scopeKey{}).(*requestscope.Scope); ok {
		return scope, nil
	}
	scope := workerScope(ctx)
	if scope == nil && ctx.Value(http.ServerContextKey) != nil {
		return nil, errForeignRequest
	}
	return scope, nil
}
