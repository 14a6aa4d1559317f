package protocol

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/weft/weft/internal/wire"
)

// Frames from a client to the message server. A connection on which the first frame
// after the handshake is TypeOpenMessages carries only these. Their only flag is FlagTraced.
// The client numbers streams, from 1.
const (
	TypeOpenMessages Type = 0x70 // Lease
	TypeSubscribe    Type = 0x71 // Name, of a topic
	TypeJoin         Type = 0x72 // Inbox, Member
	TypeWatchMembers Type = 0x73 // Loads
	TypeUpdate       Type = 0x74 // Member, on the stream of its TypeJoin
	TypeCloseStream  Type = 0x75
	TypeConsumed     Type = 0x76 // Count, the cost of frames that the subscriber is done with
	TypeAnnounced    Type = 0x77 // every member of the lease has joined again
	TypeSend         Type = 0x78 // To, Tenant, User, Count, Body: packed messages
	TypeAsk          Type = 0x79 // To, Tenant, User, Name (of a function, or empty), Timeout, Body
	TypeCancelAsk    Type = 0x7a
	TypeRespond      Type = 0x7b // ID, Failure, Body
	TypeSync         Type = 0x7c // answered by TypeAccepted when all before it has been taken
)

// Frames from the message server to a client.
const (
	TypeOpened   Type = 0x80 // Name, the system's ID
	TypeAccepted Type = 0x81 // Count, of receivers if it answers a TypeSend
	TypeRefused  Type = 0x82 // Refusal; the stream is closed
	TypeMessages Type = 0x83 // To, From, Tenant, User, Count, Body: packed messages
	TypeAsked    Type = 0x84 // To, From, Tenant, User, ID, Name, Timeout, Body
	TypeMissed   Type = 0x85 // Count, of messages dropped at this place
	TypeAnswer   Type = 0x86 // From, Count (of answers still to come), Away, Failure, Body
	TypeWithdraw Type = 0x87 // ID, of a TypeAsked that nobody waits for any more
	TypeCredit   Type = 0x88 // Count, the cost of TypeSend frames that no longer fill the window
	TypePush     Type = 0x89 // Name, Body, on the stream of an instance
)

// FlagTraced says that a Trace follows User. It is sent only to a peer whose
// TypeOpenMessages or TypeOpened had Traces, as any other takes it for an error.
const FlagTraced Flags = 0x01

// The limits of messages.
const (
	MaxMessage       = 4 << 20 // the data of a message, a request or a reply
	MaxMessageFrame  = MaxMessage + 16<<10
	MaxSubscriptions = 65536 // subscriptions, members and watches of one connection
	MaxAsks          = 4096  // requests in flight on one connection
	// MessageWindow is the cost that a sender may have without TypeCredit, and a subscriber without
	// TypeConsumed, before the next frame waits.
	MessageWindow = 1 << 20
)

// MessageCost is what a frame of count messages in so many bytes of Body takes of a window.
func MessageCost(count, bytes int) int { return 256 + 32*count + bytes }

// Sender is who sent a message or an answer, as the server knows it.
type Sender struct {
	Token  string // its name; empty for central services themselves
	Member string // the first name under which the sender's connection joined, if any
}

// MessageFrame is any frame of the message server. Its type says which of the other fields it carries.
type MessageFrame struct {
	Type   Type
	Stream uint32

	Lease        LeaseID
	To           Address
	From         Sender
	Tenant, User string
	Trace        Trace
	Traces       bool // the side that opens or answers knows FlagTraced
	Name         string
	Timeout      time.Duration // 0 means none
	ID           uint64
	Count        int
	Inbox        bool // the member takes messages
	Loads        bool // the watcher wants EventLoads
	Away         bool // the receiver is a member, but not connected just now
	Member       *Member
	Refusal      *Error
	Failure      *CallError
	Body         []byte // the rest of the payload
}

func codeName(c *wire.Codec, name *string) {
	if wire.Text(c, name); len(*name) > MaxNameBytes && c.Reading {
		c.Fail(fmt.Errorf("a name has more than %d bytes", MaxNameBytes))
	}
}

func (f *MessageFrame) codeEnvelope(c *wire.Codec, flags Flags) {
	wire.Number(c, &f.To.Kind)
	codeName(c, &f.To.Name)
	if f.Type >= TypeOpened {
		f.codeSender(c)
	}
	codeName(c, &f.Tenant)
	if codeName(c, &f.User); flags == FlagTraced {
		f.Trace.code(c)
	}
}

func (f *MessageFrame) hasEnvelope() bool {
	return f.Type == TypeSend || f.Type == TypeMessages || f.Type == TypeAsk || f.Type == TypeAsked
}

// codeTraces codes a byte that an earlier version neither sends nor looks at.
func (f *MessageFrame) codeTraces(c *wire.Codec) {
	if c.Reading && len(c.Buf) > 0 && c.Buf[0] == 1 || f.Traces {
		wire.Bool(c, &f.Traces)
	}
}

func (f *MessageFrame) codeSender(c *wire.Codec) {
	wire.Text(c, &f.From.Token)
	wire.Text(c, &f.From.Member)
}

func (f *MessageFrame) codeFailure(c *wire.Codec) {
	failed := f.Failure != nil
	if wire.Bool(c, &failed); failed {
		allocate(c, &f.Failure).code(c)
	}
}

