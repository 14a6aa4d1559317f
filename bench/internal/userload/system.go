package userload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
)

// system is where the user's central services are.
type system struct{ dir, central string }

// dial finds them as weft does, but reads no weft.toml.
func (s system) dial(ctx context.Context, patience time.Duration) (*client.Client, error) {
	if s.dir != "" && s.central != "" {
		return nil, errors.New("--central cannot go with --dir; give only one")
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	label := client.WithLabel("weft-bench load")
	if address := cmp.Or(s.central, os.Getenv("WEFT_CENTRAL")); s.dir == "" && address != "" {
		c, err := client.Dial(ctx, address, label)
		if err != nil {
			return nil, fmt.Errorf("connecting to %s: %w", address, err)
		}
		return c, nil
	}
	dir := cmp.Or(s.dir, os.Getenv("WEFT_DIR"), ".weft")
	absent := fmt.Errorf("no central services are running in %s; start them with weft up, or use --dir or --central", dir)
	tokens := client.TokenFile(filepath.Join(dir, "client.token"))
	if _, err := tokens(); errors.Is(err, fs.ErrNotExist) {
		return nil, absent
	} else if err != nil {
		return nil, fmt.Errorf("%w; run this as the user who started Weft, or use --central and $WEFT_TOKEN", err)
	}
	// A client would keep trying a system that has stopped.
	if probe, err := dialerIn(dir)(ctx, socketAddress); err == nil {
		probe.Close()
	} else if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, absent
	}
	c, err := client.Dial(ctx, socketAddress, label, client.WithTokenSource(tokens), client.WithDialer(dialerIn(dir)))
	if err != nil {
		return nil, fmt.Errorf("connecting to central services in %s: %w", dir, err)
	}
	return c, nil
}

const (
	socketName    = "central.sock"
	socketAddress = "unix:" + socketName
)

// dialerIn reaches the socket through a descriptor of its directory, whose path may be too long for an address.
func dialerIn(dir string) func(context.Context, string) (net.Conn, error) {
	return func(ctx context.Context, address string) (net.Conn, error) {
		var dialer net.Dialer
		if address != socketAddress { // a cluster's leader
			return dialer.DialContext(ctx, "tcp", address)
		}
		opened, err := os.Open(dir)
		if err != nil {
			return nil, err
		}
		defer opened.Close()
		return dialer.DialContext(ctx, "unix", fmt.Sprintf("/proc/self/fd/%d/%s", opened.Fd(), socketName))
	}
}

// httpAddresses returns those of the instances that take requests.
func (s system) httpAddresses(ctx context.Context, patience time.Duration) (addresses []string, err error) {
	c, err := s.dial(ctx, patience)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	members, err := c.Members(ctx)
	if err != nil {
		return nil, err
	}
	for _, member := range members {
		if member.HTTPAddress != "" && member.State == protocol.StateRunning && !member.Drained {
			addresses = append(addresses, member.HTTPAddress)
		}
	}
	if len(addresses) == 0 {
		return nil, errors.New("no instance of the system is running with an HTTP port; see weft instances, or give a whole URL")
	}
	return addresses, nil
}
