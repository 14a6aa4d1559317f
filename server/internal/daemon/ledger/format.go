package ledger

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/weft/weft/internal/wire"
	"github.com/weft/weft/protocol"
)

// This file is the stored format. A batch's records, and an image, are
//
//	u8 version   record...
//	record:      text key   u32 length   body
//
// A key is "d" and a daemon's ID, or "s" and a sender's in hex. An empty body removes what the key
// names. Any other is a change to it, as the methods named code have it, in the fields of package
// wire. An image is one record: the change from nothing.
const formatVersion = 1

const (
	daemonPrefix = "d"
	senderPrefix = "s"
)

// record is a daemon or a sender.
type record interface {
	books() *entry
	// code writes the changes since sealed, or with whole everything. Reading applies either.
	code(c *wire.Codec, whole bool)
	sealed()
}

func (e *entry) books() *entry { return e }

func writeRecord(c *wire.Codec, r record, whole bool) {
	e := r.books()
	wire.Text(c, &e.key)
	c.Buf = append(c.Buf, 0, 0, 0, 0)
	body := len(c.Buf)
	if !e.removed {
		r.code(c, whole)
	}
	binary.LittleEndian.PutUint32(c.Buf[body-4:], uint32(len(c.Buf)-body))
}

func cutRecord(data []byte) (key string, body, rest []byte, err error) {
	var length [4]byte
	c := wire.Codec{Buf: data, Reading: true}
	wire.Text(&c, &key)
	wire.Fixed(&c, length[:])
	n := uint64(binary.LittleEndian.Uint32(length[:]))
	if c.Err != nil || n > uint64(len(c.Buf)) {
		return "", nil, nil, wire.ErrShort
	}
	return key, c.Buf[:n], c.Buf[n:], nil
}

func (d *Daemon) sealed() {
	d.changed, d.parts = false, 0
	d.Mailbox.dropped, d.Mailbox.fresh, d.Parked.dropped, d.Parked.fresh = 0, 0, 0, 0
}

func (d *Daemon) code(c *wire.Codec, whole bool) {
	parts := d.parts
	if whole {
		parts = allParts
	} else if d.Mailbox.changed() || d.Parked.changed() {
		parts |= partQueues
	}
	if wire.Number(c, &parts); parts > allParts {
		c.Fail(errors.New("a record has parts that this version does not know"))
	}
	d.Progress.code(c)
	if parts&PartCharter != 0 {
		d.Charter.code(c)
	}
	if parts&PartHolder != 0 {
		wire.Fixed(c, d.Holder[:])
	}
	if parts&PartFailure != 0 {
		protocol.CodeDaemonFailure(c, &d.Failure)
	}
	if parts&PartSaved != 0 {
		wire.Bytes(c, &d.Saved)
	}
	if parts&PartTimers != 0 {
		wire.Each(c, &d.Timers, protocol.MaxDaemonTimers, (*Timer).code)
	}
	if parts&PartTopics != 0 {
		wire.Each(c, &d.Topics, protocol.MaxDaemonTopics, func(name *string, c *wire.Codec) { wire.Text(c, name) })
	}
	if parts&partQueues != 0 {
		d.Mailbox.code(c, whole)
		d.Parked.code(c, whole)
	}
}

func (h *Charter) code(c *wire.Codec) {
	wire.Number(c, &h.Serial)
	wire.Text(c, &h.App)
	wire.Text(c, &h.Class)
	wire.Text(c, &h.Name)
	wire.Bool(c, &h.Autostart)
	h.Creator.Code(c)
	wire.Number(c, &h.Created)
	wire.Bytes(c, &h.Params)
	h.Starter.code(c)
}

func (p *Progress) code(c *wire.Codec) {
	wire.Number(c, &p.Phase)
	wire.Bool(c, &p.Stopping)
	wire.Bool(c, &p.OwesError)
	wire.Number(c, &p.NotBefore)
	wire.Number(c, &p.Attempts)
	wire.Number(c, &p.Events)
	wire.Number(c, &p.Errors)
	wire.Number(c, &p.Missed)
	wire.Number(c, &p.LastNumber)
}

func (t *Timer) code(c *wire.Codec) {
	wire.Text(c, &t.Name)
	wire.Number(c, &t.Number)
	wire.Number(c, &t.Due)
	wire.Number(c, &t.Attempts)
	wire.Bytes(c, &t.Data)
}

func (t *Ticket) code(c *wire.Codec) {
	if wire.Number(c, &t.Seq); t.Seq != 0 {
		wire.Fixed(c, t.Sender[:])
		wire.Number(c, &t.Slot)
	}
}

func (m *Mail) code(c *wire.Codec) {
	wire.Number(c, &m.Kind)
	wire.Number(c, &m.Number)
	wire.Text(c, &m.Name)
	wire.Number(c, &m.At)
	m.From.Code(c)
	m.Ticket.code(c)
	wire.Bytes(c, &m.Data)
	protocol.CodeDaemonFailure(c, &m.Failure)
}

// code has how many mails to drop from the start, and then those to add.
func (q *Queue) code(c *wire.Codec, whole bool) {
	dropped, fresh := q.dropped, q.mails[len(q.mails)-q.fresh:]
	if whole {
		dropped, fresh = 0, q.mails
	}
	if c.Reading {
		fresh = nil
	}
	wire.Number(c, &dropped)
	wire.List(c, &fresh, math.MaxInt32)
	for i := 0; i < len(fresh) && c.Err == nil; i++ {
		if c.Reading {
			fresh[i] = new(Mail)
		}
		fresh[i].code(c)
	}
	if c.Reading && dropped > len(q.mails) {
		c.Fail(errors.New("a record consumes more messages than there are"))
	}
	if !c.Reading || c.Err != nil {
		return
	}
	for range dropped {
		q.Pop()
	}
	for _, m := range fresh {
		q.Push(m)
	}
}

func (s *Sender) sealed() { s.changed, s.changedSlots = false, s.changedSlots[:0] }

func (s *Sender) code(c *wire.Codec, whole bool) {
	numbers := s.changedSlots
	if whole {
		numbers = nil
		for number, slot := range s.slots {
			if slot != nil {
				numbers = append(numbers, uint32(number))
			}
		}
	}
	slices.Sort(numbers)
	numbers = slices.Compact(numbers)
	wire.Number(c, &s.Expires)
	wire.Each(c, &numbers, protocol.MaxDaemonRequests, func(number *uint32, c *wire.Codec) {
		if wire.Number(c, number); *number >= protocol.MaxDaemonRequests {
			c.Fail(errors.New("a record has a slot that is out of range"))
			return
		}
		slot := s.slot(*number)
		if wire.Present(c, &slot) {
			slot.code(c)
		}
		if c.Reading {
			s.put(*number, slot)
		}
	})
}

func (s *Slot) code(c *wire.Codec) {
	wire.Number(c, &s.Seq)
	wire.Bool(c, &s.Pending)
	s.Outcome.Code(c)
}
