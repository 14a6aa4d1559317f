package central

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/authority"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/enqueue"
)

var errRevoked = protocol.Errorf(protocol.CodeUnauthorized, "the token has been revoked")

// loadCredentials opens the system database, and makes the lock table, whose hashes need a secret.
func (s *Server) loadCredentials() (err error) {
	if err := s.openDatabase(); err != nil {
		return err
	}
	s.authority, err = authority.Open(s.life, authority.Options{
		Dir: s.options.Dir, Shared: s.options.Shared, Store: s.records(), CertFile: s.options.CertFile, KeyFile: s.options.KeyFile,
	})
	if err != nil {
		return err
	}
	s.tls = s.authority.TLS()
	if s.options.Leadership != nil {
		s.table = s.options.Leadership.Table()
	} else {
		s.table = enqueue.New(s.options.Limits, binary.LittleEndian.Uint64(s.authority.Derive("hash seed")))
	}
	return nil
}

func (s *Server) closeCredentials() {
	if s.authority != nil {
		s.authority.Close()
	}
	if s.database != nil {
		s.database.Close() // every change is on the disk already
	}
}

// Authenticate returns what a bearer token may do, or nil if it is not valid.
func (s *Server) Authenticate(bearer string) *credentials.Grant {
	token, err := protocol.ParseToken(bearer)
	if err != nil {
		return nil
	}
	grant := s.authority.Keyring().Check(token, time.Now())
	if grant == nil || s.workerRevoked(grant.Name) {
		return nil
	}
	return grant
}

func (s *Server) workerRevoked(name string) bool {
	_, _, worker := credentials.ParseWorkerName(name)
	return worker && s.table.Revoked(name)
}

// admission is a connection's grant, with the answer that every lock request needs.
type admission struct {
	*credentials.Grant
	mayLock bool
}

func newAdmission(grant *credentials.Grant) *admission {
	return &admission{grant, grant.Scopes.Allow(protocol.MayLock)}
}

// grant returns what the client may do now. It is for use after the handshake.
func (c *connection) grant() *credentials.Grant { return c.admitted.Load().Grant }

func (c *connection) authenticate(reader *protocol.Reader) error {
	s := c.server
	if err := s.Confirm(); err != nil {
		return err
	}
	grant, err := s.authority.Keyring().AdmitCluster(reader, c.stream, func() protocol.Cluster {
		c.told = new(c.cluster())
		return *c.told
	})
	if err != nil {
		return err
	}
	s.mutex.Lock() // a revocation comes before this look, or finds the connection
	if grant = s.authority.Keyring().Review(grant, time.Now()); grant != nil {
		c.admitted.Store(newAdmission(grant))
	}
	s.mutex.Unlock()
	if grant == nil || s.workerRevoked(grant.Name) {
		return errRevoked
	}
	s.log.Debug("connected", "token", grant.Identity(), "from", c.socket.RemoteAddr())
	return nil
}

// reviewGrants brings connections into line. The leases of a revoked token are left to
// run out, like those of any client that is cut off: only then is it sure to know.
func (s *Server) reviewGrants(ring credentials.Keyring) {
	now := time.Now()
	s.mutex.Lock()
	for c := range s.connections {
		before := c.admitted.Load()
		if before == nil {
			continue
		}
		after := ring.Review(before.Grant, now)
		if after != nil {
			c.admitted.Store(newAdmission(after))
		}
		// A client that has lost a scope may find the new secret when it reconnects.
		if after == nil || after.Scopes.String() != before.Scopes.String() {
			c.socket.Close()
		}
	}
	s.mutex.Unlock()
	s.waits.Range(func(wait, _ any) bool {
		wait.(*guardedWait).review(ring)
		return true
	})
}

// guardedWait is a request without a connection of its own that ends with its token.
type guardedWait struct {
	grant  *credentials.Grant
	cancel context.CancelCauseFunc
}

func (w *guardedWait) review(ring credentials.Keyring) {
	if ring.Review(w.grant, time.Now()) == nil {
		w.cancel(errRevoked)
	}
}

// While returns a context that also ends when a grant is revoked. The caller must call stop.
func (s *Server) While(ctx context.Context, grant *credentials.Grant) (_ context.Context, stop func()) {
	wait := &guardedWait{grant: grant}
	ctx, wait.cancel = context.WithCancelCause(ctx)
	s.waits.Store(wait, nil)
	wait.review(s.authority.Keyring())
	return ctx, func() {
		s.waits.Delete(wait)
		wait.cancel(nil)
	}
}

// authorize checks a request against the connection's token.
func (c *connection) authorize(kind protocol.Type) error {
	a := c.admitted.Load()
	if a.Retired && kind != protocol.TypeResumeLease && (c.lease == nil || kind == protocol.TypeHandOver || c.lease.Ended() && kind != protocol.TypeRenew) {
		return a.RequireCurrent()
	}
	switch kind {
	case protocol.TypeOpenLease, protocol.TypeResumeLease, protocol.TypeRenew, protocol.TypeEndLease:
		return nil
	case protocol.TypeList, protocol.TypeWaiters:
		return a.Require(ScopesToList...)
	case protocol.TypeStats:
		return a.Require(ScopesForStats...)
	case protocol.TypeRemove:
		return a.Require(protocol.MayAdminister)
	case protocol.TypeRevoke:
		return a.Require(protocol.MayJoin)
	}
	if a.mayLock {
		return nil
	}
	return a.Require(protocol.MayLock)
}

// Any one of these scopes allows a listing of locks, or their statistics.
var (
	ScopesToList   = []protocol.TokenScope{protocol.MayRead, protocol.MayLock}
	ScopesForStats = []protocol.TokenScope{protocol.MayReadMetrics, protocol.MayLock}
)

// revokeWorker ends a dead worker's token and its leases.
func (c *connection) revokeWorker(name string) (uint64, error) {
	s, by := c.server, c.grant()
	issuer, _, ok := credentials.ParseWorkerName(name)
	if !ok {
		return 0, protocol.Errorf(protocol.CodeInvalid, "only a worker's token can be revoked this way; use weft token revoke")
	}
	if issuer != by.Name {
		if err := by.Require(protocol.MayAdminister); err != nil {
			return 0, err
		}
	}
	ended := s.table.Revoke(&c.batch, name)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for other := range s.connections {
		if a := other.admitted.Load(); a != nil && a.Name == name {
			other.socket.Close()
		}
	}
	return uint64(ended), nil
}

// OpenedWith reports whether the owner exists, and is that of the token with a name.
func (o Owner) OpenedWith(tokenName string) bool {
	id, _ := protocol.ParseOwnerID(o.id)
	lease, err := o.server.table.Lookup(id.Lease)
	return err == nil && lease.Credential == tokenName
}
