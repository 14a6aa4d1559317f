package cluster

import (
	"net"
	"net/netip"
	"strings"
)

// advertised returns where others find a port: at its own host, or if it listens on all, at another.
func advertised(listening, otherwise string) string {
	host, port, _ := net.SplitHostPort(listening)
	if ip, _ := netip.ParseAddr(host); host == "" || ip.IsUnspecified() {
		host = otherwise
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		host = ip.Unmap().String() // as a listener writes it
	}
	return net.JoinHostPort(host, port)
}

// listensAt errs toward yes for a host's name.
func listensAt(listening net.Addr, address string) bool {
	host, port, _ := net.SplitHostPort(address)
	own := advertised(listening.String(), host)
	_, err := netip.ParseAddr(host)
	return own == address || err != nil && strings.HasSuffix(own, ":"+port)
}

func hostPort(address string) string { return strings.TrimPrefix(strings.TrimSpace(address), "tls://") }
