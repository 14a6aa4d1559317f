package central

import (
	"context"
	"crypto/tls"
	"errors"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/rawsocket"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/daemon"
	"github.com/weft/weft/server/internal/enqueue"
	"github.com/weft/weft/server/internal/kernelwatch"
)

const (
	// DaemonLock is the name of the lock that a daemon runs under. Its field is the daemon's ID.
	DaemonLock = "weft.daemon"
	// daemonOwner holds those locks under a worker's lease. The worker numbers its own owners from 1.
	daemonOwner = 1 << 62
)

func (s *Server) openDaemons() error {
	s.daemons = daemon.New(daemon.Options{
		Store: s.database, Locks: &daemonLocks{server: s}, Limits: s.options.DaemonLimits, Logger: s.log, Confirm: s.Confirm,
		Audit: func(who, action, target, detail string) { s.audit(who, action, target, detail, nil) },
	})
	return nil
}

// Daemons returns the manager of daemons for a caller in this process.
func (s *Server) Daemons(grant *credentials.Grant) *client.Daemons {
	return client.NewDaemons(s.daemons.Local(daemonCaller(grant)))
}

// DaemonClasses returns how many daemons each class of an application has.
func (s *Server) DaemonClasses(app string) map[string]int { return s.daemons.Classes(app) }

func daemonCaller(grant *credentials.Grant) daemon.Caller {
	_, app, _ := credentials.ParseWorkerName(grant.Name)
	return daemon.Caller{Token: grant.Identity(), App: app, Scopes: grant.Scopes}
}

// daemonsWanted is the error with which a connection leaves the lock service for that of daemons.
type daemonsWanted struct{ protocol.DaemonOpening }

func (*daemonsWanted) Error() string { return "the connection is for daemons" }

func (c *connection) serveDaemons(opening protocol.DaemonOpening) error {
	lease, err := c.leaveLocks(opening.Lease)
	if err != nil {
		return err
	}
	grant := c.grant() // if its scopes change, the connection is closed
	peer := daemon.Peer{DaemonOpening: opening, Who: lease.Identity, Caller: daemonCaller(grant),
		Exited: func() bool { return c.server.workerRevoked(grant.Name) }}
	if opening.Hosts && peer.Caller.App == "" { // whoever runs daemons sees their states and messages
		if err := grant.Require(protocol.MayJoin); err != nil {
			return err
		}
	}
	if _, secured := c.stream.(*tls.Conn); !secured {
		c.stream = kernelwatch.Transfer(c.stream, rawsocket.Wrap(rawsocket.Unwrap(c.socket), nil))
	}
	return c.server.daemons.ServeConnection(c.socket, c.stream, peer)
}

// daemonLocks is the lock table as the service of daemons uses it.
type daemonLocks struct {
	server *Server
	batch  *enqueue.Batch // nil until there is a change
}

func (l *daemonLocks) Lives(id protocol.LeaseID) bool {
	_, err := l.server.table.Lookup(id)
	return err == nil
}

func (l *daemonLocks) request(id protocol.LeaseID, daemon string) (*enqueue.Request, error) {
	if l.batch == nil {
		l.batch = &enqueue.Batch{Now: time.Now()}
	}
	lease, err := l.server.table.Lookup(id)
	return &enqueue.Request{Lease: lease, Owner: daemonOwner, Locks: []protocol.Lock{client.Exclusive(DaemonLock, daemon)}}, err
}

func (l *daemonLocks) Unlock(id protocol.LeaseID, daemon string) {
	if r, err := l.request(id, daemon); err == nil {
		_, _ = l.server.table.Unlock(l.batch, r) // it fails only if the lease has ended, and the lock with it
	}
}

func (l *daemonLocks) Lock(id protocol.LeaseID, daemon string) (uint64, error) {
	l.Unlock(id, daemon)
	r, err := l.request(id, daemon)
	if err != nil {
		return 0, err
	}
	token, err := l.server.table.Lock(l.batch, r)
	// A crash between the journal and the database leaves a lock that no worker has been told of.
	if refusal, ok := errors.AsType[*protocol.Error](err); ok && refusal.Holder != nil && refusal.Holder.Owner.Number == daemonOwner {
		l.Unlock(refusal.Holder.Owner.Lease, daemon)
		return l.server.table.Lock(l.batch, r)
	}
	return token, err
}

func (l *daemonLocks) Seal() (commit func() error) {
	b := l.batch
	if l.batch = nil; b == nil {
		return nil
	}
	return func() error {
		l.server.stir()
		return l.server.commit(b)
	}
}

// NewToken takes a lock only for its token, which is above that of any earlier central services.
func (l *daemonLocks) NewToken(ctx context.Context) (uint64, error) {
	id, err := l.server.OpenOwner(protocol.DefaultTTL, protocol.Identity{Label: "central services"}, "", "")
	if err != nil {
		return 0, err
	}
	owner := l.server.Owner(id, "")
	token, err := owner.Lock(ctx, []protocol.Lock{client.Shared("weft.daemons")}, time.Second)
	return token, errors.Join(err, owner.End())
}
