package central

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/weft/weft/server/internal/kernelwatch"
	"github.com/weft/weft/server/internal/statedir"
)

const acceptPause = 50 * time.Millisecond

// Listen opens the port of central services.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // it costs time on every read and write
	listener, err := config.Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("central services cannot listen: %w", err)
	}
	kernelwatch.Attach(listener)
	return listener, nil
}

func (s *Server) listen() error {
	if s.options.Leadership != nil {
		return nil
	}
	if s.options.Listener == nil && s.options.Listen != "" {
		listener, err := Listen(s.life, s.options.Listen)
		if err != nil {
			return err
		}
		s.listeners = append(s.listeners, listener)
	}
	listener, err := statedir.Listen(s.options.Dir, SocketName)
	if err == nil {
		s.listeners = append(s.listeners, listener)
	}
	return err
}

// WithTLS puts TLS on a connection that did not arrive on a loopback address or a Unix socket.
func WithTLS(socket net.Conn, config *tls.Config, onLoopbackToo bool) net.Conn {
	if local, ok := socket.LocalAddr().(*net.TCPAddr); ok && (onLoopbackToo || !local.IP.IsLoopback()) {
		return tls.Server(socket, config)
	}
	return socket
}

func (s *Server) secure(socket net.Conn) net.Conn { return WithTLS(socket, s.tls, s.options.AlwaysTLS) }

// Secure gives another port of central services the same certificate, and the same rule for when TLS applies.
func (s *Server) Secure(listener net.Listener) net.Listener { return secureListener{listener, s} }

type secureListener struct {
	net.Listener
	server *Server
}

func (l secureListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.server.secure(kernelwatch.Observe(socket)), nil
}

// Accept passes admit each connection until the listener closes.
func Accept(listener net.Listener, log *slog.Logger, admit func(net.Conn)) {
	for failing := false; ; {
		socket, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			admit(socket)
		} else {
			if !failing {
				log.Error("cannot accept a connection", "error", err)
			}
			time.Sleep(acceptPause)
		}
		failing = err != nil
	}
}

// admit serves a connection. Past the limit a few more get far enough to be told why not.
func (s *Server) admit(socket net.Conn) {
	const toldWhy = 64
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.life.Err() != nil || len(s.connections) >= s.options.MaxConnections+toldWhy {
		socket.Close()
		return
	}
	c, surplus := newConnection(s, socket), len(s.connections) >= s.options.MaxConnections
	s.connections[c] = struct{}{}
	s.running.Go(func() {
		c.serve(surplus)
		s.mutex.Lock()
		defer s.mutex.Unlock()
		delete(s.connections, c)
	})
}
