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
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/adminapi"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/deploy"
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
	listener, err := net.FileListener(adminPort)
	if adminPort.Close(); err != nil {
		return err
	}
	log, c := slog.New(slog.NewTextHandler(os.Stderr, nil)), settings.Central
	var deploys *deploy.Service
	var deployErr error
	services, err := central.Open(central.Options{
		Dir: settings.Dir, System: settings.System, Listen: c.Address, CertFile: c.Certificate, KeyFile: c.Key, AlwaysTLS: c.AlwaysTLS,
		Database: c.Database, Limits: c.Limits(), DaemonLimits: c.DaemonLimits(), MaxSessions: c.MaxSessions,
		MaxConnections: c.MaxConnections, Logger: log, OwnsProcess: true,
		Extend: func(services *central.Server) {
			if deploys, deployErr = deploy.Open(services, deploy.Options{Dir: settings.Dir, Policy: settings.Deploy, Logger: log}); deployErr == nil {
				extend(services, settings.Dir, deploys.KnownInstances)
			}
		},
	})
	if err != nil {
		return err
	} else if deployErr != nil {
		services.Close()
		return deployErr
	}
	api := adminapi.Serve(services, listener, adminapi.Options{MaxConnections: c.MaxConnections, Hosts: c.AdminHosts, Logger: log})
	_ = channel.Send(control.Message{Kind: control.Accepting}) // a controller that is gone asks to stop
	select {
	case <-stopAsked.Done():
	case <-services.Done():
	}
	api.Close()
	deploys.Close()
	return services.Close()
}
