package protocol

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/weft/weft/internal/wire"
)

// The frames of a connection for sessions, which lives under a lease that another connection
// renews. None has flags, and all are on stream 0. Bytes after a frame's last field are ignored.
const (
	// TypeOpenSessions follows the handshake with a SessionOpening. The server sends it back empty.
	TypeOpenSessions Type = 0xb0
	// TypeSessionPing is empty. The server sends it back at once.
	TypeSessionPing    Type = 0xb1
	TypeSessionRequest Type = 0xb2
	TypeSessionReply   Type = 0xb3
)

const (
	// MaxSessionValues bounds the encoded values of one session.
	MaxSessionValues = 1 << 20
	// MaxSessionsHeld bounds the sessions that one connection holds or waits for.
	MaxSessionsHeld = 1 << 20
)

// SessionKey names a session within its application, for all its life. It is a 63-bit hash that
// gives no part of an ID away, and is never 0.
type SessionKey int64

// String returns the handle under which a session is listed.
func (k SessionKey) String() string { return fmt.Sprintf("%016x", int64(k)) }

// MarshalText is String.
func (k SessionKey) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText reads a handle.
func (k *SessionKey) UnmarshalText(text []byte) error {
	number, err := strconv.ParseUint(string(text), 16, 63)
	if *k = SessionKey(number); err != nil || len(text) != 16 || number == 0 {
		return errors.New("that is not the handle of a session, which is 16 hexadecimal digits as weft sessions shows them")
	}
	return nil
}

// Session is the whole state of one. Times are Unix milliseconds.
type Session struct {
	User    string
	Created int64
	Used    int64
	Expires int64
	Issued  int64    // when it got its present ID
	Digest  [32]byte // of that ID
	Former  [8]byte  // the start of the previous ID's digest
	Stamp   uint64   // random for each write, so that a writer can recognise its own
	Values  string
}

// CheckSessionUser reports why a session cannot have this user.
func CheckSessionUser(user string) error {
	if len(user) > MaxNameBytes || !utf8.ValidString(user) || strings.ContainsRune(user, 0) {
		return fmt.Errorf("a session's user must be UTF-8 of at most %d bytes, none of them zero", MaxNameBytes)
	}
	return nil
}

func codeSession(c *wire.Codec, session **Session) {
	present := *session != nil
	if wire.Bool(c, &present); !present {
		return
	} else if c.Reading {
		*session = new(Session)
	}
	s := *session
	wire.Text(c, &s.User)
	for _, moment := range [...]*int64{&s.Created, &s.Used, &s.Expires, &s.Issued} {
		wire.Number(c, moment)
	}
	wire.Fixed(c, s.Digest[:])
	wire.Fixed(c, s.Former[:])
	wire.Number(c, &s.Stamp)
	if wire.Text(c, &s.Values); !c.Reading {
		return
	}
	if err := CheckSessionUser(s.User); err != nil {
		c.Fail(err)
	} else if len(s.Values) > MaxSessionValues {
		c.Fail(fmt.Errorf("a session of %d bytes exceeds the limit of %d", len(s.Values), MaxSessionValues))
	}
}

// SessionOpening turns a connection into one for an application's sessions. A lease has one such connection.
type SessionOpening struct {
	Lease LeaseID
	App   string // a worker's token overrides it
}

func (o *SessionOpening) code(c *wire.Codec) {
	wire.Fixed(c, o.Lease[:])
	wire.Text(c, &o.App)
}

// Append appends the frame to dst.
func (o *SessionOpening) Append(dst []byte) []byte {
	return AppendFrame(dst, Header{Type: TypeOpenSessions}, appendCoded(nil, o.code))
}

// Decode reads a payload.
func (o *SessionOpening) Decode(payload []byte) error { return decodeCoded(payload, o.code) }

// SessionOp is what a SessionRequest asks for.
type SessionOp uint8

// The operations. Those from SessionWrite on are for the holder of the key.
const (
	// SessionForget gives up all that the lease holds. It comes first on a connection. With Seq 0 it has no reply.
	SessionForget SessionOp = 1
	// SessionTake waits until the key is the caller's, whether it has a session or not. The reply has the session.
	SessionTake SessionOp = 2
	// SessionRelease gives the key up, and has no reply.
	SessionRelease SessionOp = 3
	// SessionWrite stores Session, or without one ends the session and its locks.
	SessionWrite SessionOp = 4
	// SessionLock tries to take Lock, with Label, for the session's lifetime. The reply has the token.
	SessionLock SessionOp = 5
	// SessionUnlock releases Lock, if the session has it.
	SessionUnlock SessionOp = 6
)

// SessionRequest comes from a worker.
type SessionRequest struct {
	Seq     uint64 // above 0 if there is a reply
	Op      SessionOp
	Key     SessionKey
	Session *Session
	Lock    Lock // only its key and mode
	Label   string
}

func (r *SessionRequest) code(c *wire.Codec) {
	wire.Number(c, &r.Seq)
	wire.Number(c, &r.Op)
	wire.Number(c, &r.Key)
	switch r.Op {
	case SessionForget, SessionTake, SessionRelease:
	case SessionWrite:
		codeSession(c, &r.Session)
	case SessionLock, SessionUnlock:
		codeKey(c, &r.Lock.Key)
		wire.Number(c, &r.Lock.Mode)
		wire.Text(c, &r.Label)
	default:
		c.Fail(fmt.Errorf("%d is no operation on sessions", r.Op))
	}
	if c.Reading && r.Key == 0 && r.Op != SessionForget {
		c.Fail(errors.New("the key of a session cannot be 0"))
	}
}

// Append appends the frame to dst.
func (r *SessionRequest) Append(dst []byte) []byte {
	c := beginFrame(dst)
	r.code(&c)
	return sealDaemonFrame(c.Buf, len(dst), TypeSessionRequest)
}

// Decode reads a payload.
func (r *SessionRequest) Decode(payload []byte) error { return decodeCoded(payload, r.code) }

// SessionReply answers the request with its Seq. With Seq 0 it is a recall, which asks the holder to release the key.
type SessionReply struct {
	Seq     uint64
	Key     SessionKey
	Session *Session
	Token   uint64
	Err     *Error
	Doubt   bool // with Err: the write may have been stored, and only a new take can tell
}

func (r *SessionReply) code(c *wire.Codec) {
	wire.Number(c, &r.Seq)
	wire.Number(c, &r.Key)
	codeSession(c, &r.Session)
	wire.Number(c, &r.Token)
	failed := r.Err != nil
	if wire.Bool(c, &failed); failed {
		if c.Reading {
			r.Err = new(Error)
		}
		r.Err.code(c)
		wire.Bool(c, &r.Doubt)
	}
}

// Append appends the frame to dst.
func (r *SessionReply) Append(dst []byte) []byte {
	c := beginFrame(dst)
	r.code(&c)
	return sealDaemonFrame(c.Buf, len(dst), TypeSessionReply)
}

// Decode reads a payload.
func (r *SessionReply) Decode(payload []byte) error { return decodeCoded(payload, r.code) }
