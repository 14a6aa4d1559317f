package client

import (
	"errors"

	"github.com/weft/weft/protocol"
)

// Error is a refusal by central services, with the holder or limit behind it. Get it with errors.As.
type Error = protocol.Error

// The kinds of Error, for errors.Is.
const (
	ErrConflict     = protocol.CodeConflict     // another lock is in the way
	ErrDeadlock     = protocol.CodeDeadlock     // waiting could never end
	ErrNotHeld      = protocol.CodeNotHeld      // the lock is gone
	ErrLeaseEnded   = protocol.CodeLeaseEnded   // the lease ended, and its locks with it
	ErrOwnerEnded   = protocol.CodeOwnerEnded   // the owner was closed, or cannot be adopted
	ErrLimit        = protocol.CodeLimit        // Error.Limit names the limit
	ErrInvalid      = protocol.CodeInvalid      // the request is malformed
	ErrVersion      = protocol.CodeVersion      // the other side is of a release that cannot do this; the text says which to upgrade
	ErrUnauthorized = protocol.CodeUnauthorized // the token is wrong or revoked
	ErrForbidden    = protocol.CodeForbidden    // the token does not allow this
	ErrUnavailable  = protocol.CodeUnavailable  // central services cannot be reached, or grant nothing now
)

// Errors of the client itself. Each can be the context.Cause of a lock's context.
var (
	ErrClosed   = errors.New("the client is closed")
	ErrUnlocked = errors.New("the lock was released")
	ErrLost     = errors.New("the lock was removed by an administrator, or by another owner's promotion")
	ErrLapsed   = errors.New("the lease could not be renewed in time, so the lock may be lost")
)

func errUnreachable(cause error) error {
	if cause == nil {
		return protocol.Errorf(ErrUnavailable, "central services do not answer")
	}
	return protocol.Errorf(ErrUnavailable, "central services cannot be reached: %v", cause)
}

// refused reports whether trying to connect again would get the same answer.
func refused(err error) bool {
	_, answered := errors.AsType[*Error](err)
	return answered && !errors.Is(err, ErrUnavailable) && !errors.Is(err, ErrLeaseEnded)
}
