package enqueue

import (
	"time"

	"github.com/weft/weft/internal/wire"
	"github.com/weft/weft/protocol"
)

// A record is the changes of one operation, one after another; an epoch is
// whole records. Each change gives a state, not a difference, so it can be
// applied to a snapshot that already holds it. A change is its kind and then
// these fields, coded as docs/protocol.md describes; "lease" is a lease's number.
//
//	lease         lease, ID (16 bytes), TTL, label, host, pid, token name,
//	              detached, durable, key (16 bytes) and digest of the call that opened it
//	end           lease
//	entry         lease, owner, key, mode, counts; unless they are 0, also token, since, label
//	answer        lease, stream, seq, value
//	keyed answer  lease, key (16 bytes), digest, value
//	revoked       token name
//	horizon       token ceiling, longest unsynced TTL, what is left of the wait after a power cut
//	loss          lease, owner, key, mode, token, serial
//	adoption      lease, stream, seq, ID (16 bytes) and TTL of the adopted lease
//	clock         the sum of all ticks, the highest number of a lease
//	expiry        lease, its end on that clock, or 0 if it has been renewed since the last tick
//
// Only a cluster logs the last two. A new kind or field needs a new format version of the journal and of a cluster's entries.
const (
	changeLease       uint8 = 1
	changeEnd         uint8 = 2
	changeEntry       uint8 = 3
	changeAnswer      uint8 = 4
	changeKeyedAnswer uint8 = 5
	changeRevoked     uint8 = 6
	changeHorizon     uint8 = 7
	changeLoss        uint8 = 8
	changeAdoption    uint8 = 9
	changeClock       uint8 = 10
	changeExpiry      uint8 = 11
)

const maxScratch = 1 << 20

// begin starts a change and returns the codec for its other fields.
func (b *Batch) begin(kind uint8, l *Lease) *wire.Codec {
	c := &b.record
	c.Buf = append(c.Buf, kind)
	if l != nil {
		b.Durable = b.Durable || l.durable
		wire.Number(c, &l.number)
	}
	return c
}

// log appends the changes recorded in the batch as one record.
func (t *Table) log(b *Batch) {
	if len(b.record.Buf) > 0 {
		t.changes.append(b.record.Buf)
		b.Changed = true
	}
	if b.record.Buf = b.record.Buf[:0]; cap(b.record.Buf) > maxScratch {
		b.record.Buf = nil
	}
}

func (l *Lease) code(c *wire.Codec) {
	wire.Fixed(c, l.ID[:])
	wire.Number(c, &l.TTL)
	wire.Text(c, &l.Label)
	wire.Text(c, &l.Host)
	wire.Number(c, &l.PID)
	wire.Text(c, &l.Credential)
	wire.Bool(c, &l.Detached)
	wire.Bool(c, &l.durable)
	wire.Fixed(c, l.OpenedBy.Key[:])
	wire.Number(c, &l.OpenedBy.Seq)
}

func (b *Batch) recordLease(l *Lease) {
	l.code(b.begin(changeLease, l))
}

func (b *Batch) recordEnd(l *Lease) { b.begin(changeEnd, l) }

// entryState is an entry as it is logged.
type entryState struct {
	owner, token uint64
	key          protocol.Key
	mode         protocol.Mode
	count        counts
	sinceMilli   int64
	label        string
}

func (s *entryState) code(c *wire.Codec) {
	wire.Number(c, &s.owner)
	wire.Text(c, &s.key)
	wire.Number(c, &s.mode)
	if wire.Number(c, &s.count); s.count != 0 {
		wire.Number(c, &s.token)
		wire.Number(c, &s.sinceMilli)
		wire.Text(c, &s.label)
	}
}

func (b *Batch) recordEntry(e *entry, token uint64, count counts) {
	var state entryState // field by field, since a literal would be built and then copied
	state.owner, state.key, state.mode, state.count = e.owner, e.key, e.mode, count
	state.token, state.sinceMilli, state.label = token, max(0, e.sinceMilli), e.label
	state.code(b.begin(changeEntry, e.lease))
}

func codeAnswer(c *wire.Codec, kind uint8, call *Call, value *uint64) {
	if kind == changeKeyedAnswer {
		wire.Fixed(c, call.Key[:])
	} else {
		wire.Number(c, &call.Stream)
	}
	wire.Number(c, &call.Seq)
	wire.Number(c, value)
}

func (b *Batch) recordAnswer(l *Lease, call Call, value uint64) {
	kind := changeAnswer
	if call.keyed() {
		kind = changeKeyedAnswer
	}
	codeAnswer(b.begin(kind, l), kind, &call, &value)
}

func codeLoss(c *wire.Codec, event *protocol.Event) {
	wire.Number(c, &event.Owner)
	wire.Text(c, &event.Key)
	wire.Number(c, &event.Mode)
	wire.Number(c, &event.Token)
	wire.Number(c, &event.Serial)
}

func (a *adoption) code(c *wire.Codec, stream *uint32) {
	wire.Number(c, stream)
	wire.Number(c, &a.seq)
	wire.Fixed(c, a.from[:])
	wire.Number(c, &a.ttl)
}

func (b *Batch) recordAdoption(l *Lease, stream uint32, a adoption) {
	a.code(b.begin(changeAdoption, l), &stream)
}

func (b *Batch) recordLoss(l *Lease, event protocol.Event) {
	codeLoss(b.begin(changeLoss, l), &event)
}

func (b *Batch) recordRevoked(credential string) {
	wire.Text(b.begin(changeRevoked, nil), &credential)
}

// horizon is what a server must know after a power cut.
type horizon struct {
	ceiling                 uint64
	unsyncedTTL, recovering time.Duration
}

func (h *horizon) code(c *wire.Codec) {
	wire.Number(c, &h.ceiling)
	wire.Number(c, &h.unsyncedTTL)
	wire.Number(c, &h.recovering)
}

func (b *Batch) recordHorizon(h horizon) {
	h.code(b.begin(changeHorizon, nil))
}
