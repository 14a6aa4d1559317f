package controller

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/kernelwatch"
	"github.com/weft/weft/server/internal/kernelwatch/probe"
)

// This file loads the socket filter, so that no other process needs the privilege.

// sweepPeriod is how long a connection that was reset or has timed out may keep its slot.
const sweepPeriod = 5 * time.Second

// kernelFilter does not change once the ports are open.
type kernelFilter struct {
	probe   *probe.Probe // nil if there is none
	missing error        // and why
}

// loadFilter must come before the ports are opened, as they get the filter at once.
func (c *controller) loadFilter() {
	f := &c.filter
	if !c.config.Telemetry.EBPF {
		f.missing = errors.New("telemetry.ebpf is false")
	} else if f.probe, f.missing = probe.Load(c.config.Telemetry.EBPFConnections); f.missing == nil {
		kernelwatch.Install(f.probe.Table, f.probe.Program())
	}
}

// tendFilter says what is missing, or else frees what the filter cannot, until the context ends.
func (c *controller) tendFilter(ctx context.Context) {
	if c.filter.probe == nil {
		if c.config.Telemetry.EBPF {
			c.log.Info("kernel wait is not measured, as eBPF is not available", "reason", c.filter.missing)
		}
		return
	}
	for ticks := time.Tick(sweepPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			_ = c.filter.probe.Table.Sweep(append(c.instancePorts(), c.servicePorts()...)) // a listing meets the same error, and shows it
		}
	}
}

// sendFilter precedes the Start of an ICM or of central services.
func (c *controller) sendFilter(p *child) bool {
	var files []int
	if c.filter.probe != nil {
		files = c.filter.probe.Files()
	}
	return c.sendCopies(p, control.Message{Kind: control.Filter}, files...)
}

func appendPort(all []kernelwatch.Port, name string, l listener) []kernelwatch.Port {
	if address, err := netip.ParseAddrPort(l.hostPort()); err == nil { // neither a Unix socket, nor yet to be opened
		return append(all, kernelwatch.Port{Name: name, Address: address})
	}
	return all
}

// instancePorts includes closed ones, whose connections may live on.
func (c *controller) instancePorts() (all []kernelwatch.Port) {
	c.reading(func() {
		for _, p := range c.ports {
			all = appendPort(all, map[string]string{httpKey: kernelwatch.PortHTTP, functionsKey: kernelwatch.PortFunctions}[p.key], p.listener)
		}
	})
	return all
}

func (c *controller) servicePorts() []kernelwatch.Port {
	return appendPort(appendPort(nil, kernelwatch.PortCentral, c.centralPorts.locks), kernelwatch.PortAdmin, c.centralPorts.admin)
}
