package central

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/enqueue"
	"github.com/weft/weft/server/internal/session/keeper"
)

const (
	// SessionLock is the name of the lock under which a worker keeps a session. Its fields are the application and the handle.
	SessionLock = "weft.session"
	// sessionHolder holds those locks under a worker's lease.
	sessionHolder = daemonOwner + 1
	// sessionLeaseTTL is long enough for every grant to be synced, and to outlast a database that is away at a start.
	sessionLeaseTTL = time.Hour
)

// sessionLocks is the lock table as the service of sessions uses it.
//
// The locks that sessions own are all under one lease for each application, which the service renews.
// A session's key is its owner's number, so any number of them costs one lease and no renewal of their own.
type sessionLocks struct {
	server *Server
	batch  *enqueue.Batch // nil until there is a change
	leases sync.Map       // of protocol.LeaseID, by application
}

func newSessionLocks(s *Server) *sessionLocks { return &sessionLocks{server: s} }

func (l *sessionLocks) open() *enqueue.Batch {
	if l.batch == nil {
		l.batch = &enqueue.Batch{Now: time.Now()}
	}
	return l.batch
}

func (l *sessionLocks) Commit() error {
	b := l.batch
	if l.batch = nil; b == nil {
		return nil
	}
	l.server.stir()
	return l.server.commit(b)
}

func holdOf(name keeper.Name) protocol.Lock {
	return client.Exclusive(SessionLock, name.App, name.Key.String())
}

func (l *sessionLocks) Hold(id protocol.LeaseID, name keeper.Name) error {
	lease, err := l.server.table.Lookup(id)
	if err == nil {
		_, err = l.server.table.Lock(l.open(), &enqueue.Request{Lease: lease, Owner: sessionHolder, Locks: []protocol.Lock{holdOf(name)}})
	}
	return err
}

func (l *sessionLocks) Vacant(name keeper.Name) error {
	_, err := l.lock(name, holdOf(name).TestOnly(), "")
	return err
}

// A release fails only if the lease has ended, and its locks with it.

func (l *sessionLocks) Release(id protocol.LeaseID, name keeper.Name) {
	l.unlock(id, sessionHolder, holdOf(name))
}

func (l *sessionLocks) ReleaseAll(id protocol.LeaseID) { l.unlockAll(id, sessionHolder) }

func (l *sessionLocks) Unlock(owner keeper.Name, lock protocol.Lock) {
	l.unlock(l.leaseOf(owner.App), uint64(owner.Key), lock)
}

func (l *sessionLocks) UnlockAll(owner keeper.Name) {
	l.unlockAll(l.leaseOf(owner.App), uint64(owner.Key))
}

func (l *sessionLocks) unlock(id protocol.LeaseID, owner uint64, lock protocol.Lock) {
	if lease, err := l.server.table.Lookup(id); err == nil {
		_, _ = l.server.table.Unlock(l.open(), &enqueue.Request{Lease: lease, Owner: owner, Locks: []protocol.Lock{lock}})
	}
}

func (l *sessionLocks) unlockAll(id protocol.LeaseID, owner uint64) {
	if lease, err := l.server.table.Lookup(id); err == nil {
		_, _ = l.server.table.UnlockAll(l.open(), &enqueue.Request{Lease: lease, Owner: owner})
	}
}

// leaseOf gives the same ID after a restart, so that nothing need be stored.
func (l *sessionLocks) leaseOf(app string) protocol.LeaseID {
	id, ok := l.leases.Load(app)
	if !ok {
		id, _ = l.leases.LoadOrStore(app, protocol.LeaseID(l.server.authority.Derive("sessions of "+app)))
	}
	return id.(protocol.LeaseID)
}

// Lock does not count a lock up, so that a page can be loaded twice and one unlock still frees it.
func (l *sessionLocks) Lock(owner keeper.Name, lock protocol.Lock, label string) (uint64, error) {
	if lock.Mode != protocol.Exclusive && lock.Mode != protocol.Shared {
		return 0, protocol.Errorf(protocol.CodeInvalid, "a session's lock is shared or exclusive")
	} else if lock.Key.Reserved() {
		return 0, errReserved(lock.Key)
	}
	own, err := l.rows(protocol.Filter{Key: lock.Key, Literal: true, Mode: lock.Mode, Owner: protocol.OwnerID{Lease: l.leaseOf(owner.App), Number: uint64(owner.Key)}})
	if err != nil {
		return 0, err
	} else if len(own) > 0 {
		l.open() // its commit shows that the table was not stale
		return own[0].Token, nil
	}
	return l.lock(owner, lock, label)
}

func (l *sessionLocks) lock(owner keeper.Name, lock protocol.Lock, label string) (uint64, error) {
	table, id := l.server.table, l.leaseOf(owner.App)
	lease, err := table.Lookup(id)
	if err != nil {
		ttl := min(sessionLeaseTTL, cmp.Or(l.server.options.Limits.MaxTTL, sessionLeaseTTL))
		// Without a credential, no token can resume it.
		if lease, err = table.Open(l.open(), enqueue.Terms{ID: id, TTL: ttl, Identity: protocol.Identity{Label: "sessions", Host: owner.App}}); err != nil {
			return 0, err
		}
	}
	return table.Lock(l.open(), &enqueue.Request{Lease: lease, Owner: uint64(owner.Key), Locks: []protocol.Lock{lock}, Label: label})
}

func (l *sessionLocks) rows(filter protocol.Filter) (rows []protocol.LockRow, err error) {
	list := l.server.table.List
	if filter.Key == "" { // the whole table, which takes long
		list = func(f *protocol.Filter) (protocol.Page, error) { return l.server.List(*f) }
	}
	for {
		page, err := list(&filter)
		if rows, filter.After = append(rows, page.Rows...), page.Next; err != nil || page.Next == "" {
			return rows, err
		}
	}
}

func (l *sessionLocks) Renew(app string) {
	if lease, err := l.server.table.Lookup(l.leaseOf(app)); err == nil {
		_ = l.server.table.Renew(lease) // if it has just ended, the next lock opens it again
	}
}

func (l *sessionLocks) Owners(app string) ([]keeper.Name, error) {
	id := l.leaseOf(app)
	if lease, _ := l.server.table.Lookup(id); lease == nil || !lease.HasLocks() {
		return nil, nil
	}
	rows, err := l.rows(protocol.Filter{Owner: protocol.OwnerID{Lease: id}})
	owners := map[keeper.Name]struct{}{}
	for _, row := range rows {
		owners[keeper.Name{App: app, Key: protocol.SessionKey(row.Owner.Number)}] = struct{}{}
	}
	return slices.Collect(maps.Keys(owners)), err
}
