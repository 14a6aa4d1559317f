package controller

import (
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"

	"github.com/weft/weft/internal/loopback"
)

var (
	loopbackIP   = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	defaultRoute = regexp.MustCompile(`(?m)^(\S+)\t00000000\t`)
)

// primaryAddress is an address of the interface with the default route, or
// else of the first that is up. A host without a network has only loopback.
func primaryAddress() netip.Addr {
	interfaces, _ := net.Interfaces()           // none leaves loopback
	routes, _ := os.ReadFile("/proc/net/route") // only a preference
	if match := defaultRoute.FindSubmatch(routes); match != nil {
		if i := slices.IndexFunc(interfaces, func(i net.Interface) bool { return i.Name == string(match[1]) }); i >= 0 {
			interfaces[0], interfaces[i] = interfaces[i], interfaces[0]
		}
	}
	for _, candidate := range interfaces {
		addresses, _ := candidate.Addrs() // it may have gone
		for _, address := range addresses {
			prefix, err := netip.ParsePrefix(address.String())
			if err == nil && candidate.Flags&net.FlagUp != 0 && prefix.Addr().IsGlobalUnicast() {
				return prefix.Addr()
			}
		}
	}
	return loopbackIP
}

// hostOf returns the IP address in "host:port", or loopback for a Unix socket.
func hostOf(address string) netip.Addr {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil {
		return loopbackIP
	}
	return parsed.Addr().Unmap()
}

// settleAddresses opens the ports and decides what to advertise. A function port that
// nobody has configured follows the system onto the network: every call needs a token.
func (c *controller) settleAddresses(route netip.Addr) error {
	if route.IsUnspecified() {
		route = primaryAddress()
	}
	configured := c.config.Instance.Advertise
	switch {
	case !c.functionsFollow:
	case !route.IsLoopback():
		c.ports = c.ports.widen(route.String())
	case configured != "" && !loopback.Host(configured):
		c.ports = c.ports.widen(configured)
	}
	if err := c.ports.listen(); err != nil {
		return err
	}
	c.httpAddress, c.advertisedRoute = c.ports.of(httpKey).advertised(configured, route), route
	if c.functionAddress = c.ports.of(functionsKey).advertised(configured, route); !route.IsLoopback() {
		c.warnOfLoopback()
	}
	return nil
}

// warnOfLoopback is for a system that spans hosts.
func (c *controller) warnOfLoopback() {
	if loopback.Address(c.functionAddress) && !c.warnedOfLoopback {
		c.warnedOfLoopback = true
		c.log.Warn("other hosts cannot call this instance, because its function port is on loopback; "+
			"give it an address of this host with --listen or "+functionsKey, "at", c.functionAddress)
	}
}
