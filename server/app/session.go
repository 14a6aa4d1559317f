package app

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/sessionhost"
)

// The errors of sessions, for errors.Is.
var (
	// ErrSessionUnavailable says that the session cannot be read or stored now, or that no more can
	// begin. A change that fails so may have been stored. The reply cannot then be a success.
	ErrSessionUnavailable = sessionhost.ErrUnavailable
	// ErrSessionTooLarge refuses a change that would take the session past SessionOptions.MaxBytes.
	ErrSessionTooLarge = sessionhost.ErrTooLarge
	// ErrSessionConflict refuses a Set or Delete that would undo another request's change.
	ErrSessionConflict = sessionhost.ErrConflict
	// ErrSessionEnded refuses the change of a request that a logout, a login or expiry has overtaken.
	ErrSessionEnded = sessionhost.ErrEnded
	// ErrReplyBegun refuses to begin a session, or log in, when the cookie can no longer be sent.
	ErrReplyBegun = sessionhost.ErrReplyBegun
)

var errNoSessions = errors.New("the context is not that of a request with sessions; wrap the handler in app.Sessions")

func visitOf(ctx context.Context) (*sessionRequest, error) {
	if request, ok := ctx.Value(sessionKey{}).(*sessionRequest); ok {
		return request, nil
	}
	return nil, errNoSessions
}

// SessionValue is a named part of every session, stored as JSON. Where it is not stored, it is T's zero value.
// Its methods take the context of a request under Sessions. Those that change it return once that is on disk.
//
//	var cart = app.NewSessionValue[[]string]("cart")
type SessionValue[T any] struct{ name string }

// NewSessionValue returns the value of a name. It panics if that is empty or has a space.
func NewSessionValue[T any](name string) SessionValue[T] {
	if err := protocol.CheckName("session value", name); err != nil {
		panic("weft: " + err.Error())
	}
	return SessionValue[T]{name}
}

// Get returns a copy of the value as it was last stored, by any request. It begins no session.
func (v SessionValue[T]) Get(ctx context.Context) (value T, err error) {
	request, err := visitOf(ctx)
	if err != nil {
		return value, err
	}
	stored, err := request.visit.Get(ctx, v.name)
	if err == nil {
		err = v.decode(stored, &value)
	}
	return value, err
}

// Update calls change once, and stores the result unless change returns an error. The session's other
// changes wait meanwhile, on every worker, so change should be quick and must not itself change the session.
func (v SessionValue[T]) Update(ctx context.Context, change func(*T) error) error {
	request, err := visitOf(ctx)
	if err != nil {
		return err
	}
	return request.visit.Update(ctx, v.name, func(stored string) (string, error) {
		var value T
		if err := v.decode(stored, &value); err != nil {
			return "", err
		}
		if err := change(&value); err != nil {
			return "", err
		}
		return v.encode(&value, stored == "")
	})
}

// Set stores the value. If this request has read it, and another has changed it since, Set fails
// with ErrSessionConflict. Use Update to build on what is stored.
func (v SessionValue[T]) Set(ctx context.Context, value T) error {
	request, err := visitOf(ctx)
	if err != nil {
		return err
	}
	encoded, err := v.encode(&value, true)
	if err != nil {
		return err
	}
	return request.visit.Set(ctx, v.name, encoded)
}

// Delete is Set of the zero value.
func (v SessionValue[T]) Delete(ctx context.Context) error {
	var zero T
	return v.Set(ctx, zero)
}

func (v SessionValue[T]) decode(stored string, into *T) error {
	if stored == "" {
		return nil
	}
	if err := json.Unmarshal([]byte(stored), into); err != nil {
		return fmt.Errorf("the session value %s is not a %T: %w", v.name, *into, err)
	}
	return nil
}

// encode gives "" for a zero value if omitZero is set, so that storing nothing begins no session.
func (v SessionValue[T]) encode(value *T, omitZero bool) (string, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return "", fmt.Errorf("the session value %s cannot be stored: %w", v.name, err)
	}
	if omitZero {
		if zero, err := json.Marshal(new(T)); err == nil && string(zero) == string(encoded) {
			return "", nil
		}
	}
	return string(encoded), nil
}

// BeginSession begins a session if there is none, and otherwise changes nothing. Call it before the reply
// begins, for a page that will send several requests together, each of which could begin one.
func BeginSession(ctx context.Context) error {
	request, err := visitOf(ctx)
	if err != nil {
		return err
	}
	return request.visit.Ensure(ctx)
}

// Login gives the session a new ID, so that one which was known before is worth nothing, and notes its user.
// Values and locks stay, unless another user was logged in. The lifetime starts again. Call it at
// every change of privilege, before the reply begins. It begins a session if there is none. An empty user is a user too.
func Login(ctx context.Context, user string) error {
	request, err := visitOf(ctx)
	if err != nil {
		return err
	}
	return request.visit.Login(ctx, user)
}

// Logout ends the session and its locks. When it returns, no worker has the session.
// It fails with ErrSessionEnded if another request's login has just given the session a new ID.
func Logout(ctx context.Context) error {
	request, err := visitOf(ctx)
	if err != nil {
		return err
	}
	return request.visit.Logout(ctx)
}

// SessionUser returns the user that Login has noted, or "".
func SessionUser(ctx context.Context) (string, error) {
	request, err := visitOf(ctx)
	if err != nil {
		return "", err
	}
	return request.visit.User(ctx)
}

// SessionLock takes a shared or exclusive lock that lasts until SessionUnlock or the end of the session,
// and returns its fencing token. With the lock it begins a session, if there is none. If the session has the lock already,
// it returns the same token. It does not wait: the error is then a *client.Error that is client.ErrConflict,
// whose Holder has the other's label. An empty label stands for the session's user.
func SessionLock(ctx context.Context, lock client.Request, label string) (token uint64, err error) {
	request, err := visitOf(ctx)
	if err != nil {
		return 0, err
	} else if request.site.process.alone {
		return 0, ErrNoCentral
	}
	return request.visit.Lock(ctx, lock, label)
}

// SessionUnlock releases a lock of the session. It is no error if the session does not have it.
func SessionUnlock(ctx context.Context, lock client.Request) error {
	request, err := visitOf(ctx)
	if err != nil {
		return err
	}
	return request.visit.Unlock(ctx, lock)
}
