package app

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/worker"
)

// aloneGrace is how long a program that was started alone waits for its requests when it stops.
const aloneGrace = 10 * time.Second

var livesAlone atomic.Bool

// serveAlone is plain net/http, untouched where there are no locks and no components. server is nil for Run.
func serveAlone(server *http.Server) error {
	if server != nil && os.Getenv(envCentral) != "" {
		server.Handler = WithLocks(handlerOf(server))
	}
	if server != nil && len(queues.declarations()) > 0 {
		server.Handler = withQueues(handlerOf(server))
	}
	if server == nil || hasComponents() {
		if !livesAlone.Swap(true) {
			return liveAlone(server)
		} else if server == nil {
			return errors.New("weft: the application serves already")
		}
	}
	return server.ListenAndServe()
}

func handlerOf(server *http.Server) http.Handler {
	if server.Handler == nil {
		return http.DefaultServeMux
	}
	return server.Handler
}

func hasComponents() bool {
	return len(services.all())+len(dataSources.all())+len(parts.all())+len(steps.all())+len(readiness.all())+len(drains.all())+len(listeners.all()) > 0
}

func liveAlone(server *http.Server) error {
	l, err := newLife(control.Assignment{App: filepath.Base(os.Args[0])}, services.all(), complain)
	if err != nil {
		return err
	}
	interrupted, stopWatching := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stopWatching()
	context.AfterFunc(interrupted, stopWatching) // so that a second signal ends the process
	if err := l.startAlone(interrupted); interrupted.Err() != nil && err != nil {
		return http.ErrServerClosed
	} else if err != nil {
		return err
	}
	var socket net.Listener
	if server != nil {
		if socket, err = net.Listen("tcp", cmp.Or(server.Addr, ":http")); err != nil {
			l.endAlone(nil)
			return err
		}
	}
	l.Enter()
	return l.serveUntil(interrupted, server, socket)
}

func (l *life) startAlone(ctx context.Context) error {
	if err := l.runSteps(ctx); err != nil {
		return err
	}
	return l.start(ctx, func(ctx context.Context) error { return l.services.Start(ctx, nil) })
}

// serveUntil also returns if the program shuts the server down, or a core service fails.
func (l *life) serveUntil(ctx context.Context, server *http.Server, socket net.Listener) (err error) {
	served := make(chan error, 1)
	if server != nil {
		go func() { served <- server.Serve(socket) }()
	}
	select {
	case <-ctx.Done():
		err = http.ErrServerClosed
	case err = <-l.failed:
	case err = <-served:
		if errors.Is(err, http.ErrServerClosed) {
			worker.ForgetHooks(server)
		}
	}
	l.endAlone(server)
	return err
}

func (l *life) endAlone(server *http.Server) {
	ctx, cancel := context.WithTimeout(context.Background(), aloneGrace)
	defer cancel()
	var draining sync.WaitGroup
	draining.Go(func() { l.Drain(ctx) })
	if server != nil {
		if worker.MakeHooksRunOnce(server); server.Shutdown(ctx) != nil {
			server.Close()
		}
	}
	draining.Wait()
	l.Stop()
}
