// Package haproxy writes a configuration of HAProxy for a system's instances. It has no I/O.
package haproxy

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/routing"
)

// Instance is what a proxy must know of one.
type Instance struct {
	Name      string     `json:"name"`
	Host      string     `json:"host"`
	Listeners []Listener `json:"listeners"`
	Agent     string     `json:"agent,omitzero"`
	Functions string     `json:"functions,omitzero"`
	// Network is its host's address in the system's network, whether or not anything listens there.
	Network string `json:"network"`
	Number  int    `json:"number"`

	LivenessPath  string        `json:"liveness_path"`
	ReadinessPath string        `json:"readiness_path"`
	DrainDelay    time.Duration `json:"drain_delay"`
	// Patience is the longest that it lets a request wait for a reply's next bytes.
	Patience time.Duration `json:"patience"`

	Applications []Application `json:"applications"`
}

// Listener is one way to an HTTP port. A port on all addresses has two: over loopback and over the network.
type Listener struct {
	Address string `json:"address"` // "host:port", or "unix:" and an absolute path
	Group   int    `json:"group,omitzero"`
	// ProxyFrom are the peers that come this way and must send a PROXY header.
	ProxyFrom []string `json:"proxy_from,omitzero"`
}

// Application is one that an instance runs.
type Application struct {
	Name   string          `json:"name"`
	Routes []routing.Route `json:"routes"`
	Cookie string          `json:"cookie"` // of its sessions
}

// Options is what the system cannot know. An empty address turns its port off.
type Options struct {
	HTTPS, HTTP, Functions string
	Certificate            string
	Retries                int
}

// Config is haproxy.cfg. Its notes, which it also has as comments, say what the operator has yet to do.
type Config struct {
	Text  string   `json:"config"`
	Notes []string `json:"notes"`
}

const maxRetries = 100

// Check refuses options that HAProxy would refuse.
func (o Options) Check() error {
	taken := map[string]string{}
	for _, port := range [][2]string{{"--https", o.HTTPS}, {"--http", o.HTTP}, {"--functions", o.Functions}} {
		flag, address := port[0], port[1]
		switch {
		case address == "":
			continue
		case portOf(address) == 0:
			return fmt.Errorf(`%s is %q; write "host:port", ":port" for all addresses, or "" for none`, flag, address)
		case taken[socketOf(address)] != "": // HAProxy would share the port between the two
			return fmt.Errorf("%s and %s are both %s; give each its own port", taken[socketOf(address)], flag, socketOf(address))
		}
		taken[socketOf(address)] = flag
	}
	switch {
	case o.HTTPS == "" && o.HTTP == "":
		return errors.New("--https and --http are both empty; give one of them an address")
	case o.Certificate == "" && o.UsesTLS():
		return errors.New("--certificate is empty; name a PEM file with the certificate, its chain and its key")
	case o.Retries < 0 || o.Retries > maxRetries:
		return fmt.Errorf("--retries is %d; choose from 0 to %d", o.Retries, maxRetries)
	}
	return nil
}

// UsesTLS reports whether the certificate is needed.
func (o Options) UsesTLS() bool { return o.HTTPS != "" || o.Functions != "" }

// Write returns the configuration for some instances, which is the same in whatever order they come.
func Write(instances []Instance, options Options) (Config, error) {
	if err := options.Check(); err != nil {
		return Config{}, err
	}
	if len(instances) == 0 {
		return Config{}, errors.New("the system has no instance; start one with weft up or weft instance")
	}
	s := site{Options: options, notes: []string{}}
	for _, instance := range slices.SortedFunc(slices.Values(instances), func(a, b Instance) int { return cmp.Compare(a.Name, b.Name) }) {
		if err := instance.check(); err != nil {
			return Config{}, err
		}
		s.servers = append(s.servers, server{Instance: instance})
	}
	if err := s.plan(); err != nil {
		return Config{}, err
	}
	return Config{Text: s.render(), Notes: s.notes}, nil
}

// check is for what HAProxy takes no quoting in. An instance may say anything of itself.
func (i Instance) check() error {
	err := protocol.CheckPlainName("an instance", i.Name)
	for _, app := range i.Applications {
		err = cmp.Or(err, protocol.CheckPlainName("an application", app.Name))
	}
	addresses := []string{i.Agent, i.Functions}
	for _, l := range i.Listeners {
		// HAProxy expands variables in an address even within quotes, and splits it at a comma.
		if path, isUnix := l.unixPath(); !isUnix {
			addresses = append(addresses, l.Address)
		} else if strings.ContainsAny(path, "$,") {
			err = cmp.Or(err, fmt.Errorf("HAProxy cannot use the socket %q of %s; choose a path without $ and commas", path, i.Name))
		}
	}
	for _, address := range addresses {
		if address != "" && portOf(address) == 0 {
			err = cmp.Or(err, fmt.Errorf("%s gives %q as an address", i.Name, address))
		}
	}
	if len(i.Listeners) == 0 {
		err = cmp.Or(err, fmt.Errorf("%s has not opened its ports yet; try again", i.Name))
	}
	return err
}

// portOf returns 0 unless the address is a plain "host:port".
func portOf(address string) int {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:"
	host, digits, _ := net.SplitHostPort(address) // both are then empty
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || strings.Trim(host, allowed) != "" {
		return 0
	}
	return int(port)
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address) // it has been checked
	return host
}

// socketOf is the same for all ways to write a port on all addresses.
func socketOf(address string) string {
	if host, err := netip.ParseAddr(hostOf(address)); err == nil && host.IsUnspecified() {
		return fmt.Sprint(":", portOf(address))
	}
	return hostPort(address)
}

func (l Listener) unixPath() (path string, isUnix bool) { return strings.CutPrefix(l.Address, "unix:") }

// isLocal reports whether only its own host can reach an address.
func isLocal(address string) bool {
	parsed, err := netip.ParseAddrPort(address)
	return strings.HasPrefix(address, "unix:") || err == nil && parsed.Addr().IsLoopback()
}
