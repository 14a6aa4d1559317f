package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Duration is a length of time written with its unit, such as "30s".
type Duration time.Duration

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(strings.ReplaceAll(string(text), " ", ""))
	if err != nil {
		return fmt.Errorf(`%q is not a duration; write it with a unit, like "500ms", "30s" or "5m"`, text)
	}
	*d = Duration(parsed)
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

func (d Duration) String() string { return time.Duration(d).String() }

// Listener is a socket on which the ICM serves HTTP.
type Listener struct {
	// Address is "host:port" or "unix:PATH".
	Address string `toml:"address"`
	// Mode is the permissions of a Unix socket, in octal.
	Mode string `toml:"mode"`
	// ProxyFrom lists the peers that must begin with a PROXY header. No other may.
	ProxyFrom []Peers `toml:"proxy_from"`
}

const unixPrefix = "unix:"

// UnixPath returns the path of a Unix socket.
func (l Listener) UnixPath() (path string, isUnix bool) {
	return strings.CutPrefix(l.Address, unixPrefix)
}

// ExpectsProxy reports whether a peer must send a PROXY header. The peer of a
// Unix socket has the zero address.
func (l Listener) ExpectsProxy(peer netip.Addr) bool {
	return slices.ContainsFunc(l.ProxyFrom, func(p Peers) bool {
		return p.isUnix() && !peer.IsValid() || p.network.Contains(peer.Unmap().WithZone(""))
	})
}

// ProxiesOffLoopback lists the entries of ProxyFrom that a peer on the network can match.
func (l Listener) ProxiesOffLoopback() (peers []string) {
	for _, p := range l.ProxyFrom {
		if p.network.IsSingleIP() && !p.network.Addr().IsLoopback() {
			peers = append(peers, p.network.Addr().String())
		} else if !p.isUnix() && !p.network.Addr().IsLoopback() {
			peers = append(peers, p.network.String())
		}
	}
	return peers
}

// Peers is an address, a network, or "unix" for whoever may open a Unix socket.
type Peers struct{ network netip.Prefix }

func (p Peers) isUnix() bool { return !p.network.IsValid() }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Peers) UnmarshalText(text []byte) error {
	word := strings.TrimSpace(string(text))
	if word == "unix" {
		*p = Peers{}
	} else if addr, err := netip.ParseAddr(word); err == nil {
		p.network = netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen())
	} else if p.network, err = netip.ParsePrefix(word); err != nil {
		return fmt.Errorf(`%q is not an IP address, a network like "10.0.0.0/24", or "unix"`, text)
	} else if addr, bits := p.network.Addr(), p.network.Bits(); addr.Is4In6() && bits >= 96 {
		p.network = netip.PrefixFrom(addr.Unmap(), bits-96) // peers are compared as IPv4
	}
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (p Peers) MarshalText() ([]byte, error) {
	if p.isUnix() {
		return []byte("unix"), nil
	}
	return p.network.MarshalText()
}
