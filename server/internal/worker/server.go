//go:build linux

package worker

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/weft/weft/server/internal/control"
)

// checkServer refuses the fields that have no meaning in a worker.
func checkServer(s *http.Server) error {
	const (
		connections = "connections stay in the ICM; use a middleware"
		tls         = "TLS and HTTP/2 end at HAProxy"
	)
	var field, reason string
	switch {
	case s.ConnState != nil:
		field, reason = "ConnState", connections
	case s.ConnContext != nil:
		field, reason = "ConnContext", connections+" or BaseContext"
	case s.TLSConfig != nil:
		field, reason = "TLSConfig", tls
	case len(s.TLSNextProto) > 0:
		field, reason = "TLSNextProto", tls
	case s.HTTP2 != nil:
		field, reason = "HTTP2", tls
	case s.Protocols != nil && *s.Protocols != (http.Protocols{}) && (!s.Protocols.HTTP1() || s.Protocols.UnencryptedHTTP2()):
		field, reason = "Protocols", "the ICM speaks HTTP/1 only"
	default:
		return nil
	}
	return fmt.Errorf("weft: http.Server.%s is not supported, so leave it unset: %s", field, reason)
}

// serverLimits falls back on ReadTimeout as net/http does. "No limit" becomes
// the configured one, which is finite.
func serverLimits(s *http.Server) control.ServerLimits {
	return control.ServerLimits{
		HeaderTimeout:  max(cmp.Or(s.ReadHeaderTimeout, s.ReadTimeout), 0),
		IdleTimeout:    max(cmp.Or(s.IdleTimeout, s.ReadTimeout), 0),
		MaxHeaderBytes: max(s.MaxHeaderBytes, 0),
	}
}

// anchor makes Shutdown and Close of the program's http.Server work, through
// its public API alone. The server is given a listener with one connection,
// which sends a malformed request and does not take the answer. That keeps the
// connection active, so Shutdown closes the listener and then waits until the
// anchor is lifted, while Close closes both.
type anchor struct {
	base     context.Context
	holding  signalOnce // the server is writing its answer
	stopping signalOnce // the server closed the listener
	closed   signalOnce // the server closed the connection
	lifted   signalOnce
	offered  bool
}

type signalOnce struct {
	done chan struct{}
	fire func()
}

func newSignalOnce() signalOnce {
	done := make(chan struct{})
	return signalOnce{done, sync.OnceFunc(func() { close(done) })}
}

func (s signalOnce) fired() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

func dropAnchor(server *http.Server) (*anchor, error) {
	a := &anchor{holding: newSignalOnce(), stopping: newSignalOnce(), closed: newSignalOnce(), lifted: newSignalOnce()}
	// This is the one way to the context that the server derives from BaseContext.
	server.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		a.base, server.ConnContext = ctx, nil
		return ctx
	}
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(anchorListener{a}) }()
	select {
	case <-a.holding.done:
		return a, nil
	case err := <-ended:
		a.lift()
		return nil, err
	}
}

func (a *anchor) lift() { a.lifted.fire() }

// shutDown calls the server's Shutdown, unless the program has, and waits until it has begun.
func shutDown(server *http.Server, a *anchor) {
	if MakeHooksRunOnce(server); !a.stopping.fired() {
		go func() { _ = server.Shutdown(context.Background()) }() // cannot fail with this context
	}
	<-a.stopping.done
}

type anchorAddr struct{}

func (anchorAddr) Network() string { return "weft" }
func (anchorAddr) String() string  { return "icm" }

type anchorListener struct{ *anchor }

func (l anchorListener) Accept() (net.Conn, error) {
	if !l.offered {
		l.offered = true
		return anchorConn{l.anchor, strings.NewReader("anchor\r\n\r\n")}, nil
	}
	<-l.stopping.done
	return nil, net.ErrClosed
}

func (l anchorListener) Close() error   { l.stopping.fire(); return nil }
func (l anchorListener) Addr() net.Addr { return anchorAddr{} }

type anchorConn struct {
	*anchor
	*strings.Reader
}

func (c anchorConn) Write(p []byte) (int, error) {
	c.holding.fire()
	<-c.lifted.done
	return len(p), nil
}

func (c anchorConn) Close() error {
	if !c.lifted.fired() {
		c.closed.fire()
	}
	return nil
}

func (anchorConn) LocalAddr() net.Addr              { return anchorAddr{} }
func (anchorConn) RemoteAddr() net.Addr             { return anchorAddr{} }
func (anchorConn) SetDeadline(time.Time) error      { return nil }
func (anchorConn) SetReadDeadline(time.Time) error  { return nil }
func (anchorConn) SetWriteDeadline(time.Time) error { return nil }
