package controller

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/kernelwatch"
)

// port is an address on which the ICM serves. It outlasts ICMs, and is closed
// while the instance is stopped, so that clients are refused and do not wait.
type port struct {
	listener
	setting    config.Listener
	configured string // the address, in which port 0 stays that
	key        string // of the configuration
	open       bool
	// A port that the kernel has chosen stays reserved while it is closed, or it could be given to another.
	chosen, reserved bool
}

const (
	httpKey      = "http.listeners"
	functionsKey = "functions.address"
)

// ports are the HTTP listeners and then those of the function port, as the ICM takes them.
type ports []*port

func httpPort(setting config.Listener) *port {
	return &port{setting: setting, configured: setting.Address, key: httpKey}
}

func newPorts(settings config.Config) (all ports) {
	for _, setting := range settings.HTTP.Listeners {
		all = append(all, httpPort(setting))
	}
	return append(all, &port{setting: config.Listener{Address: settings.Functions.Address}, key: functionsKey})
}

func (all ports) listen() error {
	for _, p := range all {
		if p.open {
			continue
		}
		opened, err := listen(p.setting)
		if err != nil {
			all.close()
			return explainListenError(p.key, p.setting.Address, err)
		}
		if p.reserved {
			p.close()
		}
		if p.listener, p.open, p.reserved = opened, true, false; p.path == "" {
			kernelwatch.AttachFD(p.fd)
			p.chosen = p.chosen || strings.HasSuffix(p.setting.Address, ":0")
			p.setting.Address = p.withPort(p.setting.Address)
		}
	}
	return nil
}

func (all ports) close() {
	for _, p := range all {
		if !p.open {
			continue
		}
		if p.open, p.reserved = false, p.chosen && stopListening(&p.listener) == nil; !p.reserved {
			p.close()
		}
	}
}

func (all ports) of(key string) ports {
	return slices.DeleteFunc(slices.Clone(all), func(p *port) bool { return p.key != key })
}

// widen adds a function port at a host that others can reach.
func (all ports) widen(host string) ports {
	address := all.of(functionsKey)[0].withPort(net.JoinHostPort(host, "0"))
	return append(all, &port{setting: config.Listener{Address: address}, key: functionsKey})
}

// advertised returns the address that is of most use to other hosts, or "" if there is no TCP port.
// route is this host's address on the way to central services.
func (all ports) advertised(configured string, route netip.Addr) (best string) {
	for _, p := range all {
		bound, err := netip.ParseAddrPort(p.hostPort())
		host := bound.Addr()
		switch {
		case err != nil:
			continue
		case host.IsLoopback():
			best = cmp.Or(best, bound.String())
			continue
		case host.IsUnspecified() && !route.IsLoopback():
			host = route
		case host.IsUnspecified():
			host = primaryAddress()
		}
		return p.withPort(net.JoinHostPort(cmp.Or(configured, host.String()), "0"))
	}
	return best
}
