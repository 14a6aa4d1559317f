package protocol

import (
	"fmt"
	"time"

	"github.com/weft/weft/internal/wire"
)

// Frames from a client to central services.
const (
	TypeOpenLease   Type = 0x30
	TypeResumeLease Type = 0x31
	TypeRenew       Type = 0x32
	TypeEndLease    Type = 0x33
	TypeRevoke      Type = 0x34

	TypeLock       Type = 0x40
	TypeTryLock    Type = 0x41
	TypeCancel     Type = 0x42
	TypeUnlock     Type = 0x43
	TypeUnlockAll  Type = 0x44
	TypeRollback   Type = 0x45
	TypeCloseOwner Type = 0x46
	TypeHandOver   Type = 0x47
	TypeAdopt      Type = 0x48
	TypeWatch      Type = 0x49

	TypeList    Type = 0x50
	TypeWaiters Type = 0x51
	TypeStats   Type = 0x52
	TypeRemove  Type = 0x53
)

// DefaultTTL is the length of a lease unless its client chooses another.
const DefaultTTL = 10 * time.Second

// MinTTL is the shortest lease.
const MinTTL = 100 * time.Millisecond

// Request is any frame that a client sends after the handshake. Its type says
// which of the other fields it carries.
type Request struct {
	Type   Type
	Stream uint32
	Seq    uint64 // rises with each request of a lease, and is kept by a resend

	Owner     uint64
	Locks     []Lock
	Under     []uint64 // owners that cannot go on until this request is answered
	Cancelled uint64   // the Seq of the request to take back
	Token     uint64   // of the grant to release, or 0 for any
	Identity           // only Label, except in TypeOpenLease
	TTL       time.Duration
	Lease     LeaseID
	Filter    *Filter

	borrowing bool
}

func (r *Request) code(c *wire.Codec) {
	wire.Number(c, &r.Seq)
	switch r.Type {
	case TypeOpenLease:
		wire.Number(c, &r.TTL)
		r.Identity.code(c)
	case TypeResumeLease:
		wire.Fixed(c, r.Lease[:])
	case TypeRenew, TypeEndLease, TypeStats:
	case TypeRevoke:
		wire.Text(c, &r.Label)
	case TypeLock, TypeTryLock:
		r.codeLocks(c)
		wire.Text(c, &r.Label)
		wire.List(c, &r.Under, MaxUnder)
		for i := range r.Under {
			wire.Number(c, &r.Under[i])
		}
	case TypeCancel:
		r.codeLocks(c)
		wire.Number(c, &r.Cancelled)
	case TypeUnlock:
		r.codeLocks(c)
		wire.Number(c, &r.Token)
	case TypeWatch:
		r.codeLocks(c)
	case TypeUnlockAll, TypeRollback, TypeCloseOwner:
		wire.Number(c, &r.Owner)
	case TypeHandOver:
		wire.Number(c, &r.Owner)
		wire.Number(c, &r.TTL)
	case TypeAdopt:
		wire.Number(c, &r.Owner)
		wire.Fixed(c, r.Lease[:])
	case TypeList, TypeWaiters, TypeRemove:
		if c.Reading {
			r.Filter = new(Filter)
		}
		r.Filter.code(c)
	default:
		c.Fail(fmt.Errorf("unknown frame type %#02x", uint8(r.Type)))
	}
}

const lockFlagTest = 0x04 // the two bits below it are the scope

func (r *Request) codeLocks(c *wire.Codec) {
	wire.Number(c, &r.Owner)
	// Somewhat too many locks are decoded, so that the refusal can name the limit.
	wire.List(c, &r.Locks, 16*MaxRequestLocks)
	for i := range r.Locks {
		lock := &r.Locks[i]
		if c.Reading && r.Borrows() {
			wire.View(c, &lock.Key)
		} else {
			wire.Text(c, &lock.Key)
		}
		wire.Number(c, &lock.Mode)
		flags := uint8(lock.Scope)
		if lock.Test {
			flags |= lockFlagTest
		}
		if wire.Number(c, &flags); c.Reading {
			lock.Scope, lock.Test = Scope(flags&^lockFlagTest), flags&lockFlagTest != 0
		}
	}
}

