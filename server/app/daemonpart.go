package app

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/daemonhost"
)

// daemonPart runs daemons while the program is in service.
type daemonPart struct {
	host    *daemonhost.Host
	canary  bool
	hangUp  context.CancelFunc
	running sync.WaitGroup
}

func (p *daemonPart) part() part {
	return part{start: p.start, hello: nameDaemonClasses, enter: p.enter, drain: p.drain}
}

func nameDaemonClasses(hello *control.Message) {
	for _, class := range daemonClasses.all() {
		hello.DaemonClasses = append(hello.DaemonClasses, class.name)
	}
}

func (p *daemonPart) start(ctx context.Context, assignment control.Assignment) error {
	self, duty, err := ownDaemonHost(ctx)
	if err != nil {
		return err
	}
	self.Autostarts, p.canary = duty.Autostarts, duty.Canary
	self.Release, self.Started = assignment.Release, protocol.DaemonTimeOf(time.Now())
	if assignment.App != "" {
		self.App = assignment.App
	}
	classes := map[string]*daemonhost.Class{}
	for _, class := range daemonClasses.all() {
		classes[class.name] = &class.Class
		for _, own := range class.autostarts { // the configuration's come first, and win
			if !slices.ContainsFunc(self.Autostarts, own.Same) {
				self.Autostarts = append(self.Autostarts, own)
			}
		}
	}
	if len(self.Autostarts) > protocol.MaxDaemonClasses {
		return fmt.Errorf("%d daemons start by themselves; the limit is %d", len(self.Autostarts), protocol.MaxDaemonClasses)
	}
	p.host, p.hangUp = daemonhost.New(daemonhost.Options{Self: self, Classes: classes, Recycle: recycleWorker}), func() {}
	return nil
}

func (p *daemonPart) enter() {
	if p.canary {
		return
	}
	var ctx context.Context
	ctx, p.hangUp = context.WithCancel(context.Background())
	p.running.Go(func() { p.stayConnected(ctx) })
}

func (p *daemonPart) stayConnected(ctx context.Context) {
	var told string
	tell := func(err error) { // others say that central services are away
		refusal := errors.Is(err, client.ErrForbidden) || errors.Is(err, client.ErrInvalid) || errors.Is(err, ErrNoCentral)
		if refusal && err.Error() != told {
			told = err.Error()
			log.Println("weft: no daemon runs here:", told)
		}
	}
	for {
		c, err := Client(ctx)
		if err == nil {
			c.HostDaemons(ctx, func(link *client.ServiceLink) error { return p.host.Serve(link) }, tell)
			return
		}
		if tell(err); errors.Is(err, ErrNoCentral) {
			return
		}
		if !waits.Sleep(ctx, time.Second) {
			return
		}
	}
}

func (p *daemonPart) drain(ctx context.Context) {
	p.host.Leave(ctx, daemonFarewell(ctx))
	p.hangUp()
	p.running.Wait()
}
