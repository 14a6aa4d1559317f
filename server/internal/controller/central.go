package controller

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/server/internal/centralhost"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/kernelwatch"
)

// lastRevocations bounds the time that a stop gives to freeing the workers' locks.
const lastRevocations = 2 * time.Second

// centralPorts stay ours while central services come and go.
type centralPorts struct {
	// locks is bound and does not listen, which keeps the port from being given
	// to an outgoing connection while still letting central services listen on it.
	locks listener
	// admin listens, so HTTP clients wait for a successor instead of being refused.
	admin listener
}

func openCentralPorts(settings config.Central) (ports centralPorts, err error) {
	if ports.locks, err = listen(config.Listener{Address: settings.Address}); err != nil {
		return ports, explainListenError("central.address", settings.Address, err)
	}
	if ports.admin, err = listen(config.Listener{Address: settings.AdminAddress}); err != nil {
		ports.locks.close()
		return ports, explainListenError("central.admin_address", settings.AdminAddress, err)
	}
	if err = stopListening(&ports.locks); err != nil {
		ports.close()
		return ports, explainListenError("central.address", settings.Address, err)
	}
	kernelwatch.AttachFD(ports.admin.fd)
	return ports, nil
}

// stopListening replaces a TCP listener with a socket that is only bound to its address.
func stopListening(l *listener) error {
	address, nameErr := unix.Getsockname(l.fd)
	family, familyErr := unix.GetsockoptInt(l.fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
	bound, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err = errors.Join(nameErr, familyErr, err); err != nil {
		return err
	}
	unix.Close(l.fd)
	l.fd = bound
	return errors.Join(unix.SetsockoptInt(bound, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Bind(bound, address))
}

func (p centralPorts) close() {
	p.locks.close()
	p.admin.close()
}

// localAddress is where a process on this host that cannot enter the state directory reaches central services.
func (p centralPorts) localAddress(alwaysTLS bool) string {
	address := p.locks.hostPort()
	if hostOf(address).IsUnspecified() {
		address = p.locks.withPort(loopbackIP.String() + ":0")
	}
	if alwaysTLS {
		return "tls://" + address
	}
	return address
}

func checkCertificate(settings config.Central) error {
	if settings.Certificate == "" {
		return nil
	}
	if _, err := tls.LoadX509KeyPair(settings.Certificate, settings.Key); err != nil {
		return fmt.Errorf("cannot load the certificate: %w; central.certificate and central.key must name matching PEM files", err)
	}
	return nil
}

func (c *controller) startCentral(p *child) {
	settings := centralhost.Settings{Dir: c.config.Dir, System: c.system, Central: c.config.Central, Deploy: c.config.Deploy}
	settings.Central.Address = c.centralPorts.locks.withPort(settings.Central.Address)
	encoded, _ := json.Marshal(settings) // plain data
	c.sendStart(p, encoded, c.centralPorts.admin.fd)
}

func (c *controller) handleCentral(p *child, message control.Message) {
	switch message.Kind {
	case control.Accepting:
		c.running(p)
	case control.Failed:
		c.kill(p, message.Reason)
	}
}

func (c *controller) centralRunning() {
	c.access.reload()
	scheme, admin := "https://", c.centralPorts.admin.hostPort()
	if address, _ := netip.ParseAddrPort(admin); address.Addr().IsLoopback() && !c.config.Central.AlwaysTLS {
		scheme = "http://"
	}
	c.log.Info("central services are up", "at", c.centralPorts.locks.hostPort(), "admin", scheme+admin,
		"token_file", filepath.Join(c.config.Dir, credentials.ClientFile))
}

func (c *controller) stopCentral() {
	c.locked(func() { c.each(RoleCentral, c.drain) })
	c.await(func() bool { return !c.anyChild(RoleCentral) })
}
