package controller

import (
	"cmp"
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/loopback"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/haproxy"
)

// This file tells "weft haproxy" how to reach the instance.

const (
	// ActionEntrance is the Oversight that asks for that.
	ActionEntrance Action = "haproxy"
	// functionEntrance is functionOversee for ActionEntrance, which needs only the scope to read.
	functionEntrance = "weft.entrances"
)

func (s switchboard) serveEntrances() {
	s.services.Serve(functionEntrance, protocol.MayRead, client.JSON(func(ctx context.Context, o Oversight) ([]Overseen, error) {
		o.Action = ActionEntrance
		return s.oversee(ctx, o)
	}))
}

func (c *controller) entrance() *haproxy.Instance {
	host, _ := os.Hostname() // always there on Linux
	route, advertise := primaryAddress(), c.config.Instance.Advertise
	if known := c.route.Load(); known != nil && !known.IsLoopback() {
		route = *known
	}
	e := &haproxy.Instance{Name: c.instance, Host: host, Number: c.config.Number, Network: route.String()}
	if route.IsLoopback() { // it has no network yet
		e.Network = netip.IPv4Unspecified().String()
	}
	c.reading(func() {
		settings := c.front.HTTP
		e.LivenessPath, e.ReadinessPath = settings.LivenessPath, settings.ReadinessPath
		e.DrainDelay, e.Patience = time.Duration(settings.DrainDelay), time.Duration(settings.QueueTimeout+settings.ReplyTimeout)
		e.Functions, e.Agent = c.functionAddress, ports{{listener: listener{url: c.agentAddress}}}.advertised(advertise, route)
		for _, p := range c.ports.of(httpKey) {
			e.Listeners = append(e.Listeners, p.ways(advertise, route)...)
		}
		for _, a := range c.applications {
			e.Applications = append(e.Applications, haproxy.Application{Name: a.name, Routes: a.settings().Routes, Cookie: c.sessionCookie(a)})
		}
	})
	return e
}

// sessionCookie is the default name while no worker has said another.
func (c *controller) sessionCookie(a *application) string {
	name := "weft_" + a.name
	for _, p := range c.living(RoleWorker) {
		if p.unit.app == a && p.hello != nil {
			name = cmp.Or(p.hello.SessionCookie, name)
		}
	}
	return name
}

// ways lists how a proxy can reach the port: from this host, over the network, or both.
func (p *port) ways(advertise string, route netip.Addr) (ways []haproxy.Listener) {
	if p.path != "" {
		path, _ := filepath.Abs(p.path) // it has been opened
		file := unix.Stat_t{Gid: uint32(os.Getegid())}
		_ = unix.Stat(path, &file) // there is none while the instance is stopped
		return []haproxy.Listener{{Address: "unix:" + path, Group: int(file.Gid), ProxyFrom: p.proxiesLike(netip.Addr{})}}
	}
	bound := hostOf(p.hostPort())
	if address := (ports{p}).advertised(advertise, route); address != "" && !loopback.Address(address) {
		ways = append(ways, haproxy.Listener{Address: address, ProxyFrom: p.setting.ProxiesOffLoopback()})
	}
	if bound.IsUnspecified() {
		bound = loopbackIP
	}
	if bound.IsLoopback() && p.url != "" {
		peer := loopbackIP // also of a connection to 127.0.0.2
		if bound.Is6() {
			peer = bound
		}
		ways = append(ways, haproxy.Listener{Address: p.withPort(netip.AddrPortFrom(bound, 0).String()), ProxyFrom: p.proxiesLike(peer)})
	}
	return ways
}

func (p *port) proxiesLike(peer netip.Addr) []string {
	switch {
	case !p.setting.ExpectsProxy(peer):
		return nil
	case peer.IsValid():
		return []string{peer.String()}
	}
	return []string{"unix"}
}
