//go:build linux

// Package worker runs an http.Handler on the requests that arrive over a
// worker's links, so that the handler sees what it would under net/http.
//
// A request passes through the files in this order: link.go, runner.go,
// request.go, exchange.go, body.go, response.go and header.go. A function call
// has call.go in place of the last four.
package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/guard"
	"github.com/weft/weft/server/internal/version"
	"github.com/weft/weft/shm"
)

var (
	supervised = claimInheritance()
	serving    atomic.Bool
)

// claimInheritance runs before main, so that no child of the program takes
// itself for the worker.
func claimInheritance() bool {
	if os.Getenv(control.EnvChild) == "" {
		return false
	}
	os.Unsetenv(control.EnvChild)
	unix.CloseOnExec(control.ChannelFD)
	unix.CloseOnExec(control.CredentialFD)
	unix.CloseOnExec(control.LifelineFD)
	return true
}

// Supervised reports whether a controller started this process.
func Supervised() bool { return supervised }

// worker is the state of the one server in this process.
type worker struct {
	server    *http.Server
	handler   http.Handler
	functions *client.Functions
	base      context.Context
	channel   *control.Channel
	settings  control.WorkerSettings
	counters  *shm.CounterRow
	ballast   []byte

	program    Program
	joined     chan struct{} // closed once settings and counters are set
	entered    signalOnce
	drainAsked signalOnce
	halted     atomic.Bool // Server.Close was called: begin nothing more

	mu        sync.Mutex
	links     map[*link]struct{}
	longLived map[*exchange]struct{} // open-ended replies and hijacked connections
}

// Program is what a worker runs beside its handler.
type Program interface {
	// Start returns when the program is ready, and adds to its Hello. ctx ends if the
	// worker is to stop instead. After a failure, no other method is called.
	// requests is what the context of each request derives from.
	Start(ctx, requests context.Context, hello *control.Message) error
	// Enter says that the worker is in service. It never follows Drain, and must not wait.
	Enter()
	// Failed has the reason if the program cannot go on. The worker then drains.
	Failed() <-chan error
	// Drain ends the program's own work while the requests finish. It returns when ctx ends, at the latest.
	Drain(ctx context.Context)
	// Stop comes last, when the requests have finished and Drain has returned.
	Stop()
}

// Serve serves until the controller or the program stops the server, and then
// drains. ownServer says that the program has no access to server.
func Serve(server *http.Server, functions *client.Functions, ownServer bool, program Program) error {
	if err := checkServer(server); err != nil {
		return err
	}
	if serving.Swap(true) {
		return errors.New("weft: a worker serves one handler; serve other ports with app.Listen")
	}
	anchor, err := dropAnchor(server)
	if err != nil {
		return err
	}
	defer anchor.lift()
	w := &worker{
		server: server, handler: server.Handler, functions: functions, base: anchor.base, program: program,
		joined: make(chan struct{}), entered: newSignalOnce(), drainAsked: newSignalOnce(),
		links: map[*link]struct{}{}, longLived: map[*exchange]struct{}{},
	}
	if w.handler == nil {
		w.handler = http.DefaultServeMux
	}
	terminated := watchTermination()
	hello := control.Message{Kind: control.Hello, Version: control.SpeaksVersion1(), Limits: serverLimits(server), Functions: functions.Names()}
	if err := w.start(&hello, anchor, terminated); err != nil {
		return err
	}
	if err := w.join(hello); err != nil {
		program.Stop()
		return fmt.Errorf("weft: joining the controller: %w", err)
	}
	go w.beat()
	programKnows, failure := w.awaitReason(anchor, terminated)
	leaving := control.Message{Kind: control.Leaving}
	if failure != nil {
		leaving.Reason = guard.Summary(failure)
	}
	_ = w.channel.Send(leaving) // receive notices a controller that is gone
	w.drain(anchor, terminated, ownServer, programKnows)
	return cmp.Or(failure, http.ErrServerClosed)
}

// start returns http.ErrServerClosed if the worker was told to stop meanwhile.
func (w *worker) start(hello *control.Message, a *anchor, terminated <-chan os.Signal) error {
	if l, err := controller(); err == nil { // join reports either error
		_ = l.channel.Send(control.Message{Kind: control.Preparing})
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	started := make(chan error, 1)
	go func() { started <- w.program.Start(ctx, w.base, hello) }()
	select {
	case err := <-started:
		return err
	case <-terminated:
	case <-a.stopping.done:
	}
	if cancel(); <-started == nil {
		w.program.Stop()
	}
	return http.ErrServerClosed
}

func (w *worker) join(hello control.Message) error {
	l, err := controller()
	if err != nil {
		return err
	}
	w.channel, hello.Answers, hello.Confirms = l.channel, answeredQuestions(), true
	hello.Weft, hello.Ring = version.Linked(), shm.LinkVersion
	l.worker.Store(w)
	if err := w.channel.Send(hello); err != nil {
		return err
	}
	<-w.joined
	return nil
}

func (w *worker) obey(message control.Message) {
	switch message.Kind {
	case control.Start:
		if err := w.settle(message); err != nil {
			Die(fmt.Errorf("joining the controller: %w", err))
		}
	case control.Attach:
		if err := w.attach(message); err != nil {
			Die(fmt.Errorf("cannot attach to the ICM: %w", err))
		}
	case control.Attached:
		_ = w.channel.Send(message) // receive notices a controller that is gone
	case control.Detach:
		w.detach(message.Peer)
	case control.Serving:
		w.entered.fire()
	case control.Drain:
		w.drainAsked.fire()
	default:
		control.CloseFiles(message.Files)
	}
}

func (w *worker) settle(start control.Message) error {
	defer control.CloseFiles(start.Files)
	if len(start.Files) == 0 {
		return control.ErrFilesLost
	}
	table, err := shm.OpenCounters(start.Files[0])
	if err != nil {
		return err
	}
	w.settings, w.counters, w.ballast = start.Worker, &table.Rows[0], newBallast()
	// The program may use up all descriptors, and the next ICM must still get its links.
	w.channel.Reserve(w.settings.Loops * (control.LinkFiles + 1))
	close(w.joined)
	return nil
}

func (w *worker) beat() {
	for range time.Tick(w.settings.Heartbeat) {
		w.counters[counters.Heartbeat].Add(1)
		for _, k := range w.currentLinks() {
			k.runners.trim()
		}
		for _, x := range w.currentLongLived() {
			if socket := x.hijacked.Load(); socket != nil {
				socket.releaseIfClosed()
			}
		}
	}
}

func (w *worker) attach(message control.Message) error {
	k, err := openLink(w, message.Peer, message.Files)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.links[k], k.timed = struct{}{}, message.Timed
	k.reader.Go(k.listen)
	return nil
}

func (w *worker) detach(icm int) {
	for _, k := range w.currentLinks() {
		if k.icm == icm {
			k.close()
			w.mu.Lock()
			delete(w.links, k)
			w.mu.Unlock()
		}
	}
}

func (w *worker) currentLinks() (links []*link) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for k := range w.links {
		links = append(links, k)
	}
	return links
}

func (w *worker) errorLog() *log.Logger {
	if w.server.ErrorLog != nil {
		return w.server.ErrorLog
	}
	return log.Default()
}
