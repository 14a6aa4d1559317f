// Package cluster runs one member of central services. While the member leads, central services run in
// its process. Otherwise it passes every connection on to the leader, so a client may use any member.
package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/election"
	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/server/internal/adminapi"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/feed"
	"github.com/weft/weft/server/internal/memberlink"
	"github.com/weft/weft/server/internal/replica"
	"github.com/weft/weft/server/internal/shared"
	"github.com/weft/weft/server/internal/statedir"
)

const (
	upkeepEvery = 200 * time.Millisecond
	// lastWords bounds the wait for central services whose log has failed.
	lastWords = 5 * time.Second
)

// Options configure a member.
type Options struct {
	// Central is for each leadership, and for the member's own port and TLS.
	Central         central.Options
	Admin           net.Listener
	ElectionTimeout time.Duration
	SnapshotAbove   uint64
	// Serve runs central services and their HTTP API until ctx ends or they stop.
	Serve Server
	// Ready is called once the member takes connections, and a new one has its vote.
	Ready func()
}

// Server runs central services, and calls serving once they take connections.
// It returns the server, which has been closed, if it could be opened.
type Server func(ctx context.Context, options central.Options, admin net.Listener, serving func()) (*central.Server, error)

type member struct {
	Options
	identity memberlink.Identity
	log      *slog.Logger
	link     *memberlink.Link
	node     *replica.Node
	term     atomic.Pointer[term] // nil between terms

	life     context.Context
	stop     context.CancelCauseFunc
	address  net.Addr
	guests   atomic.Int64   // connections that are being sorted or passed on
	refusals *feed.Listener // for the admin port
}

var errAskedToStop = errors.New("the member was asked to stop")

// RunMember takes part in the cluster until ctx ends or the member fails.
func RunMember(ctx context.Context, identity memberlink.Identity, options Options) error {
	c := &options.Central
	if identity.Barred != "" {
		return errors.New(identity.Barred)
	} else if c.Database == "" {
		return errNeedsPostgreSQL
	}
	options.ElectionTimeout = cmp.Or(options.ElectionTimeout, election.DefaultTimeout)
	c.System, c.MaxConnections = identity.System, cmp.Or(c.MaxConnections, central.DefaultMaxConnections)
	m := &member{Options: options, identity: identity, log: cmp.Or(c.Logger, slog.Default()), refusals: feed.New(options.Admin.Addr())}
	m.life, m.stop = context.WithCancelCause(context.Background())
	defer m.stop(errAskedToStop)
	defer context.AfterFunc(ctx, func() { m.stop(errAskedToStop) })()
	claim, err := statedir.Claim(c.Dir, central.ClaimName)
	if err != nil {
		return err
	}
	defer claim.Close()
	if m.link, err = memberlink.New(identity); err != nil {
		return err
	}
	m.node, err = replica.Open(replica.Options{Dir: c.Dir, Identity: identity, Link: m.link, Limits: c.Limits, Logger: m.log,
		ElectionTimeout: options.ElectionTimeout, SnapshotAbove: options.SnapshotAbove})
	if err != nil {
		return err
	}
	os.RemoveAll(filepath.Join(c.Dir, central.JournalName)) // a single node's, whose locks are in the first snapshot
	return errors.Join(m.run(), m.node.Close())
}

func (m *member) run() error {
	port, err := m.listen()
	if err != nil {
		return err
	}
	context.AfterFunc(m.node.Life(), func() { port.Close() }) // members need it for a hand-over
	context.AfterFunc(m.node.Life(), func() { m.stop(context.Cause(m.node.Life())) })
	socket, err := statedir.Listen(m.Central.Dir, central.SocketName)
	if err != nil {
		return err
	}
	for _, listener := range []net.Listener{socket, m.Admin, m.refusals} {
		context.AfterFunc(m.life, func() { listener.Close() })
	}
	go central.Accept(port, m.log, m.host(m.sort))
	go central.Accept(socket, m.log, m.host(func(conn net.Conn) { m.pass(conn, memberlink.Client) }))
	go central.Accept(m.Admin, m.log, m.host(func(conn net.Conn) { m.pass(conn, memberlink.Admin) }))
	go adminapi.ServeRefusals(m.refusals, func() error { return m.whyAway() })
	var upkeep sync.WaitGroup
	defer upkeep.Wait()
	upkeep.Go(m.keepStanding)
	upkeep.Go(m.keepHouse)
	led := make(chan struct{})
	go func() {
		defer close(led)
		m.keepLeading()
	}()
	select {
	case <-led:
	case <-m.node.Life().Done():
		select {
		case <-led:
		case <-time.After(lastWords):
		}
	}
	if cause := context.Cause(m.life); !errors.Is(cause, errAskedToStop) {
		return cause
	}
	return nil
}

func (m *member) listen() (port net.Listener, err error) {
	if port = m.Central.Listener; port == nil {
		if port, err = central.Listen(m.life, m.Central.Listen); err != nil {
			return nil, err
		}
	}
	m.address = port.Addr()
	if known := m.identity.Self.Address; !listensAt(port.Addr(), known) {
		port.Close()
		return nil, fmt.Errorf("the cluster knows this member at %s, but it would listen on %s; start it with its earlier --listen and --number, or, %s",
			known, port.Addr(), memberlink.Rebuild(m.identity.Self.ID))
	}
	return port, nil
}

// keepHouse keeps the member's files and its garbage collector in step with what the leader has logged.
func (m *member) keepHouse() {
	files, collector := shared.Files(m.Central.Dir), central.NewCollector(m.Central.OwnsProcess)
	defer collector.Close()
	written := map[string][]byte{}
	for running := true; running; {
		running = waits.Sleep(m.life, upkeepEvery)
		if collector.Adjust(m.node.Locks()); m.superseded() || !m.node.Current() {
			continue
		}
		for _, name := range central.SharedFiles {
			value := m.node.Values()[name]
			if !bytes.Equal(value, written[name]) && (bytes.Equal(value, files.Get(name)) || files.Put(m.life, name, value) == nil) {
				written[name] = value
			}
		}
	}
}

// bar stops the member for good.
func (m *member) bar(reason string) {
	barred := m.identity
	barred.Barred = reason + "; start it with --join on an empty state directory"
	_ = barred.Save(m.Central.Dir) // or else it is told again
	m.stop(errors.New(barred.Barred))
}
