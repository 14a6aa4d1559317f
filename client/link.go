package client

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"runtime"
	"strings"

	"github.com/weft/weft/internal/rawsocket"
	"github.com/weft/weft/protocol"
)

const maxIdleOut = 256 << 10 // a larger write buffer is not kept

// link is one connection. The client's mutex guards the fields from out on.
type link struct {
	address string
	cluster protocol.Cluster // as the handshake told
	socket  net.Conn         // closing it ends the link
	stream  net.Conn         // socket, or TLS over it
	reader  *protocol.Reader
	token   protocol.Token // that it greeted with
	wake    chan struct{}

	out, spare []byte
	queued     int // calls in out
	share      int // how many are worth a write while more may be coming
	writing    bool
	gathering  bool // the writer has been told of out

	lastAnswered uint64 // the highest Seq so far; the answer to a lower one has waited

	heard       bool // a frame, since the last pulse
	quietPulses int
}

// signal has the writer send what is queued.
func (l *link) signal() {
	if !l.gathering {
		l.gathering = true
		l.wake <- struct{}{}
	}
}

func dialSocket(ctx context.Context, address string) (net.Conn, error) {
	var dialer net.Dialer
	if path, ok := strings.CutPrefix(address, "unix:"); ok {
		return dialer.DialContext(ctx, "unix", path)
	}
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, protocol.Errorf(ErrInvalid, "%v; give central services as HOST:PORT", err)
	}
	return dialer.DialContext(ctx, "tcp", address)
}

// tlsFor returns the TLS configuration for a connection, or nil if it needs none.
func (c *Client) tlsFor(socket net.Conn, address string, forced bool, pin [32]byte) *tls.Config {
	if remote, isTCP := socket.RemoteAddr().(*net.TCPAddr); c.tls == nil && !forced && (!isTCP || remote.IP.IsLoopback()) {
		return nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS13}
	if c.tls != nil {
		config = c.tls.Clone()
	} else if pin != [32]byte{} {
		config.NextProtos = []string{protocol.PinnedProtocol}
		config.InsecureSkipVerify = true // the pin takes the place of an authority
		config.VerifyConnection = func(state tls.ConnectionState) error {
			if !protocol.LeadsToPin(state.PeerCertificates, pin) {
				return protocol.Errorf(ErrUnauthorized, "the certificate of %s is not the one that the token pins", address)
			}
			return nil
		}
	}
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(address) // without a name, the handshake says that it needs one
	}
	return config
}

// reach opens a socket to central services. It returns that, what to talk through, and the token to greet with.
func (c *Client) reach(ctx context.Context, address string) (socket, stream net.Conn, token protocol.Token, err error) {
	address, forceTLS := strings.CutPrefix(address, "tls://")
	if token, err = c.tokens(); err == nil {
		socket, err = c.dial(ctx, address)
	}
	if err != nil {
		return nil, nil, token, err
	}
	stream = rawsocket.Wrap(socket, nil)
	if config := c.tlsFor(socket, address, forceTLS, token.Pin); config != nil {
		stream = tls.Client(stream, config)
	}
	return socket, stream, token, nil
}

