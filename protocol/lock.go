package protocol

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Limits of the protocol. Those that an operator can change belong to the server.
const (
	MaxKeyFields    = 16      // fields after the name
	MaxKeyBytes     = 1024    // an encoded name and its fields
	MaxRequestLocks = 1024    // locks in one request
	MaxLabelBytes   = 256     // a label, a host name or a token's name
	MaxUnder        = 32      // owners on whose behalf a request waits
	MaxStreams      = 1 << 16 // requests in flight on one connection
	MaxPageRows     = 1000    // rows in one page of a listing
)

// Mode says whom a lock excludes.
type Mode uint8

// The modes. Promote is only asked for; what it leaves is Exclusive.
const (
	Shared        Mode = 'S'
	Exclusive     Mode = 'E'
	ExclusiveOnce Mode = 'X'
	Optimistic    Mode = 'O'
	Promote       Mode = 'R'
)

func (m Mode) String() string { return string(rune(m)) }

// Valid reports whether m is one of the five modes.
func (m Mode) Valid() bool { return m.Shares() || m == Exclusive || m == ExclusiveOnce || m == Promote }

// Shares reports whether different owners can hold overlapping keys in this mode.
func (m Mode) Shares() bool { return m == Shared || m == Optimistic }

// Held returns the mode of the lock that a request in mode m leaves.
func (m Mode) Held() Mode {
	if m == Promote {
		return Exclusive
	}
	return m
}

// ParseMode reads a mode's letter.
func ParseMode(text string) (Mode, error) {
	if len(text) != 1 || !Mode(text[0]).Valid() {
		return 0, fmt.Errorf("unknown lock mode %q; use S, E, X, O or R", text)
	}
	return Mode(text[0]), nil
}

// Scope says which of a lock's two counts a request changes.
type Scope uint8

// The scopes.
const (
	ScopeOwner       Scope = 0
	ScopeTransaction Scope = 1
	ScopeBoth        Scope = 2
)

// Lock is one lock in a request.
type Lock struct {
	Key   Key
	Mode  Mode
	Scope Scope
	Test  bool // check it and do not set it
}

// Field returns l with values added to its key.
func (l Lock) Field(values ...string) Lock {
	for _, value := range values {
		l.Key += Key(appendField(nil, value))
	}
	return l
}

// Any returns l with a wildcard added to its key.
func (l Lock) Any() Lock {
	l.Key += "\x00"
	return l
}

// In returns l in the given scope.
func (l Lock) In(scope Scope) Lock {
	l.Scope = scope
	return l
}

// TestOnly returns l marked to be checked and not set.
func (l Lock) TestOnly() Lock {
	l.Test = true
	return l
}

// CheckLocks reports why the locks cannot make a request.
func CheckLocks(locks []Lock) error {
	if len(locks) == 0 {
		return Errorf(CodeInvalid, "the request names no lock")
	}
	if len(locks) > MaxRequestLocks {
		return Exceeded("locks_per_request", "%d locks in one request exceed the limit of %d", len(locks), MaxRequestLocks)
	}
	for _, lock := range locks {
		if err := lock.Key.Check(); err != nil {
			return err
		}
		if !lock.Mode.Valid() {
			return Errorf(CodeInvalid, "unknown lock mode %q; use S, E, X, O or R", lock.Mode)
		}
		if lock.Scope > ScopeBoth {
			return Errorf(CodeInvalid, "unknown lock scope %d", lock.Scope)
		}
	}
	return nil
}

// CheckLabels refuses a label that is too long.
func CheckLabels(labels ...string) error {
	for _, label := range labels {
		if len(label) > MaxLabelBytes {
			return Exceeded("label_bytes", "a label of %d bytes exceeds the limit of %d", len(label), MaxLabelBytes)
		}
	}
	return nil
}

// LeaseID names a lease. It is random.
type LeaseID [16]byte

// OwnerID names an owner. Number 0 is an owner with a lease of its own.
type OwnerID struct {
	Lease  LeaseID
	Number uint64
}

func (id OwnerID) String() string {
	text := hex.EncodeToString(id.Lease[:])
	if id.Number != 0 {
		text += "." + strconv.FormatUint(id.Number, 10)
	}
	return text
}

// ParseOwnerID is the inverse of OwnerID.String.
func ParseOwnerID(text string) (OwnerID, error) {
	var id OwnerID
	digits, number, numbered := strings.Cut(text, ".")
	lease, err := hex.DecodeString(digits)
	if err == nil && numbered {
		id.Number, err = strconv.ParseUint(number, 10, 64)
	}
	if err != nil || len(lease) != len(id.Lease) {
		return OwnerID{}, errors.New("not an owner's ID: " + strconv.Quote(text[:min(len(text), 64)]))
	}
	id.Lease = LeaseID(lease)
	return id, nil
}
