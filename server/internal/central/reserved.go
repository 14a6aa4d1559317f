package central

import (
	"slices"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/credentials"
)

const (
	// DeployLock is the name of the lock which a rollout holds, with its application as the field.
	DeployLock = "weft.deploy"
	// stepLock is the same for a release's one-time steps, whose process takes it.
	stepLock = "weft.step"
	// ownCredential is that of the owners which central services open for themselves. No token can have this name.
	ownCredential = "central services"
)

// MayTake refuses the system's own locks to a token that could stall others with them.
// Central services take those of daemons and sessions themselves, on a worker's behalf.
func (s *Server) MayTake(grant *credentials.Grant, locks []protocol.Lock) error {
	for _, lock := range locks {
		if lock.Key.Reserved() && !s.mayTakeReserved(grant, lock.Key) {
			return errLacksScope(lock.Key)
		}
	}
	return nil
}

func (s *Server) mayTakeReserved(grant *credentials.Grant, key protocol.Key) bool {
	if fields := key.Fields(); len(fields) > 0 && fields[0] != nil {
		switch app := *fields[0]; key.Name() {
		case DeployLock:
			return grant.Scopes.Allow(protocol.MayDeploy(app))
		case stepLock:
			if _, own, worker := credentials.ParseWorkerName(grant.Name); worker {
				return own == app
			}
			// A program that is started alone takes it under its own name.
			runs := func(m protocol.Member) bool {
				return m.Kind == protocol.KindInstance && slices.Contains(m.Applications, app)
			}
			return grant.Scopes.Allow(protocol.MayDeploy(app), protocol.MayJoin) || !slices.ContainsFunc(s.Members(), runs)
		}
	}
	return grant.Scopes.Allow(protocol.MayAdminister)
}

// errLacksScope names the scope that is enough for an application's lock, since a program cannot choose that of its step.
func errLacksScope(key protocol.Key) error {
	fields := key.Fields()
	if len(fields) == 0 || fields[0] == nil || key.Name() != DeployLock && key.Name() != stepLock {
		return errReserved(key)
	}
	return protocol.Errorf(protocol.CodeForbidden, "the lock %v is the system's own, and needs a token with the scopes locks and %q; weft token create makes one",
		key, protocol.MayDeploy(*fields[0]))
}

func errReserved(key protocol.Key) error {
	return protocol.Errorf(protocol.CodeForbidden, "the lock %v is the system's own, as are all whose names begin with %q; choose another name, or use the admin token",
		key, protocol.ReservedPrefix)
}

// MayUse keeps the owners of central services, whose IDs a listing shows, from all but an administrator.
func (o Owner) MayUse(grant *credentials.Grant) error {
	if o.OpenedWith(ownCredential) {
		return grant.Require(protocol.MayAdminister)
	}
	return nil
}
