// Package centralhost is the process in which a controller runs central
// services and their HTTP API.
package centralhost

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/adminapi"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/cluster"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/deploy"
	"github.com/weft/weft/server/internal/memberlink"
	"github.com/weft/weft/shm"
)

// Settings come with the controller's Start, beside the counters and the admin listener.
type Settings struct {
	Dir     string
	System  string
	Central config.Central
	Deploy  config.Deploy
}

// Extension adds functions to central services. known returns the instances that have been members lately.
type Extension func(services *central.Server, dir string, known func() []string)

// Run serves until the controller or a signal says to stop.
func Run(channel *control.Channel, extend Extension) error {
	start, err := channel.Receive()
	if err != nil {
		return err
	}
	stopAsked, askStop := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT)
	defer askStop()
	go func() {
		for message, err := channel.Receive(); err == nil && message.Kind != control.Drain; {
			message, err = channel.Receive()
		}
		askStop()
	}()
	if err := serve(stopAsked, channel, start, extend); err != nil {
		if channel.Send(control.Message{Kind: control.Failed, Reason: err.Error()}) == nil {
			<-stopAsked.Done() // exiting could overtake the message
		}
		return err
	}
	return nil
}

func serve(stopAsked context.Context, channel *control.Channel, start control.Message, extend Extension) error {
	var settings Settings
	if start.Kind != control.Start || len(start.Files) < 2 || json.Unmarshal(start.Settings, &settings) != nil {
		return fmt.Errorf("got a %q that central services cannot start with", start.Kind)
	}
	table, err := shm.OpenCounters(start.Files[0])
	if err != nil {
		return err
	}
	go func() {
		for range time.Tick(start.Worker.Heartbeat) {
			table.Rows[0][counters.Heartbeat].Add(1)
		}
	}()
	adminPort := os.NewFile(uintptr(start.Files[1]), "admin port")
	defer adminPort.Close()
	c := settings.Central
	options := cluster.Options{
		Central: central.Options{
			Dir: settings.Dir, System: settings.System, Listen: c.Address, CertFile: c.Certificate, KeyFile: c.Key, AlwaysTLS: c.AlwaysTLS,
			Database: c.Database, Limits: c.Limits(), DaemonLimits: c.DaemonLimits(), MaxSessions: c.MaxSessions,
			MaxConnections: c.MaxConnections, Logger: slog.Default(), OwnsProcess: true,
		},
		ElectionTimeout: time.Duration(c.ElectionTimeout),
		Serve:           host{settings, extend}.serve,
		Ready:           sync.OnceFunc(func() { _ = channel.Send(control.Message{Kind: control.Accepting}) }), // a controller that is gone asks to stop
	}
	identity, err := memberlink.Load(settings.Dir)
	if err == nil && identity == nil {
		if options.Admin, err = net.FileListener(adminPort); err == nil {
			identity, err = cluster.RunSingle(stopAsked, options)
		}
	}
	if err != nil || identity == nil {
		return err
	}
	if options.Admin, err = net.FileListener(adminPort); err != nil {
		return err
	}
	return cluster.RunMember(stopAsked, *identity, options)
}

// host puts central services together with deploys, the extension and the HTTP API.
type host struct {
	Settings
	extend Extension
}

func (h host) serve(ctx context.Context, options central.Options, admin net.Listener, serving func()) (*central.Server, error) {
	var deploys *deploy.Service
	var deployErr error
	extendFirst := options.Extend
	options.Extend = func(services *central.Server) {
		extendFirst(services)
		if deploys, deployErr = deploy.Open(services, deploy.Options{Dir: h.Dir, Policy: h.Deploy, Logger: options.Logger}); deployErr == nil {
			h.extend(services, h.Dir, deploys.KnownInstances)
		}
	}
	services, err := central.Open(options)
	if err != nil {
		return nil, err
	} else if deployErr != nil {
		services.Close()
		return services, deployErr
	}
	api := adminapi.Serve(services, admin, adminapi.Options{MaxConnections: h.Central.MaxConnections, Hosts: h.Central.AdminHosts, Logger: options.Logger})
	serving()
	select {
	case <-ctx.Done():
	case <-services.Done():
	}
	api.Close()
	deploys.Close()
	return services, services.Close()
}