// attach puts the lease on a link and resends what was in flight.
func (c *Client) attach(ctx context.Context, l *link) error {
	ctx, cancel := context.WithTimeout(ctx, c.silence())
	defer cancel()
	sent := uptime()
	var id protocol.LeaseID
	err := l.within(ctx, func() (err error) {
		id, err = c.claimLease(l)
		return err
	})
	if err != nil {
		return err
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.lease.id, c.lease.opened = id, true
	c.renewed(sent)
	c.link = l
	c.reroute(l)
	c.resend()
	c.watchAgain()
	l.signal()
	return nil
}

func (c *Client) claimLease(l *link) (id protocol.LeaseID, err error) {
	request := protocol.Request{Type: protocol.TypeOpenLease, TTL: c.ttl, Identity: c.identity}
	if c.lease.opened { // only this goroutine changes it
		request = protocol.Request{Type: protocol.TypeResumeLease, Lease: c.lease.id}
	}
	if _, err := l.stream.Write(request.Append(nil)); err != nil {
		return id, err
	}
	for {
		var reply protocol.Reply
		frame, err := l.reader.ReadKnown()
		if err == nil {
			err = reply.Decode(frame)
		}
		switch {
		case err != nil:
			return id, err
		case reply.Err != nil:
			return id, reply.Err
		case reply.Event == nil:
			return reply.Lease, nil
		}
		c.mutex.Lock()
		c.observe(&reply)
		c.mutex.Unlock()
	}
}

// connectPatiently tries for as long as again agrees.
func (c *Client) connectPatiently(ctx context.Context, again func(error) bool) (*link, error) {
	var retry backoff
	for {
		l, err := c.find(ctx, again)
		if err != nil {
			return nil, err
		}
		l = c.shorten(ctx, l)
		if err = c.attach(ctx, l); err == nil {
			return l, nil
		}
		if retry.note(err); !again(err) || !retry.wait(ctx, nil) {
			return nil, err
		}
	}
}

func (c *Client) stayConnected(l *link) {
	for l != nil {
		c.serve(l)
		l, _ = c.connectPatiently(c.life, func(err error) bool { // it fails only when the client is closed
			c.mutex.Lock()
			defer c.mutex.Unlock()
			c.renewal.lastError = err
			if errors.Is(err, ErrLeaseEnded) {
				c.loseLease(err)
			} else if errors.Is(err, ErrUnauthorized) && !c.awaitsToken() {
				c.term.cancel(err)
				c.giveUp(err)
			}
			return !c.closed
		})
	}
}

// serve reads replies until the link fails.
func (c *Client) serve(l *link) {
	ctx, cancel := context.WithCancel(c.life)
	c.running.Go(func() {
		defer l.socket.Close()
		c.writeQueued(ctx, l)
	})
	context.AfterFunc(ctx, func() { l.socket.Close() })
	err := c.dispatch(l)
	for err == nil {
		if l.share > minShare || l.share == handOffShare { // only this goroutine changes it
			runtime.Gosched() // those just answered go first; by then there may be more to read
		}
		if err = l.reader.Fill(); err == nil {
			err = c.dispatch(l)
		}
	}
	cancel()
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.link, c.renewal.lastError = nil, err
}

// dispatch handles the replies that have been read.
func (c *Client) dispatch(l *link) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	active, waited := c.active, false
	var reply protocol.Reply
	for {
		frame, ok, err := l.reader.Next()
		if !ok {
			l.share = shareOf(active, active-c.active, waited)
			return err
		}
		if l.heard = true; frame.Type == protocol.TypeCluster {
			var cluster protocol.Cluster
			if cluster.Decode(frame.Payload) == nil {
				c.members = cluster.Members
			}
			continue
		}
		if !frame.Type.Known() {
			continue
		}
		if err := reply.Decode(frame); err != nil {
			return err
		}
		switch {
		case reply.Type == protocol.TypeFatal:
			return reply.Err
		case reply.Err != nil && reply.Err.Code == ErrLeaseEnded:
			c.loseLease(reply.Err)
			return reply.Err
		case reply.Err != nil && reply.Err.Code == ErrUnauthorized && c.outdated(l):
			return reply.Err // the request did not run, and is sent again with the new secret
		case reply.Event != nil:
			c.observe(&reply)
		case reply.Stream != 0:
			waited = waited || reply.Seq < l.lastAnswered
			l.lastAnswered = max(l.lastAnswered, reply.Seq)
			c.answer(&reply)
		case reply.Seq == c.renewal.seq && reply.Err == nil:
			c.renewed(c.renewal.sent)
		}
	}
}

// shareOf returns a link's share after some of the active calls were answered. waited says that a later call had overtaken one.
func shareOf(active, answered int, waited bool) int {
	if waited && answered <= 2 { // a release, and the grant to the next holder
		return handOffShare
	}
	// Many callers go in two halves, so that the server works on one while this process works on the other.
	return max(minShare, active/2)
}

// writeQueued writes for callers that are not alone, so that their requests share a system call.
func (c *Client) writeQueued(ctx context.Context, l *link) {
	for {
		select {
		case <-l.wake:
		case <-ctx.Done():
			return
		}
		c.mutex.Lock()
		// The other callers that can run add their requests first.
		for seen := uint64(0); l.queued > 0 && c.seq != seen && len(l.out) <= maxDirect; {
			seen = c.seq // unlike queued, it does not start again when a caller writes
			c.mutex.Unlock()
			runtime.Gosched()
			c.mutex.Lock()
		}
		l.gathering = false
		c.flush(l)
		c.mutex.Unlock()
	}
}

// flush writes the queued frames. It releases the mutex meanwhile.
func (c *Client) flush(l *link) {
	if l.writing || len(l.out) == 0 {
		return
	}
	frames := l.out
	l.out, l.spare, l.queued, l.writing = l.spare, nil, 0, true
	c.mutex.Unlock()
	if _, err := l.stream.Write(frames); err != nil {
		l.socket.Close()
	}
	c.mutex.Lock()
	if l.writing = false; cap(frames) <= maxIdleOut {
		l.spare = frames[:0]
	}
	if len(l.out) > 0 {
		l.signal()
	}
}
