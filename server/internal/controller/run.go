package controller

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/icm"
	"github.com/weft/weft/server/internal/process"
	"github.com/weft/weft/server/internal/statedir"
)

// Run runs a system, or a part of one, until it is stopped.
func Run(options Options) error {
	functionsFollow := options.Config.Functions.Address == "" && options.Config.Listen == ""
	if err := options.complete(); err != nil {
		return err
	}
	dir, sockets := options.Config.Dir, options.Parts.sockets()
	for _, socket := range sockets {
		claim, err := statedir.Claim(dir, claimOf[socket])
		if err != nil {
			return err
		}
		defer claim.Close()
	}
	c := newController(options)
	c.functionsFollow = functionsFollow
	defer c.output.close()
	closePorts, err := c.openPorts()
	defer closePorts()
	if err != nil {
		return err
	}
	if err := c.openState(); err != nil {
		return err
	}
	defer c.access.close()
	admin, err := c.serveAdmin(sockets[0])
	if err != nil {
		return err
	}
	defer admin.close()
	c.cgroups = process.OpenCgroups(cgroupName(dir, options.Parts))
	defer c.cgroups.Close()

	go c.obeySignals(options.Signals)
	if err := c.begin(); err != nil {
		c.leave(true)
		return err
	}
	<-c.stopAsked.Done()
	return c.stop()
}

// sockets returns those that the parts claim, and first the one to listen on.
func (p Parts) sockets() []string {
	return map[Parts][]string{Both: {instanceSocket, centralSocket}, CentralOnly: {centralSocket}, InstanceOnly: {instanceSocket}}[p]
}

// openPorts finds out at once whether an address is taken.
func (c *controller) openPorts() (closeAll func(), err error) {
	closers := []func(){func() { c.locked(func() { c.ports.close() }) }}
	closeAll = func() {
		for _, closeOne := range closers {
			closeOne()
		}
	}
	if err := c.ports.listen(); err != nil {
		return closeAll, err
	}
	if c.central == nil {
		c.ports.close() // clients would wait for as long as the instance does
	} else if c.centralPorts, err = openCentralPorts(c.config.Central); err != nil {
		return closeAll, err
	} else {
		closers = append(closers, c.centralPorts.close)
	}
	if address := c.config.Instance.AgentAddress; address != "" && c.icm != nil {
		agent, err := net.Listen("tcp", address)
		if err != nil {
			return closeAll, explainListenError("instance.agent_address", address, err)
		}
		closers = append(closers, func() { agent.Close() })
		go c.serveAgent(agent)
	}
	return closeAll, nil
}

func (c *controller) openState() (err error) {
	if c.icm != nil {
		if c.locked(func() { c.saved, err = loadSaved(c.config.Dir) }); err != nil {
			return err
		}
	}
	if c.central != nil {
		c.access, err = openAccess(c.config.Dir, c.log)
	} else {
		c.access, err = joinAccess(c.config.Instance.Central, client.EnvironmentToken(), c.log)
	}
	if err == nil {
		c.access.instance = c.instance
	}
	return err
}

// begin starts the first processes. The ICM of "weft up" waits neither for a long journal to be read nor to be a member.
func (c *controller) begin() (err error) {
	if c.central == nil {
		if err := c.joinFirst(); err != nil || c.stopAsked.Err() != nil {
			return err
		}
	}
	c.locked(func() {
		c.plan = c.givenPlan()
		c.reconcile("")
		if c.central != nil && c.icm != nil {
			err = c.settleAddresses(hostOf(c.centralPorts.locks.hostPort()))
		}
		if err == nil && c.central != nil {
			c.spawn(c.central)
		}
		if err == nil && c.icm != nil {
			if c.saved.drained {
				c.log.Warn("the instance is still drained; end that with weft resume " + c.instance)
			}
			if !c.hasApplication() {
				c.log.Warn("the instance has no application, so it is not ready and is offered to nobody; to serve one, run weft instance [flags] BINARY")
			}
			c.launchInstance()
			c.seat.running.Go(c.stayJoined)
			c.seat.running.Go(c.keepReporting)
		}
		c.begun.Store(true)
	})
	return err
}

// givenPlan runs the binary from the command line as a local application.
func (c *controller) givenPlan() (p plan) {
	if app := c.config.App; app.Binary != "" && c.icm != nil {
		p.description.Applications = []catalog.Application{{Name: app.Name, Default: true, Release: catalog.Release{Args: app.Args, Env: app.Env}}}
		p.paths = map[catalog.Digest]string{"": app.Binary}
	}
	return p
}

func (o *Options) complete() error {
	switch o.Parts {
	case CentralOnly:
		err := o.Config.CompleteWithoutApp()
		o.Config.App.Name, o.Config.Instance.Name = "", ""
		return cmp.Or(err, checkCertificate(o.Config.Central))
	case InstanceOnly:
		if o.Config.App.Binary == "" {
			o.Config.App.Name = ""
			return cmp.Or(checkCentralAddresses(o.Config.Instance.Central), o.Config.CompleteWithoutApp(), checkAccessLog(o.Config.HTTP.AccessLog))
		}
		return cmp.Or(checkCentralAddresses(o.Config.Instance.Central), checkSettings(&o.Config))
	}
	if o.Config.Instance.Central != "" {
		return errors.New("instance.central is set, and weft up would start a system of its own; use weft instance to join one")
	}
	return cmp.Or(checkSettings(&o.Config), checkCertificate(o.Config.Central))
}

func checkCentralAddresses(list string) error {
	if list == "" {
		return errors.New("no central services to join; give --central HOST:32NN, or use weft up to start a system")
	}
	for address := range strings.SplitSeq(list, ",") {
		address = strings.TrimPrefix(strings.TrimSpace(address), "tls://")
		if _, port, err := net.SplitHostPort(address); !strings.HasPrefix(address, "unix:") && (err != nil || port == "") {
			return fmt.Errorf("%q is not an address of central services; write HOST:PORT, such as 10.0.0.1:3200", address)
		}
	}
	return nil
}

func checkSettings(settings *config.Config) (err error) {
	if err := settings.Complete(); err != nil {
		return err
	}
	if err := checkDescriptors(settings); err != nil {
		return err
	}
	if settings.App.Binary, err = findApplication(settings.App.Binary); err != nil {
		return err
	}
	return checkAccessLog(settings.HTTP.AccessLog)
}

func checkAccessLog(path string) error {
	if path != "" {
		file, err := icm.OpenAccessLog(path)
		if err != nil {
			return fmt.Errorf("cannot write the access log: %w; correct http.access_log", err)
		}
		file.Close()
	}
	return nil
}
