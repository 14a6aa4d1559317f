package app

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"

	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/servicegraph"
	"github.com/weft/weft/server/internal/worker"
)

// serveSupervised exits if the application cannot start, since a program that serves in a goroutine may not look at the error.
func serveSupervised(server *http.Server, ownServer bool) error {
	credential, err := worker.Credential()
	if err != nil {
		return err
	}
	l, err := newLife(credential.Assignment, services.all(), complain)
	if err == nil && credential.Step {
		if err = l.runSteps(context.Background()); err == nil {
			flushPublished()
			os.Exit(0)
		}
	}
	if err != nil {
		worker.Die(err)
	}
	answerOperators(handlerOf(server))
	return worker.Serve(server, &functions, ownServer, supervised{l, handlerOf(server)})
}

// supervised is a life as a worker.Program.
type supervised struct {
	*life
	handler http.Handler
}

func (s supervised) Start(ctx, requests context.Context, hello *control.Message) error {
	var checks []check
	if path := s.assignment.ReadyPath; path != "" {
		checks = append(checks, pathCheck(requests, s.handler, path))
	}
	if err := s.start(ctx, s.startServices, checks...); ctx.Err() != nil {
		return err
	} else if err != nil {
		worker.Die(err)
	}
	for _, p := range s.started {
		if p.hello != nil {
			p.hello(hello)
		}
	}
	return nil
}

func (s supervised) startServices(ctx context.Context) error {
	if len(s.services.List()) == 0 {
		return nil
	} else if s.assignment.App == "" {
		return s.services.Start(ctx, nil) // an older controller, which would never answer
	}
	started := make(chan struct{})
	defer close(started)
	worker.Answer(control.ListServices, control.JSON(func(struct{}) ([]servicegraph.Status, error) { return s.services.List(), nil }))
	worker.Answer(control.OrderService, control.JSON(func(order servicegraph.Order) (struct{}, error) {
		<-started // the order is newer than the list below
		return struct{}{}, s.services.Obey(order)
	}))
	held, _, err := worker.Ask[[]string](ctx, control.AskHeldServices, struct{}{})
	if err != nil {
		return err
	}
	return s.services.Start(ctx, held)
}

func openSocket(name, addr string) (net.Listener, error) {
	if !worker.Supervised() {
		return listenAlone(addr)
	}
	switch credential, err := worker.Credential(); {
	case err != nil:
		return nil, err
	case credential.App == "":
		return nil, errors.New("this weft binary cannot keep it; upgrade it")
	case credential.Step:
		return listenAlone(freePort) // it never accepts
	}
	_, files, err := worker.Ask[struct{}](context.Background(), control.AskListener, control.ListenerRequest{Name: name, Address: addr})
	if err != nil {
		return nil, err
	} else if len(files) != 1 {
		control.CloseFiles(files)
		return nil, fmt.Errorf("got %d descriptors for it", len(files))
	}
	file := os.NewFile(uintptr(files[0]), name) // which leaves the shared socket non-blocking
	defer file.Close()
	return net.FileListener(file)
}

// assignedDataSource reports in supervised whether the configuration, and not the environment, has the say.
func assignedDataSource(name string) (source control.DataSource, supervised bool, err error) {
	if !worker.Supervised() {
		return source, false, nil
	}
	credential, err := worker.Credential()
	if source = credential.DataSources[name]; err == nil && (source.Driver == "" || source.DSN == "") {
		err = fmt.Errorf("it is not configured; set driver, and dsn or dsn_file, in [app.data_sources.%s]", name)
	}
	return source, true, err
}
