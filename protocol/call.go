package protocol

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/weft/weft/internal/wire"
)

// The frames of a function port, which follow the handshake. None has flags. The
// client picks each call's stream, from 1 to MaxCalls, and may use it again once
// the call has had its TypeCallResult or TypeCallFailure. Either side skips a
// frame of a type that it does not know.
const (
	// TypeCall carries a CallHead and then the whole input.
	TypeCall Type = 0x60
	// TypeCallOutput carries a piece of the output.
	TypeCallOutput Type = 0x61
	// TypeCallResult carries the last piece.
	TypeCallResult Type = 0x62
	// TypeCallFailure carries a CallError, which voids the pieces before it.
	TypeCallFailure Type = 0x63
	// TypeCallCancel gives up a call, which is then answered at once.
	TypeCallCancel Type = 0x64
	// TypeCallPing is empty. The server sends it back with the same stream, which may be any number.
	TypeCallPing Type = 0x65
	// TypeCallServer carries a CallServer. It is the server's first frame, and follows each change.
	TypeCallServer Type = 0x66
	// TypeCallGoodbye is the server's last frame. No call that is still unanswered has run.
	TypeCallGoodbye Type = 0x67
	// TypeCallExpired says that a call's deadline has passed. If no worker has the call yet, it is answered at once.
	TypeCallExpired Type = 0x68
	// TypeCallTrace carries the Trace of the next TypeCall.
	TypeCallTrace Type = 0x69
)

// The limits of function calls.
const (
	MaxCallPayload = 16 << 20 // of the input, and of the output
	MaxCalls       = 1024     // in flight on one connection
	MaxCallHead    = callTimeoutSize + 3*(2+MaxNameBytes)
)

const callTimeoutSize = 8

// CallHead is what travels with a call's input.
//
//	u64 timeout in nanoseconds, or 0   texts: function, tenant, user
type CallHead[T Text] struct {
	Timeout                time.Duration
	Function, Tenant, User T
	// Trace is no part of the encoded head. AppendCall puts it into a frame of its own.
	Trace Trace
}

// Append appends the encoded head to dst.
func (h *CallHead[T]) Append(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, uint64(h.Timeout))
	return appendText(appendText(appendText(dst, h.Function), h.Tenant), h.User)
}

// Decode reads the head at the start of payload and returns the input after it.
// Strings are copies; slices point into payload.
func (h *CallHead[T]) Decode(payload []byte) (input []byte, err error) {
	if len(payload) < callTimeoutSize {
		return nil, errBadCall
	}
	if h.Timeout, input = time.Duration(binary.LittleEndian.Uint64(payload)), payload[callTimeoutSize:]; h.Timeout < 0 {
		return nil, errBadCall
	}
	for _, into := range [...]*T{&h.Function, &h.Tenant, &h.User} {
		text, rest, ok := cutText(input)
		if !ok || len(text) > MaxNameBytes {
			return nil, errBadCall
		}
		*into, input = T(text), rest
	}
	return input, nil
}

var errBadCall = errors.New("the call's head is malformed, or has a name of more than 255 bytes")

// AppendCall appends a call's frame up to its input, which has the given length and must follow.
func AppendCall(dst []byte, stream uint32, head *CallHead[string], inputLength int) []byte {
	if trace := head.Trace.text; trace != "" {
		dst = append(dst, make([]byte, HeaderSize)...)
		Header{Type: TypeCallTrace, Stream: stream}.Put(dst[len(dst)-HeaderSize:], len(trace))
		dst = append(dst, trace...)
	}
	start := len(dst)
	dst = head.Append(append(dst, make([]byte, HeaderSize)...))
	Header{Type: TypeCall, Stream: stream}.Put(dst[start:], len(dst)-start-HeaderSize+inputLength)
	return dst
}

// CallState says what a client is to do with its connection to a function port.
type CallState uint8

// The states.
const (
	CallsOpen    CallState = 0
	CallsDrained CallState = 1 // the instance is drained or stopping, and runs no new call
	CallsMoving  CallState = 2 // calls still run; open a new connection, and close this one when it is idle
	CallsVacant  CallState = 3 // the instance has no worker, and runs no new call
)

// CallServer describes the instance behind a function port.
type CallServer struct {
	System, Instance string
	State            CallState
	// IdleTimeout is how long the client may send nothing, also while its calls run.
	IdleTimeout time.Duration
}

func (s *CallServer) code(c *wire.Codec) {
	wire.Text(c, &s.System)
	wire.Text(c, &s.Instance)
	wire.Number(c, &s.State)
	wire.Number(c, &s.IdleTimeout)
}

// Append appends the payload to dst.
func (s *CallServer) Append(dst []byte) []byte { return appendCoded(dst, s.code) }

// Decode reads a payload.
func (s *CallServer) Decode(payload []byte) error { return decodeCoded(payload, s.code) }

func appendCoded(dst []byte, code func(*wire.Codec)) []byte {
	c := wire.Codec{Buf: dst}
	code(&c)
	return c.Buf
}

// decodeCoded ignores bytes after the last field, which a later version may add.
func decodeCoded(payload []byte, code func(*wire.Codec)) error {
	c := wire.Codec{Buf: payload, Reading: true}
	code(&c)
	return c.Err
}

const linkCallFixedSize = 12

// AppendLinkCall appends the start of a TypeLinkCall, which the payload of a TypeCall completes.
//
//	u32 size of all this   u32 serial   u32 length of the whole payload   text: the name of the caller's token
func AppendLinkCall(dst []byte, caller string) []byte {
	start := len(dst)
	dst = appendText(append(dst, make([]byte, linkCallFixedSize)...), caller)
	binary.LittleEndian.PutUint32(dst[start:], uint32(len(dst)-start))
	return dst
}

// AddLinkCallTrace extends what AppendLinkCall made by the payload of a TypeCallTrace, as a text. An older worker skips it.
func AddLinkCallTrace(start, trace []byte) []byte {
	start = appendText(start, trace)
	binary.LittleEndian.PutUint32(start, uint32(len(start)))
	return start
}

// LinkCallTrace returns the trace in a payload that CutLinkCall has accepted.
func LinkCallTrace(payload []byte) Trace {
	_, rest, _ := cutText(payload[linkCallFixedSize:binary.LittleEndian.Uint32(payload)])
	trace, _, _ := cutText(rest)
	return receivedTrace(string(trace))
}

// SetLinkCallLength notes how long a TypeLinkCall is in all its frames.
func SetLinkCallLength(start []byte, length int) {
	binary.LittleEndian.PutUint32(start[8:], uint32(length))
}

// LinkCallLength returns what to allocate for the TypeLinkCall that has this start.
func LinkCallLength(start []byte) int {
	if len(start) < linkCallFixedSize {
		return 0
	}
	return min(int(binary.LittleEndian.Uint32(start[8:])), 2*MaxCallPayload)
}

// CutLinkCall splits the payload of a TypeLinkCall.
func CutLinkCall(payload []byte) (serial uint32, caller, call []byte, err error) {
	if len(payload) >= linkCallFixedSize {
		if size := int(binary.LittleEndian.Uint32(payload)); linkCallFixedSize <= size && size <= len(payload) {
			if caller, _, ok := cutText(payload[linkCallFixedSize:size]); ok {
				return binary.LittleEndian.Uint32(payload[4:]), caller, payload[size:], nil
			}
		}
	}
	return 0, nil, nil, errBadCall
}

// SetCallTimeout changes the timeout in the payload of a TypeCall.
func SetCallTimeout(call []byte, timeout time.Duration) {
	binary.LittleEndian.PutUint64(call, uint64(timeout))
}