// Append appends the request's frame to dst.
func (r *Request) Append(dst []byte) []byte {
	c := beginFrame(dst)
	r.code(&c)
	return endFrame(c.Buf, len(dst), Header{Type: r.Type, Stream: r.Stream})
}

// Decode fills r from a frame, reusing the memory of r.Locks and r.Under. It
// keeps no reference to the frame, and leaves CheckLocks to the caller. It ignores bytes after
// the last field, which a later release may add.
func (r *Request) Decode(frame Frame) error { return r.decode(frame, false) }

// DecodeInPlace is Decode for a server that makes no garbage. If Borrows is then
// true, the key of the only lock is valid only as long as the frame is.
func (r *Request) DecodeInPlace(frame Frame) error { return r.decode(frame, true) }

// Borrows reports whether DecodeInPlace left a key in its frame.
func (r *Request) Borrows() bool { return r.borrowing && len(r.Locks) == 1 }

func (r *Request) decode(frame Frame, borrowing bool) error {
	*r = Request{Type: frame.Type, Stream: frame.Stream, Locks: r.Locks[:0], Under: r.Under[:0], borrowing: borrowing}
	if frame.Stream >= MaxStreams {
		return fmt.Errorf("stream %d exceeds the limit of %d", frame.Stream, MaxStreams-1)
	}
	c := wire.Codec{Buf: frame.Payload, Reading: true}
	r.code(&c)
	return c.Err
}

// Frames from central services to a client.
const (
	TypeDone   Type = 0x38 // Value
	TypeFailed Type = 0x39 // Err
	TypeLease  Type = 0x3a // Lease
	TypePage   Type = 0x58 // Page
	TypeReport Type = 0x59 // Stats
	TypeWanted Type = 0x5a // Event: someone waits for a watched lock
	TypeLost   Type = 0x5b // Event: a lock was removed, or deleted by a promotion
)

// Event tells a holder about one of its locks.
type Event struct {
	Owner uint64
	Key   Key
	Mode  Mode
	Token uint64 // grants with a higher token came later and are not meant
	// Serial numbers the losses of a lease from 1. It is 0 in other events.
	Serial uint64
}

// LossesKept is how many of a lease's latest losses the server can repeat.
const LossesKept = 256

// Reply is any frame that central services send after the handshake.
type Reply struct {
	Type   Type
	Stream uint32
	Seq    uint64 // of the request; 0 in an event

	Value uint64 // a fencing token or a count
	Err   *Error
	Lease LeaseID
	Page  *Page
	Stats *Stats
	Event *Event
}

func allocate[T any](c *wire.Codec, field **T) *T {
	if c.Reading {
		*field = new(T)
	}
	return *field
}

func (r *Reply) code(c *wire.Codec) {
	wire.Number(c, &r.Seq)
	switch r.Type {
	case TypeDone:
		wire.Number(c, &r.Value)
	case TypeFailed, TypeFatal:
		allocate(c, &r.Err).code(c)
	case TypeLease:
		wire.Fixed(c, r.Lease[:])
	case TypePage:
		allocate(c, &r.Page).code(c)
	case TypeReport:
		allocate(c, &r.Stats).code(c)
	case TypeWanted, TypeLost:
		event := allocate(c, &r.Event)
		wire.Number(c, &event.Owner)
		codeKey(c, &event.Key)
		wire.Number(c, &event.Mode)
		wire.Number(c, &event.Token)
		wire.Number(c, &event.Serial)
	default:
		c.Fail(fmt.Errorf("unknown frame type %#02x", uint8(r.Type)))
	}
}

// Append appends the reply's frame to dst.
func (r *Reply) Append(dst []byte) []byte {
	c := beginFrame(dst)
	r.code(&c)
	return endFrame(c.Buf, len(dst), Header{Type: r.Type, Stream: r.Stream})
}

// Decode fills r from a frame and keeps no reference to the frame. It ignores bytes after the last field.
func (r *Reply) Decode(frame Frame) error {
	*r = Reply{Type: frame.Type, Stream: frame.Stream}
	c := wire.Codec{Buf: frame.Payload, Reading: true}
	r.code(&c)
	return c.Err
}