// codeCount takes a fixed four bytes, so that a sender can add messages to a frame.
func (f *MessageFrame) codeCount(c *wire.Codec) {
	var count [4]byte
	binary.LittleEndian.PutUint32(count[:], uint32(f.Count))
	if wire.Fixed(c, count[:]); c.Reading {
		f.Count = int(binary.LittleEndian.Uint32(count[:]))
	}
}

func (f *MessageFrame) code(c *wire.Codec, flags Flags) {
	switch f.Type {
	case TypeOpenMessages:
		wire.Fixed(c, f.Lease[:])
		f.codeTraces(c)
	case TypeOpened:
		codeName(c, &f.Name)
		f.codeTraces(c)
	case TypeSubscribe, TypePush:
		codeName(c, &f.Name)
	case TypeJoin:
		wire.Bool(c, &f.Inbox)
		allocate(c, &f.Member).code(c)
	case TypeUpdate:
		allocate(c, &f.Member).code(c)
	case TypeWatchMembers:
		wire.Bool(c, &f.Loads)
	case TypeConsumed, TypeAccepted, TypeMissed, TypeCredit:
		wire.Number(c, &f.Count)
	case TypeSend, TypeMessages:
		f.codeEnvelope(c, flags)
		f.codeCount(c)
	case TypeAsk, TypeAsked:
		if f.codeEnvelope(c, flags); f.Type == TypeAsked {
			wire.Number(c, &f.ID)
		}
		codeName(c, &f.Name)
		wire.Number(c, &f.Timeout)
	case TypeRespond:
		wire.Number(c, &f.ID)
		f.codeFailure(c)
	case TypeAnswer:
		f.codeSender(c)
		wire.Number(c, &f.Count)
		wire.Bool(c, &f.Away)
		f.codeFailure(c)
	case TypeWithdraw:
		wire.Number(c, &f.ID)
	case TypeRefused:
		allocate(c, &f.Refusal).code(c)
	case TypeCloseStream, TypeAnnounced, TypeCancelAsk, TypeSync:
	default:
		c.Fail(fmt.Errorf("unknown frame type %#02x", uint8(f.Type)))
	}
}

// AppendHead appends the frame up to its Body, which must follow.
func (f *MessageFrame) AppendHead(dst []byte) []byte {
	header := Header{Type: f.Type, Stream: f.Stream}
	if f.Trace.Valid() && f.hasEnvelope() {
		header.Flags = FlagTraced
	}
	c := beginFrame(dst)
	f.code(&c, header.Flags)
	header.Put(c.Buf[len(dst):], len(c.Buf)-len(dst)-HeaderSize+len(f.Body))
	return c.Buf
}

// Append appends the whole frame to dst.
func (f *MessageFrame) Append(dst []byte) []byte { return append(f.AppendHead(dst), f.Body...) }

// Decode fills f from a frame. Only Body points into it.
func (f *MessageFrame) Decode(frame Frame) error {
	*f = MessageFrame{Type: frame.Type, Stream: frame.Stream}
	if frame.Flags != 0 && (frame.Flags != FlagTraced || !f.hasEnvelope()) {
		return fmt.Errorf("unknown frame flags %#02x", uint8(frame.Flags))
	}
	c := wire.Codec{Buf: frame.Payload, Reading: true}
	f.code(&c, frame.Flags)
	if f.Body = c.Buf; c.Err != nil {
		return c.Err
	}
	if f.Type == TypeSend {
		return checkPacked(f.Body, f.Count)
	}
	if len(f.Body) > MaxMessage && f.Type != TypeMessages {
		return fmt.Errorf("%d bytes of data exceed the limit of %d", len(f.Body), MaxMessage)
	}
	return nil
}

// PackMessage appends one message to the Body of a TypeSend or TypeMessages.
func PackMessage(body, data []byte) []byte {
	return append(binary.AppendUvarint(body, uint64(len(data))), data...)
}

// UnpackMessage cuts the first message from a Body. It reports false if that is malformed.
func UnpackMessage(body []byte) (data, rest []byte, ok bool) {
	length, size := binary.Uvarint(body)
	if size <= 0 || length > uint64(len(body)-size) || length > MaxMessage {
		return nil, nil, false
	}
	end := size + int(length)
	return body[size:end:end], body[end:], true
}

// SealSend completes a TypeSend to which messages were added after AppendHead made headLength bytes of it.
func SealSend(frame []byte, headLength, count int) {
	binary.LittleEndian.PutUint32(frame, uint32(len(frame)-HeaderSize))
	binary.LittleEndian.PutUint32(frame[headLength-4:], uint32(count))
}

var errBadPacking = errors.New("the messages of a frame do not match its length and count, or one is too large")

func checkPacked(body []byte, count int) error {
	for ; len(body) > 0; count-- {
		var ok bool
		if _, body, ok = UnpackMessage(body); !ok {
			return errBadPacking
		}
	}
	if count != 0 {
		return errBadPacking
	}
	return nil
}

// ReadMessageHeader reads a frame's header and returns the length of the payload that follows,
// so that the caller can read a large one straight to where it will stay.
func ReadMessageHeader(r *bufio.Reader) (Header, int, error) {
	raw, err := r.Peek(HeaderSize)
	if err != nil {
		return Header{}, 0, err
	}
	header, length := CutHeader(raw)
	if length > MaxMessageFrame {
		return header, 0, &FrameTooLargeError{Length: length, Limit: MaxMessageFrame}
	}
	_, err = r.Discard(HeaderSize)
	return header, int(length), err
}
