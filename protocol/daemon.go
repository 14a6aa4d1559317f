package protocol

import (
	"strconv"
	"time"

	"github.com/weft/weft/internal/wire"
)

// The frames of a connection for daemons, which lives under a lease that another connection
// renews. None has flags, and all are on stream 0. Bytes after a frame's last field are ignored.
const (
	// TypeOpenDaemons follows the handshake with a DaemonOpening. The server sends it back empty.
	TypeOpenDaemons Type = 0xa0
	// TypeDaemonPing is empty. The server sends it back at once.
	TypeDaemonPing Type = 0xa1
	// TypeDaemonRequest carries a DaemonRequest, which one TypeDaemonReply answers.
	TypeDaemonRequest Type = 0xa2
	TypeDaemonReply   Type = 0xa3

	// TypeDaemonHost carries a worker's DaemonHost: first, and again when it begins to leave.
	TypeDaemonHost Type = 0xa4
	// TypeDaemonEvent carries a DaemonEvent to a worker, and TypeDaemonResult a DaemonResult from it.
	TypeDaemonEvent  Type = 0xa5
	TypeDaemonResult Type = 0xa6
	// TypeDaemonSync is empty. The server sends it back once all that came before is committed.
	TypeDaemonSync Type = 0xa7
)

// The limits of daemons. Those that an operator can change belong to the server.
const (
	MaxDaemonMessage  = 1 << 20   // a message or a reply, as PCP
	MaxDaemonParams   = 64 << 10  // start parameters, as PCP
	MaxDaemonState    = 1 << 20   // the names, values and body of saved state
	MaxDaemonTimers   = 1024      // of one daemon
	MaxDaemonTimerSum = 256 << 10 // the messages of all its timers, as PCP
	MaxDaemonTopics   = 256       // of one daemon
	MaxDaemonSends    = 1 << 16   // of one event
	MaxDaemonEffects  = 8 << 20   // the sends and timers of one event
	MaxDaemonClasses  = 1024      // of one application; the same for its autostarts
	MaxDaemonRequests = 4096      // in flight on one connection
	MaxDaemonAddress  = 1024
	MaxDaemonReason   = 4 << 10
	MaxDaemonStack    = 16 << 10

	// MaxDaemonStateText allows for escaping every byte of the state, and for its framing.
	MaxDaemonStateText = 2*MaxDaemonState + 64<<10

	maxDaemonPayload = 16 << 20
)

// AllowDaemonFrames raises the limit on frames to that of a connection for daemons.
func (r *Reader) AllowDaemonFrames() { r.limit = maxDaemonPayload }

// AppendDaemonSignal appends a frame that has no payload.
func AppendDaemonSignal(dst []byte, kind Type) []byte {
	return AppendFrame(dst, Header{Type: kind}, nil)
}

func sealDaemonFrame(buf []byte, start int, kind Type) []byte {
	Header{Type: kind}.Put(buf[start:], len(buf)-start-HeaderSize)
	return buf
}

// DaemonOpening turns a connection into one for daemons.
type DaemonOpening struct {
	Lease LeaseID
	Hosts bool // it runs daemons; otherwise it makes requests. A lease has one connection of each kind
}

func (o *DaemonOpening) code(c *wire.Codec) {
	wire.Fixed(c, o.Lease[:])
	wire.Bool(c, &o.Hosts)
}

// Append appends the frame to dst.
func (o *DaemonOpening) Append(dst []byte) []byte {
	return AppendFrame(dst, Header{Type: TypeOpenDaemons}, appendCoded(nil, o.code))
}

// Decode reads a payload.
func (o *DaemonOpening) Decode(payload []byte) error { return decodeCoded(payload, o.code) }

// DaemonOp is what a DaemonRequest asks for.
type DaemonOp uint8

// The operations, with the fields that they use besides Target.
const (
	DaemonOpStart   DaemonOp = 1  // Target is a class; Name; Data is the parameters
	DaemonOpSend    DaemonOp = 2  // Data; Wait
	DaemonOpStop    DaemonOp = 3  // Wait
	DaemonOpRestart DaemonOp = 4  // Wait
	DaemonOpDiscard DaemonOp = 5  //
	DaemonOpRetry   DaemonOp = 6  // Name is a parked message's ID, or empty for all
	DaemonOpDrop    DaemonOp = 7  // the same
	DaemonOpFind    DaemonOp = 8  //
	DaemonOpList    DaemonOp = 9  // Target is a class and Name an application, or empty; After; Limit; Data is empty or DaemonPageInFields
	DaemonOpShow    DaemonOp = 10 //
	DaemonOpParked  DaemonOp = 11 // After; Limit
)

