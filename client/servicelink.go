package client

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/framepipe"
	"github.com/weft/weft/protocol"
)

// ServiceLink is a connection for daemons or sessions under a client's lease. It is for package
// server/app, which runs both; other programs use Client.Daemons.
type ServiceLink struct {
	route  *route
	ping   protocol.Type
	lease  protocol.LeaseID
	term   *term
	socket net.Conn // closing it ends the link
	stream net.Conn // socket, or TLS over it
	reader *protocol.Reader
	pipe   *framepipe.Pipe

	heard   atomic.Bool
	checked atomic.Int64 // when Err last read the uptime
}

// service is what a link leads to.
type service struct {
	opening func(protocol.LeaseID) framepipe.Frame
	ping    protocol.Type
}

func daemonService(hosts bool) service {
	return service{func(lease protocol.LeaseID) framepipe.Frame {
		return &protocol.DaemonOpening{Lease: lease, Hosts: hosts}
	}, protocol.TypeDaemonPing}
}

// HostDaemons calls serve with one link after another, until ctx or the client ends. serve reads
// until its link fails. failed hears of every link that ended or could not be made.
func (c *Client) HostDaemons(ctx context.Context, serve func(*ServiceLink) error, failed func(error)) {
	c.keepServiceLink(ctx, daemonService(true), serve, failed)
}

// HostSessions is HostDaemons for the sessions of an application. A worker's token overrides app with its own.
func (c *Client) HostSessions(ctx context.Context, app string, serve func(*ServiceLink) error, failed func(error)) {
	opening := func(lease protocol.LeaseID) framepipe.Frame { return &protocol.SessionOpening{Lease: lease, App: app} }
	c.keepServiceLink(ctx, service{opening, protocol.TypeSessionPing}, serve, failed)
}

func (c *Client) keepServiceLink(ctx context.Context, to service, serve func(*ServiceLink) error, failed func(error)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	var retry backoff
	var way *tether
	for again := true; again; again = retry.wait(ctx, way.reconnected) {
		way = c.follow(ctx)
		l, err := c.dialService(way, to)
		if retry.note(err); err == nil {
			if err = l.run(way, c.silence(), serve); !refused(err) {
				retry = backoff{}
			}
		}
		way.release()
		failed(err)
	}
}

func (c *Client) dialService(way *tether, to service) (*ServiceLink, error) {
	if err := c.tokenRefusal(); err != nil {
		return nil, err
	}
	c.mutex.Lock()
	l := &ServiceLink{route: &c.route, ping: to.ping, lease: c.lease.id, term: c.term, pipe: framepipe.New()}
	c.mutex.Unlock()
	if err := l.Err(); err != nil {
		return nil, err
	}
	return l, way.connect(func(greeted *link) error {
		l.socket, l.stream, l.reader = greeted.socket, greeted.stream, greeted.reader
		return l.open(to.opening(l.lease))
	})
}

func (l *ServiceLink) open(opening framepipe.Frame) error {
	if _, err := l.stream.Write(opening.Append(nil)); err != nil {
		return err
	}
	l.reader.AllowDaemonFrames()
	_, err := l.Read()
	return err
}

func (l *ServiceLink) run(ctx context.Context, silence time.Duration, serve func(*ServiceLink) error) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	running.Go(func() {
		defer cancel()
		_ = l.pipe.Run(l.stream) // the reader fails too
	})
	running.Go(func() {
		l.probe(ctx, silence)
		l.socket.Close()
		l.pipe.Close()
	})
	return serve(l)
}

// probe returns when the link should end: also if it has fallen silent, since another may get through.
func (l *ServiceLink) probe(ctx context.Context, silence time.Duration) {
	ticker := time.NewTicker(silence)
	defer ticker.Stop()
	for silent := 0; silent < 3; {
		select {
		case <-ticker.C:
		case <-l.term.Done():
			return
		case <-ctx.Done():
			return
		}
		if silent++; l.heard.Swap(false) {
			silent = 0
		} else {
			l.Send(framepipe.Raw(protocol.AppendFrame(nil, protocol.Header{Type: l.ping}, nil)))
		}
	}
}

// Read waits for the next frame, whose payload is valid until the next call.
func (l *ServiceLink) Read() (protocol.Frame, error) {
	frame, err := l.reader.Read()
	if err == nil && frame.Type == protocol.TypeFatal {
		err = fatalIn(frame)
	}
	l.heard.Store(true)
	return frame, err
}

// HasFrame reports whether Read would return without waiting.
func (l *ServiceLink) HasFrame() bool { return l.reader.HasFrame() }

// Send queues a frame. It does not wait, and is safe for concurrent use.
func (l *ServiceLink) Send(frame interface{ Append([]byte) []byte }) {
	l.route.noteAsked()
	l.pipe.Send(frame)
}

// Err returns nil while the lease is sure to last. It looks at the clock, and so notices a pause at once.
func (l *ServiceLink) Err() error {
	// The wall clock counts a suspension too, and needs no system call.
	if now := time.Now().UnixMilli(); l.checked.Swap(now) != now && uptime() >= time.Duration(l.term.until.Load()) {
		l.term.cancel(ErrLapsed)
	}
	if !l.term.ended() {
		return nil
	}
	return context.Cause(l.term)
}
