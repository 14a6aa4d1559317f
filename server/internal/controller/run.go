package controller

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/internal/bootstrap"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/diagnose"
	"github.com/weft/weft/server/internal/executable"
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
	defer c.notifySystemd()()
	c.loadFilter()
	closePorts, err := c.openPorts()
	defer closePorts()
	if err != nil {
		return err
	}
	if err := c.joinCluster(options.Signals); err != nil {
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
	closeMetricsPort, err := c.openMetricsPort()
	defer closeMetricsPort()
	if err != nil {
		return err
	}
	c.cgroups = process.OpenCgroups(cgroupName(dir, options.Parts))
	defer c.cgroups.Close()

	go c.tendFilter(c.stopAsked)
	go c.obeySignals(options.Signals)
	if err := c.begin(); err != nil {
		c.leave(true)
		return err
	}
	<-c.stopAsked.Done()
	err = c.stop()
	c.reading(func() { err = cmp.Or(c.gaveUp, err) })
	return err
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
		if c.follower.shelf, err = bootstrap.ShelfIn(c.config.Dir); err != nil {
			return err
		}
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

func (o *Options) complete() error {
	if _, err := diagnose.LevelInEnvironment(); err != nil {
		return err
	}
	switch {
	case o.Parts == CentralOnly:
		err := o.Config.CompleteWithoutApp()
		o.Config.App.Name, o.Config.Instance.Name = "", ""
		return cmp.Or(err, checkCertificate(o.Config.Central))
	case o.Watch && o.Config.App.Binary == "":
		return errors.New("there is no binary to watch; write weft up --watch ./myapp")
	case o.Parts == InstanceOnly:
		return cmp.Or(checkCentralAddresses(o.Config.Instance.Central), checkSettings(&o.Config))
	case o.Config.Instance.Central != "":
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
	if settings.App.Binary == "" {
		return cmp.Or(settings.CompleteWithoutApp(), checkAccessLog(settings.HTTP.AccessLog))
	}
	if err := settings.Complete(); err != nil {
		return err
	}
	if err := checkDescriptors(settings); err != nil {
		return err
	}
	if settings.App.Binary, err = executable.Find(settings.App.Binary); err != nil {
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
