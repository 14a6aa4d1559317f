package controller

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/weft/weft/server/internal/config"
)

// This file follows a reload's http.listeners. An address that stays keeps its socket, and those who wait on it.

// matching returns the port of each listener, or nil for one that has none.
func (all ports) matching(listeners []config.Listener) ports {
	left, found := all.of(httpKey), make(ports, len(listeners))
	for i, wanted := range listeners {
		if at := slices.IndexFunc(left, func(p *port) bool { return p.configured == wanted.Address }); at >= 0 {
			found[i] = left[at]
			left = slices.Delete(left, at, at+1) // several can ask for port 0
		}
	}
	return found
}

// addListeners opens those that are new, beside the others. keepListeners must follow.
func (c *controller) addListeners(listeners []config.Listener) error {
	var fresh ports
	for i, p := range c.ports.matching(listeners) {
		if p == nil {
			fresh = append(fresh, httpPort(listeners[i]))
		}
	}
	c.ports = slices.Concat(c.ports, fresh)
	err := fresh.listen()
	if errors.Is(err, errInUse) {
		return fmt.Errorf("%w; to give a port of this instance another host, restart weft", err)
	}
	return err
}

// keepListeners closes the HTTP ports but for these. An ICM that still accepts on one has its own descriptor.
func (c *controller) keepListeners(listeners []config.Listener) {
	kept := c.ports.matching(listeners)
	for _, p := range c.ports.of(httpKey) {
		if !slices.Contains(kept, p) && (p.open || p.reserved) {
			p.close()
		}
	}
	for i, p := range kept {
		wanted := listeners[i]
		if wanted.Mode != p.setting.Mode && p.open && p.path != "" {
			mode, _ := wanted.Permissions() // checked with the configuration
			if err := os.Chmod(p.path, mode); err != nil {
				c.log.Error("cannot apply http.listeners.mode", "error", err)
			}
		}
		p.setting.Mode, p.setting.ProxyFrom = wanted.Mode, wanted.ProxyFrom
	}
	c.ports = slices.Concat(kept, c.ports.of(functionsKey))
	c.httpAddress = kept.advertised(c.config.Instance.Advertise, c.advertisedRoute)
}
