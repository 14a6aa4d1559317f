package keeper

import (
	"github.com/weft/weft/protocol"
)

// Name is a session's in the system.
type Name struct {
	App string
	Key protocol.SessionKey
}

// Change stores a session, or without one deletes it.
type Change struct {
	Name
	Session     *protocol.Session
	New         bool
	SameIndexed bool // the expiry and the user are as stored
}

// Growth returns by how much a change alters the number of sessions.
func (c Change) Growth() int {
	switch {
	case c.Session == nil:
		return -1
	case c.New:
		return 1
	}
	return 0
}

// Store is where sessions are kept.
type Store interface {
	// Recover shuts out earlier writers, and writes in doubt. It returns how many sessions each application has.
	Recover() (map[string]int, error)
	// Write makes all the changes or none. No two have the same name.
	Write([]Change) error
	// Read returns those of the sessions that exist.
	Read([]Name) (map[Name]*protocol.Session, error)
}

// Locks is the lock table. It remembers holders where the keeper does not: after a restart or a broken connection.
type Locks interface {
	// Hold fails with protocol.CodeConflict while another lease has the key.
	Hold(protocol.LeaseID, Name) error
	// Vacant is Hold that takes nothing.
	Vacant(Name) error
	Release(protocol.LeaseID, Name)
	ReleaseAll(protocol.LeaseID)

	// Lock, Unlock and UnlockAll are about the locks that a session owns.
	Lock(owner Name, lock protocol.Lock, label string) (token uint64, err error)
	Unlock(owner Name, lock protocol.Lock)
	UnlockAll(owner Name)

	// Commit makes the changes so far survive a crash.
	Commit() error
}

// Peer is a worker's connection.
type Peer struct {
	App   string
	Lease protocol.LeaseID
	Send  func(*protocol.SessionReply)

	keys map[protocol.SessionKey]struct{} // held or awaited
	gone bool
}
