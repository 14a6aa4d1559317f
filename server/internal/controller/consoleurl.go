package controller

import (
	"context"
	"net/netip"
)

const pathAdminURL = "/adminurl"

// adminURL is where a browser on this host reaches the admin port, or "" if central services run elsewhere.
func (c *controller) adminURL(context.Context, struct{}) (string, error) {
	if c.central == nil {
		return "", nil
	}
	address, err := netip.ParseAddrPort(c.centralPorts.admin.hostPort())
	if address.Addr().IsUnspecified() {
		address = netip.AddrPortFrom(loopbackIP, address.Port())
	}
	if address.Addr().IsLoopback() && !c.config.Central.AlwaysTLS {
		return "http://" + address.String(), err
	}
	return "https://" + address.String(), err
}

// AdminURL returns the URL of the directory's admin port, or else the address of the central services that its instance has joined.
func (c Client) AdminURL(ctx context.Context) (url, central string, err error) {
	if url, err = askFirst[string](ctx, c, pathAdminURL); err == nil && url == "" {
		central, err = askFirst[string](ctx, c, pathCentral)
	}
	return url, central, err
}