// DaemonRequest is a call of the manager. The server keeps the outcome of each slot's last change
// for as long as the lease lasts, so a request that is sent again with its Slot and Seq takes effect once.
type DaemonRequest struct {
	Slot uint32 // below MaxDaemonRequests
	Seq  uint64 // rises with each request
	Key  string // an idempotency key, which takes the place of Slot and Seq in that

	Op           DaemonOp
	Target, Name string
	Tenant, User string
	Wait         bool // answer when the daemon has handled it, not when it is stored
	After        uint64
	Limit        int
	Data         []byte
	Trace        Trace
}

func (r *DaemonRequest) code(c *wire.Codec) {
	wire.Number(c, &r.Slot)
	wire.Number(c, &r.Seq)
	wire.Text(c, &r.Key)
	wire.Number(c, &r.Op)
	wire.Text(c, &r.Target)
	wire.Text(c, &r.Name)
	wire.Text(c, &r.Tenant)
	wire.Text(c, &r.User)
	wire.Bool(c, &r.Wait)
	wire.Number(c, &r.After)
	wire.Number(c, &r.Limit)
	wire.Bytes(c, &r.Data)
	r.Trace.codeLast(c)
}

// Append appends the frame to dst.
func (r *DaemonRequest) Append(dst []byte) []byte {
	c := beginFrame(dst)
	r.code(&c)
	return sealDaemonFrame(c.Buf, len(dst), TypeDaemonRequest)
}

// Decode reads a payload, and keeps none of its memory.
func (r *DaemonRequest) Decode(payload []byte) error {
	c := wire.Codec{Buf: payload, Reading: true}
	r.code(&c)
	return c.Err
}

// Check returns why the request is too large to be made, or nil.
func (r *DaemonRequest) Check() *DaemonError {
	switch {
	case r.Op == DaemonOpStart && len(r.Data) > MaxDaemonParams:
		return DaemonErrorf(DaemonTooLarge, "the start parameters have %d bytes; the limit is %d", len(r.Data), MaxDaemonParams)
	case len(r.Data) > MaxDaemonMessage:
		return DaemonErrorf(DaemonTooLarge, "the message has %d bytes; the limit is %d", len(r.Data), MaxDaemonMessage)
	case len(r.Target) > MaxDaemonAddress:
		return DaemonErrorf(DaemonBadInput, "%.80q... is too long for the name of a daemon or a class", r.Target)
	case max(len(r.Name), len(r.Key), len(r.Tenant), len(r.User)) > MaxNameBytes:
		return DaemonErrorf(DaemonBadInput, "a name, a key, a tenant and a user have at most %d bytes each", MaxNameBytes)
	}
	return nil
}

// DaemonOutcome is the answer to a request.
type DaemonOutcome struct {
	Err    *DaemonError
	ID     string // of the daemon
	Number uint64 // of the message in its mailbox, or how many were retried or dropped
	Data   []byte // a daemon's reply as PCP, or a listing as JSON or in fields
}

// Code writes or reads the fields.
func (o *DaemonOutcome) Code(c *wire.Codec) {
	if wire.Present(c, &o.Err) {
		o.Err.code(c)
	}
	wire.Text(c, &o.ID)
	wire.Number(c, &o.Number)
	wire.Bytes(c, &o.Data)
}

// DaemonReply brings the outcome of the request with its Slot and Seq.
type DaemonReply struct {
	Slot uint32
	Seq  uint64
	DaemonOutcome
}

func (r *DaemonReply) code(c *wire.Codec) {
	wire.Number(c, &r.Slot)
	wire.Number(c, &r.Seq)
	r.Code(c)
}

// Append appends the frame to dst.
func (r *DaemonReply) Append(dst []byte) []byte {
	c := beginFrame(dst)
	r.code(&c)
	return sealDaemonFrame(c.Buf, len(dst), TypeDaemonReply)
}

// Decode reads a payload, and keeps none of its memory.
func (r *DaemonReply) Decode(payload []byte) error {
	c := wire.Codec{Buf: payload, Reading: true}
	r.code(&c)
	return c.Err
}

// DaemonMessageID returns the ID of a daemon's message or timer.
func DaemonMessageID(daemon string, number uint64) string {
	var digits [20]byte
	return daemon + "-" + string(strconv.AppendUint(digits[:0], number, 10))
}

// DaemonTime is microseconds since 1970, or 0 for no time.
type DaemonTime int64

// DaemonTimeOf rounds up, so that a timer is never early.
func DaemonTimeOf(t time.Time) DaemonTime {
	return DaemonTime(max(1, t.Add(time.Microsecond-1).UnixMicro()))
}

// Time returns it in UTC.
func (t DaemonTime) Time() time.Time { return time.UnixMicro(int64(t)).UTC() }

// Add returns the time that is d later.
func (t DaemonTime) Add(d time.Duration) DaemonTime { return t + DaemonTime(d.Microseconds()) }
