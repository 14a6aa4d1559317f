package app

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/sessionhost"
)

// sessionProcess is the sessions of the process in one life of the application. It connects when one is first used.
type sessionProcess struct {
	app     string
	host    *sessionhost.Host
	alone   bool
	hangUp  context.CancelFunc
	running sync.WaitGroup
}

var (
	sessions          atomic.Pointer[sessionProcess]
	latestSessions    atomic.Pointer[sessionHandler]
	addingSessionPart sync.Once
)

func useSessions(h *sessionHandler) {
	latestSessions.Store(h)
	addingSessionPart.Do(func() {
		addPart(part{
			start: func(context.Context, control.Assignment) error { endSessions(); return nil },
			hello: func(hello *control.Message) { hello.SessionCookie = latestSessions.Load().currentSite().cookie },
			stop:  endSessions,
		})
	})
}

func currentSessions(memory int) *sessionProcess {
	for {
		if p := sessions.Load(); p != nil {
			return p
		}
		sessions.CompareAndSwap(nil, newSessionProcess(memory))
	}
}

func newSessionProcess(memory int) *sessionProcess {
	p := &sessionProcess{app: filepath.Base(os.Args[0]), alone: !isWorker() && os.Getenv(envCentral) == ""}
	if l := current.Load(); l != nil && l.assignment.App != "" {
		p.app = l.assignment.App
	}
	if test := testRun.Load(); test != nil && test.Dial != nil {
		p.alone = false
	}
	var ctx context.Context
	ctx, p.hangUp = context.WithCancel(context.Background())
	p.host = sessionhost.New(memory, func() { p.running.Go(func() { p.stayConnected(ctx) }) })
	return p
}

func (p *sessionProcess) stayConnected(ctx context.Context) {
	if p.alone {
		p.host.ServeAlone(ctx)
		return
	}
	for {
		c, err := Client(ctx)
		if err == nil {
			c.HostSessions(ctx, p.app, func(link *client.ServiceLink) error { return p.host.Serve(link) }, p.host.Failed)
			return
		}
		p.host.Failed(err)
		if !waits.Sleep(ctx, time.Second) {
			return
		}
	}
}

func endSessions() {
	if p := sessions.Swap(nil); p != nil {
		p.host.Leave()
		p.hangUp()
		p.running.Wait()
	}
}
