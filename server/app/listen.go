package app

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/guard"
)

const (
	// settleTime is what a server gets to take up its last connection before it is told to
	// drain. gRPC-Go and net/http drop one that they have accepted and not yet read from.
	settleTime = 250 * time.Millisecond
	// forgottenAfter is how long an Accept waits for the program to begin serving before it says so.
	forgottenAfter = 10 * time.Second
)

// Listen returns a listener for a protocol of the application's own, on "host:port" or "unix:PATH".
//
// Under Weft the controller owns the socket and keeps it across workers and releases, so connections wait
// in its queue and are never refused. The setting app.listeners.NAME replaces addr. Accept returns
// connections only from when the worker is in service until it drains; then it waits for Close. So the
// program must also call Run, ListenAndServe or Serve, and should end its connections in OnDrain.
//
//	l, err := app.Listen("grpc", ":9000")
//	...
//	go server.Serve(l)
//	app.OnDrain(func(context.Context) { server.GracefulStop() })
//	err = app.Run()
func Listen(name, addr string) (net.Listener, error) {
	if err := protocol.CheckPlainName("a listener", name); err != nil {
		return nil, err
	}
	l, err := listeners.add(name, addr)
	if err != nil {
		return nil, fmt.Errorf("the listener %s: %w", name, err)
	}
	return l, nil
}

var drains registry[func(context.Context)]

// OnDrain adds a function that finishes the program's own work when the worker drains. All run at once, beside
// the last requests and after the listeners have stopped accepting. Services stop when they have returned, or
// when ctx ends, after five sixths of app.shutdown_timeout.
func OnDrain(finish func(ctx context.Context)) { drains.add(finish) }

func (l *life) drainListeners(ctx context.Context) {
	listeners.drain()
	var draining sync.WaitGroup
	for _, finish := range drains.all() {
		draining.Go(func() {
			if err := guard.Call(ctx, func(ctx context.Context) error { finish(ctx); return nil }); err != nil {
				l.problem(fmt.Errorf("a function given to app.OnDrain did not finish: %w", err))
			}
		})
	}
	draining.Wait()
}

// listenerSet is the open listeners. They accept between open and drain.
type listenerSet struct {
	mu               sync.Mutex
	byName           map[string]*listener
	opened, draining bool
}

var listeners listenerSet

func (s *listenerSet) add(name, addr string) (*listener, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byName[name] != nil {
		return nil, fmt.Errorf("it is open already, at %v", s.byName[name].Addr())
	} else if s.draining {
		return nil, net.ErrClosed
	}
	socket, err := openSocket(name, addr)
	if err != nil {
		return nil, err
	}
	l := &listener{name: name, Listener: socket, admitted: make(chan struct{}), closed: make(chan struct{})}
	if s.byName == nil {
		s.byName = map[string]*listener{}
	}
	if s.byName[name] = l; s.opened {
		close(l.admitted)
	}
	return l, nil
}

func (s *listenerSet) all() (open []*listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.byName {
		open = append(open, l)
	}
	return open
}

func (s *listenerSet) open() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opened = true
	for _, l := range s.byName {
		close(l.admitted)
	}
}

// drain closes only this process's descriptors, so the queue stays for other workers.
func (s *listenerSet) drain() {
	s.mu.Lock()
	s.draining = true
	s.mu.Unlock()
	open := s.all()
	for _, l := range open {
		l.drained.Store(true)
		l.Listener.Close()
	}
	for _, l := range open {
		l.accepting.Lock()
		if last := l.lastAccept.Load(); last != nil {
			time.Sleep(settleTime - time.Since(*last))
		}
		l.accepting.Unlock()
	}
}

// reset closes all, and prepares for another life.
func (s *listenerSet) reset() {
	for _, l := range s.all() {
		l.Close()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opened, s.draining = false, false
}

type listener struct {
	net.Listener
	name             string
	admitted, closed chan struct{}
	drained          atomic.Bool
	accepting        sync.RWMutex // shared from an accept until lastAccept is set
	lastAccept       atomic.Pointer[time.Time]
}

// Accept does not fail at a drain, which many programs would take for a reason to exit.
func (l *listener) Accept() (net.Conn, error) {
	l.awaitAdmission()
	l.accepting.RLock()
	conn, err := l.Listener.Accept()
	if err == nil {
		l.lastAccept.Store(new(time.Now()))
	}
	l.accepting.RUnlock()
	if err != nil && l.drained.Load() {
		<-l.closed
	}
	return conn, err
}

func (l *listener) awaitAdmission() {
	for forgotten := time.After(forgottenAfter); ; {
		select {
		case <-l.admitted:
			return
		case <-l.closed:
			return
		case <-forgotten:
			if !serving.Load() {
				complain(fmt.Errorf("the listener %s accepts nothing until the program calls app.Run, app.ListenAndServe or app.Serve", l.name))
			}
		}
	}
}

func (l *listener) Close() error {
	listeners.mu.Lock()
	defer listeners.mu.Unlock()
	if listeners.byName[l.name] != l {
		return net.ErrClosed
	}
	delete(listeners.byName, l.name)
	defer close(l.closed)
	if err := l.Listener.Close(); !l.drained.Load() {
		return err
	}
	return nil
}

func listenAlone(addr string) (net.Listener, error) {
	if testRun.Load() != nil {
		addr = freePort
	}
	if path, isUnix := strings.CutPrefix(addr, "unix:"); isUnix {
		return net.Listen("unix", path)
	}
	return net.Listen("tcp", addr)
}
