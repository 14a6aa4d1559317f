// Package client is the Go client of Weft's central services.
//
//	c, err := client.Dial(ctx, "127.0.0.1:3200", client.WithToken(token))
//	...
//	l, err := c.Lock(ctx, client.Exclusive("orders", "42"))
//	...
//	defer l.Unlock(ctx)
//	err = update(l.Context(), l.Token())
//
// A Client keeps one connection and one lease for any number of goroutines. It
// renews the lease, reconnects, and resends what was in flight.
package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/protocol"
)

// DefaultPatience is how long calls wait for central services that cannot be reached.
const DefaultPatience = 15 * time.Second

// closeTimeout bounds the wait of Close for the server's answer.
const closeTimeout = 2 * time.Second

type settings struct {
	tokens     TokenSource
	fixedToken bool // tokens always gives the same
	identity   protocol.Identity
	ttl        time.Duration
	patience   time.Duration
	tls        *tls.Config
	dial       func(ctx context.Context, address string) (net.Conn, error)
}

// Option changes how Dial sets up a Client.
type Option func(*settings)

// WithLabel names the client in refusals and listings. The default is the program's name.
func WithLabel(label string) Option { return func(s *settings) { s.identity.Label = label } }

// WithTTL sets how long the client's locks outlast its last sign of life. The
// default is 10 s. The server syncs every change of a longer lease to disk.
func WithTTL(ttl time.Duration) Option { return func(s *settings) { s.ttl = ttl } }

// WithPatience sets how long Dial and later calls wait for central services
// that cannot be reached, before they fail with ErrUnavailable.
func WithPatience(patience time.Duration) Option { return func(s *settings) { s.patience = patience } }

// WithTLS uses TLS with this configuration on every address. Without it, TLS is
// used on all but loopback addresses, and trusts the pin in the token or, if
// there is none, the system's authorities.
func WithTLS(config *tls.Config) Option { return func(s *settings) { s.tls = config } }

// WithDialer replaces the opening of the socket.
func WithDialer(dial func(ctx context.Context, address string) (net.Conn, error)) Option {
	return func(s *settings) { s.dial = dial }
}

// Client is a connection to central services. It is safe for concurrent use.
type Client struct {
	settings
	addresses []string // as given
	lastOwner atomic.Uint64
	messenger atomic.Pointer[messenger] // made at first use

	daemonCaller atomic.Pointer[daemonCaller] // the same

	life    context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	closing func() error

	mutex   sync.Mutex
	link    *link // nil while disconnected
	lease   *lease
	term    *term
	renewal renewal
	failure error // why calls fail at once
	closed  bool
	route
	calls
	observers
}

// Dial connects to central services and opens a lease. An address is HOST:PORT,
// tls://HOST:PORT for TLS on loopback too, or unix:PATH; several, separated by
// commas, are tried in turn. Any member of a cluster will do: the client learns the
// others, and moves to the leader if it can. ctx bounds only the call.
func Dial(ctx context.Context, address string, options ...Option) (*Client, error) {
	host, _ := os.Hostname() // only for display
	c := &Client{settings: settings{tokens: EnvironmentToken(), fixedToken: os.Getenv("WEFT_TOKEN") != "",
		ttl: protocol.DefaultTTL, patience: DefaultPatience, dial: dialSocket,
		identity: protocol.Identity{Label: filepath.Base(os.Args[0]), Host: host, PID: uint32(os.Getpid())}}}
	for _, option := range options {
		option(&c.settings)
	}
	for address := range strings.SplitSeq(address, ",") {
		c.addresses = append(c.addresses, strings.TrimSpace(address))
	}
	if err := c.checkSettings(); err != nil {
		return nil, err
	}
	if err := c.open(ctx, lease{}); err != nil {
		return nil, withPortHint(err, address, centralPorts)
	}
	return c, nil
}

// open makes the first connection, under a lease that exists or a new one.
func (c *Client) open(ctx context.Context, first lease) error {
	c.life, c.stop = context.WithCancel(context.Background())
	c.closing = sync.OnceValue(c.close)
	c.streams = []*call{nil} // stream 0 carries what no caller waits for
	c.reconnected, c.tethers = make(chan struct{}), map[*tether]struct{}{}
	c.beginLease()
	*c.lease = first

	patient, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	link, err := c.connectPatiently(patient, func(err error) bool { return !refused(err) && !errors.Is(err, ErrLeaseEnded) })
	if err != nil {
		c.stop()
		if !refused(err) && !errors.Is(err, ErrLeaseEnded) {
			err = errors.Join(errUnreachable(err), ctx.Err())
		}
		return err
	}
	c.running.Go(func() { c.stayConnected(link) })
	c.running.Go(c.keepLease)
	return nil
}

func (c *Client) checkSettings() (err error) {
	if slices.Contains(c.addresses, "") {
		return errors.New("no address of central services was given")
	}
	if c.ttl <= 0 || c.patience <= 0 {
		return fmt.Errorf("the TTL (%v) and the patience (%v) must be positive", c.ttl, c.patience)
	}
	if _, err = c.tokens(); err != nil {
		return err
	}
	return protocol.CheckLabels(c.identity.Label)
}

// Close releases every lock of the client and disconnects. If central services
// cannot be told, it says so, and the locks end when the lease runs out.
func (c *Client) Close() error { return c.closing() }

func (c *Client) close() (err error) {
	c.flushMessages()
	c.mutex.Lock()
	c.closed = true
	c.term.cancel(ErrClosed)
	c.failAll(ErrClosed, func(*call) bool { return true })
	last := newCall(protocol.TypeEndLease)
	if c.link == nil {
		last.finish(errUnreachable(c.renewal.lastError))
	} else {
		c.submit(last)
		c.link.signal()
	}
	c.mutex.Unlock()

	select {
	case <-last.done:
		if err = last.err; errors.Is(err, ErrLeaseEnded) {
			err = nil
		}
	case <-time.After(closeTimeout):
		err = errUnreachable(nil)
	}
	c.stop()
	c.running.Wait()
	return err
}
