// Package loopback recognises the addresses that no other host can reach.
package loopback

import (
	"net"
	"net/netip"
)

// Host reports whether a host is "localhost" or a loopback IP address. It resolves no name.
func Host(host string) bool {
	ip, _ := netip.ParseAddr(host) // the zero address is not on loopback
	return host == "localhost" || ip.IsLoopback()
}

// Address is Host for "HOST:PORT".
func Address(address string) bool {
	host, _, err := net.SplitHostPort(address)
	return err == nil && Host(host)
}
