package client

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/protocol"
)

const (
	// headStart is how long an address has to itself before the next is tried beside it.
	headStart = 100 * time.Millisecond
	// detourTimeout bounds the attempt to reach the leader directly. After a failure there is none for detourPause.
	detourTimeout = 500 * time.Millisecond
	detourPause   = time.Minute
)

// attempt is the outcome of one try at an address.
type attempt struct {
	link *link
	err  error
}

// find returns a link that has been greeted. Each address is tried again and again at its own pace, so that a
// dead one holds up no other. It gives up when ctx ends or again disagrees.
func (c *Client) find(ctx context.Context, again func(error) bool) (*link, error) {
	c.mutex.Lock()
	addresses, inCluster := c.candidates(), c.inCluster()
	c.mutex.Unlock()
	var trying sync.WaitGroup
	defer trying.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	attempts := make(chan attempt)
	var reason reason
	for {
		var impatient <-chan time.Time
		if len(addresses) > 0 {
			address := addresses[0]
			trying.Go(func() { c.keepTrying(ctx, address, newBackoff(inCluster), attempts) })
			addresses, impatient = addresses[1:], time.After(headStart)
		}
		select {
		case a := <-attempts:
			if a.err == nil {
				return a.link, nil
			} else if ctx.Err() != nil && reason.err != nil {
				return nil, reason.err
			} else if err := reason.after(a.err); !again(err) {
				return nil, err
			}
		case <-impatient:
		case <-ctx.Done():
			if reason.err == nil {
				reason.err = fmt.Errorf("%s does not answer", c.addresses[0])
			}
			return nil, reason.err
		}
	}
}

// reason is why no address has answered. What a member has said tells more than that another is down.
type reason struct {
	err  error
	told time.Time
}

func (r *reason) after(err error) error {
	if _, answered := errors.AsType[*Error](err); answered {
		r.err, r.told = err, time.Now()
	} else if refused(r.err) || time.Since(r.told) > tokenGrace {
		r.err = err
	}
	return r.err
}

func (c *Client) keepTrying(ctx context.Context, address string, retry backoff, attempts chan<- attempt) {
	for again := true; again; again = retry.wait(ctx, nil) {
		l, err := c.greet(ctx, address, c.silence())
		if retry.note(err); refused(err) && !c.trusts(address) {
			// From here, a member's address may lead to another system.
			err = fmt.Errorf("%s: %s", address, err.Error())
		}
		select {
		case attempts <- attempt{l, err}:
			if err == nil {
				return
			}
		case <-ctx.Done():
			if err == nil {
				l.socket.Close()
			}
			return
		}
	}
}

// greet opens a connection and runs the handshake.
func (c *Client) greet(ctx context.Context, address string, timeout time.Duration) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	socket, stream, token, err := c.reach(ctx, address)
	if err != nil {
		return nil, err
	}
	l := &link{address: address, socket: socket, stream: stream, reader: protocol.NewReader(stream), token: token, share: minShare, wake: make(chan struct{}, 1)}
	err = l.within(ctx, func() (err error) {
		var nonce protocol.Nonce
		rand.Read(nonce[:])
		l.cluster, err = protocol.GreetCluster(l.reader, stream, token, nonce)
		return err
	})
	if unverified, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		err = protocol.Errorf(ErrUnauthorized, "%v", unverified)
	}
	return l, err
}

// within runs an exchange that ctx cuts short. If that fails, it closes the link.
func (l *link) within(ctx context.Context, exchange func() error) error {
	interrupt := context.AfterFunc(ctx, func() { l.socket.Close() })
	err := exchange()
	if !interrupt() {
		err = fmt.Errorf("%s does not answer", l.address)
	}
	if err != nil {
		l.socket.Close()
	}
	return err
}

// shorten replaces a link that passes through another member with one to the leader, if that can be reached.
func (c *Client) shorten(ctx context.Context, l *link) *link {
	if !l.cluster.Forwarded || len(l.cluster.Members) == 0 {
		return l
	}
	leader := l.cluster.Members[0]
	if leader == l.address || leader == c.unreached && time.Since(c.unreachedAt) < detourPause {
		return l
	}
	direct, err := c.greet(ctx, leader, detourTimeout)
	if err != nil {
		c.unreached, c.unreachedAt = leader, time.Now()
		return l
	}
	l.socket.Close()
	return direct
}

// Cluster returns the addresses of the members of a cluster of central services, as last told, the leader's first.
// A single node has none.
func (c *Client) Cluster() []string {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return slices.Clone(c.members)
}

// allAddresses is for another client of the same system.
func (c *Client) allAddresses() []string { return distinct(c.addresses, c.Cluster()) }

// candidates returns the addresses in the order in which to try them. It needs the mutex.
func (c *Client) candidates() []string {
	if len(c.members) == 0 {
		return c.addresses
	}
	all := distinct([]string{c.address}, c.addresses, c.members)
	if c.fellSilent {
		return append(all[1:], all[0])
	}
	return all
}

// trusts reports whether an address is known to be one of the client's system.
func (c *Client) trusts(address string) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return address == c.address || slices.Contains(c.addresses, address)
}

func distinct(lists ...[]string) (all []string) {
	for _, address := range slices.Concat(lists...) {
		if !slices.Contains(all, address) {
			all = append(all, address)
		}
	}
	return all
}
