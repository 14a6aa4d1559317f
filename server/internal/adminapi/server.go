// Package adminapi is the HTTP API on the admin port of central services.
package adminapi

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/signin"
)

const (
	maxHeaderBytes = 32 << 10
	// maxBodyBytes holds a request with the most locks and the longest keys.
	maxBodyBytes = 2 << 20

	headerTimeout = 10 * time.Second
	// transferTimeout is for a body to arrive, and for an answer to be taken.
	transferTimeout = 30 * time.Second
	idleTimeout     = 5 * time.Minute
	lastAnswers     = time.Second

	// toldWhy is how many connections past the limit get an answer that names it.
	toldWhy = 64
)

// Options configure a Server.
type Options struct {
	MaxConnections int
	Hosts          []string // names under which a browser may ask, beside the members' own and any IP address
	Logger         *slog.Logger
}

// Server is the running API.
type Server struct {
	services    *central.Server
	options     Options
	http        http.Server
	mux         http.ServeMux
	connections atomic.Int64
	endWaits    context.CancelCauseFunc
	hosts       []string
	traffic     sampler
	sampling    sync.WaitGroup
}

var errStopping = protocol.Errorf(protocol.CodeUnavailable, "central services are stopping; send the request again")

// surplusKey marks the context of a connection past the limit.
type surplusKey struct{}

// Serve serves the API on a listener, with TLS where central services use it.
func Serve(services *central.Server, listener net.Listener, options Options) *Server {
	s := &Server{services: services, options: options}
	var waits context.Context
	waits, s.endWaits = context.WithCancelCause(context.Background())
	s.routeLocks()
	s.routeDaemons()
	s.routeMetrics()
	s.routeConsole()
	s.routeSystem()
	s.routeOversight()
	s.routeApps()
	s.routeSessions()
	s.routeRecords()
	route(s, "GET /v1/traffic", needs(protocol.MayRead), http.StatusOK, s.listTraffic)
	s.sampling.Go(func() { s.keepSampling(waits) })
	s.mux.HandleFunc("/", s.answerUnrouted)
	s.http = http.Server{
		Handler: &s.mux, MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: transferTimeout, WriteTimeout: transferTimeout, IdleTimeout: idleTimeout,
		ErrorLog:    slog.NewLogLogger(options.Logger.Handler(), slog.LevelWarn),
		BaseContext: func(net.Listener) context.Context { return waits },
		ConnContext: s.admit,
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				s.connections.Add(-1)
			}
		},
	}
	go func() { _ = s.http.Serve(services.Secure(listener)) }() // ends with Close
	return s
}

func (s *Server) admit(ctx context.Context, conn net.Conn) context.Context {
	surplus := int(s.connections.Add(1)) - s.options.MaxConnections
	if surplus > toldWhy {
		conn.Close()
	}
	if surplus > 0 {
		return context.WithValue(ctx, surplusKey{}, true)
	}
	return ctx
}

// Close stops taking connections, tells waiters to ask again, and sends the last answers.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), lastAnswers)
	defer cancel()
	// The hook runs once the listener is closed, so that a retry reaches the successor.
	s.http.RegisterOnShutdown(func() { s.endWaits(errStopping) })
	if s.http.Shutdown(ctx) != nil {
		s.http.Close()
	}
	s.sampling.Wait()
}

// call is an authenticated request.
type call struct {
	*http.Request
	reply http.ResponseWriter
	grant *credentials.Grant
	pass  signin.Pass // of a browser that has signed in
	key   string      // its Idempotency-Key
}

const maxKeyBytes = 255

// permit decides whether a call's token allows it.
type permit func(call) error

// needs permits a token with one of some scopes, unless its secret is retired.
func needs(anyOf ...protocol.TokenScope) permit {
	return func(c call) error { return cmp.Or(c.grant.RequireCurrent(), c.grant.Require(anyOf...)) }
}

// route serves a pattern with a function whose result is the answer's body, or a handler that writes it.
func route[T any](s *Server, pattern string, permitted permit, status int, handle func(call) (T, error)) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		c, err := s.authenticate(w, r)
		if err == nil {
			err = permitted(c)
		}
		var body T
		if err == nil {
			r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
			body, err = handle(c)
		}
		if err != nil {
			writeError(w, r, err)
		} else if writer, ok := any(body).(http.Handler); ok {
			writer.ServeHTTP(w, r)
		} else {
			writeJSON(w, status, body)
		}
	})
}

// mayAnswer comes before any look at a credential.
func (s *Server) mayAnswer(w http.ResponseWriter, r *http.Request) error {
	if r.Context().Value(surplusKey{}) != nil {
		w.Header().Set("Connection", "close")
		return protocol.Exceeded("connections", "no more than %d connections are allowed", s.options.MaxConnections)
	}
	return s.services.Confirm() // a deposed leader may not know of a new, a used or a revoked one
}

func (s *Server) authenticate(w http.ResponseWriter, r *http.Request) (call, error) {
	c := call{Request: r, reply: w}
	if err := s.mayAnswer(w, r); err != nil {
		return c, err
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, consoleScheme) {
		err := s.admitBrowser(w, r)
		if err == nil {
			c.pass, err = s.services.SignIns().Check(r.Context(), token)
		}
		if c.grant = c.pass.Grant; err != nil {
			return c, err
		}
	} else if !strings.EqualFold(scheme, "Bearer") {
		return c, protocol.Errorf(protocol.CodeUnauthorized, `send "Authorization: Bearer TOKEN", with the contents of client.token in the state directory`)
	} else if c.grant = s.services.Authenticate(token); c.grant == nil {
		return c, protocol.Errorf(protocol.CodeUnauthorized, "the token is not one of this system, or has been revoked; use the contents of client.token in its state directory")
	}
	if keys := r.Header["Idempotency-Key"]; len(keys) > 0 && r.Method == http.MethodPost {
		if c.key = keys[0]; len(keys) > 1 || c.key == "" || len(c.key) > maxKeyBytes {
			return c, invalid("send one Idempotency-Key of 1 to %d bytes, or none", maxKeyBytes)
		}
	}
	return c, nil
}

// answerUnrouted gives in JSON what the mux would give in plain text.
func (s *Server) answerUnrouted(w http.ResponseWriter, r *http.Request) {
	if _, err := s.authenticate(w, r); err != nil {
		writeError(w, r, err)
		return
	}
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
		if _, pattern := s.mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if allowed != nil {
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		writeJSON(w, http.StatusMethodNotAllowed, failure{Error: "this path takes " + strings.Join(allowed, " or "), Code: "wrong_method"})
		return
	}
	writeJSON(w, http.StatusNotFound, failure{Error: "there is no such path; docs/api.md lists them", Code: "no_such_path"})
}
