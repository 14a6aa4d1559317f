//go:build linux

package worker

import (
	"context"
	"maps"
	"os"
	"os/signal"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/counters"
)

// drainPoll is how often a draining worker looks at what is left. Being told
// would put a check into every request.
const drainPoll = 2 * time.Millisecond

// watchTermination keeps SIGTERM from killing the process, for good: the
// program is to have time to clean up after the server has closed.
func watchTermination() <-chan os.Signal {
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, unix.SIGTERM)
	return terminated
}

// awaitReason waits for a reason to stop, and reports whether the program knows of it.
func (w *worker) awaitReason(a *anchor, terminated <-chan os.Signal) (programKnows bool, failure error) {
	for entered := w.entered.done; ; entered = nil {
		select {
		case <-entered:
			w.program.Enter()
		case <-w.drainAsked.done:
			return false, nil
		case failure := <-w.program.Failed():
			return false, failure
		case <-terminated:
			return true, nil
		case <-a.stopping.done:
			return true, nil
		}
	}
}

// drain waits until the work is done.
func (w *worker) drain(a *anchor, terminated <-chan os.Signal, ownServer, programKnows bool) {
	began := time.Now()
	over := func(grace time.Duration) bool { return time.Since(began) >= grace }
	draining, cutShort := context.WithTimeout(context.Background(), w.settings.RequestGrace)
	drained := newSignalOnce()
	go func() {
		defer drained.fire()
		w.program.Drain(draining)
	}()
	stop := sync.OnceFunc(func() {
		cutShort()
		<-drained.done
		w.program.Stop()
	})
	defer stop()
	// until reports false if the program called Server.Close.
	until := func(done func(left workLeft) bool) bool {
		for ; !a.closed.fired(); time.Sleep(drainPoll) {
			left := w.workLeft()
			if !drained.fired() {
				left.own++
			} else if left == (workLeft{}) {
				stop() // before SIGTERM and the end of Shutdown, at either of which main may return
			}
			if left.requests+left.own+left.flushed+left.eventStreams == 0 && a.stopping.fired() {
				a.lift() // like net/http's, Shutdown does not wait for hijacked connections
			}
			if done(left) {
				return true
			}
			if over(w.settings.StreamGrace) {
				w.endLongLived()
			}
		}
		w.halt()
		return false
	}

	// A long poll may wait for a hook, so requests cannot hold the hooks up for long.
	if !until(func(left workLeft) bool { return left.requests == 0 || over(w.settings.StreamGrace/2) }) {
		return
	}
	if !ownServer {
		shutDown(w.server, a)
	}
	// A program may exit on SIGTERM without draining, so whatever ends by itself comes first.
	if !until(func(left workLeft) bool {
		return left.requests+left.own+left.flushed == 0 || over(w.settings.RequestGrace)
	}) {
		return
	}
	if !programKnows && len(terminated) == 0 {
		_ = unix.Kill(os.Getpid(), unix.SIGTERM) // a process may always signal itself
		<-terminated
	}
	until(func(left workLeft) bool { return left == workLeft{} })
}

// workLeft counts in own the Program.Drain that has not returned.
type workLeft struct{ requests, own, flushed, eventStreams, hijacked int }

func (w *worker) workLeft() (left workLeft) {
	// Until every link has said so, more requests may be on their way.
	if !w.drainAsked.fired() {
		left.requests++
	}
	if slices.ContainsFunc(w.currentLinks(), func(k *link) bool { return !k.drained.Load() }) {
		left.requests++
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for x := range w.longLived {
		switch {
		case x.hijacked.Load() != nil:
			left.hijacked++
		case x.isEventStream:
			left.eventStreams++
		default:
			left.flushed++
		}
	}
	left.requests += int(w.counters[counters.Active].Load()) - len(w.longLived)
	return left
}

func (w *worker) addLongLived(x *exchange) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.longLived[x], x.isLongLived = struct{}{}, true
}

// retire counts an exchange as over.
func (w *worker) retire(x *exchange) {
	if x.isLongLived {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.longLived, x)
	}
	w.counters[counters.Active].Add(-1)
}

func (w *worker) currentLongLived() []*exchange {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.longLived))
}

func (w *worker) endLongLived() {
	for _, x := range w.currentLongLived() {
		x.cancel(errGraceOver)
		if socket := x.hijacked.Load(); socket != nil {
			socket.close()
		}
	}
}

// halt gives up on all requests. Those not yet begun stay untaken, so another worker gets them.
func (w *worker) halt() {
	w.halted.Store(true)
	for _, k := range w.currentLinks() {
		k.cancelAll()
	}
}
