package ledger

import (
	"encoding/hex"

	"github.com/weft/weft/protocol"
)

// slotOverhead is about what a slot takes in memory beside its outcome's data.
const slotOverhead = 128

// SenderID is a client's lease, or the digest of an idempotency key.
type SenderID [16]byte

// Ticket identifies a request. The zero value stands for none.
type Ticket struct {
	Sender SenderID
	Slot   uint32
	Seq    uint64
}

// Slot is the last request that took effect through one slot of a sender.
type Slot struct {
	Seq     uint64
	Pending bool // its outcome waits for an event
	Outcome protocol.DaemonOutcome
}

func (s *Slot) size() int {
	if s == nil {
		return 0
	}
	if s.Outcome.Err != nil {
		return slotOverhead + len(s.Outcome.Err.Message)
	}
	return slotOverhead + len(s.Outcome.Data)
}

// Sender is what makes a repeated request take effect once.
type Sender struct {
	ID      SenderID
	Expires protocol.DaemonTime // or 0 if it ends with its lease

	entry
	slots        []*Slot // by number; nil if empty
	changedSlots []uint32
}

// Sender returns a sender, or nil.
func (l *Ledger) Sender(id SenderID) *Sender { return l.senders[id] }

// AddSender makes a sender without slots.
func (l *Ledger) AddSender(id SenderID, expires protocol.DaemonTime) *Sender {
	s := l.indexSender(id)
	s.Expires = expires
	l.note(s, &s.entry, 0)
	return s
}

func (l *Ledger) indexSender(id SenderID) *Sender {
	l.senders[id] = &Sender{ID: id, entry: entry{key: senderPrefix + hex.EncodeToString(id[:])}}
	return l.senders[id]
}

// RemoveSender drops a sender.
func (l *Ledger) RemoveSender(s *Sender) {
	delete(l.senders, s.ID)
	s.removed = true
	l.note(s, &s.entry, 0)
}

// Slot returns what a ticket's slot holds, which may be another request or nil.
func (l *Ledger) Slot(t Ticket) *Slot {
	if s := l.senders[t.Sender]; s != nil {
		return s.slot(t.Slot)
	}
	return nil
}

// SetSlot copies slot over what a sender's slot holds. nil empties it.
func (l *Ledger) SetSlot(s *Sender, number uint32, slot *Slot) {
	l.note(s, &s.entry, s.size+slot.size()-s.slot(number).size())
	s.changedSlots = append(s.changedSlots, number)
	s.put(number, slot)
}

func (s *Sender) slot(number uint32) *Slot {
	if int(number) >= len(s.slots) {
		return nil
	}
	return s.slots[number]
}

func (s *Sender) put(number uint32, slot *Slot) {
	for int(number) >= len(s.slots) {
		s.slots = append(s.slots, nil)
	}
	switch {
	case slot == nil:
		s.slots[number] = nil
	case s.slots[number] == nil:
		s.slots[number] = new(*slot)
	default:
		*s.slots[number] = *slot
	}
}
