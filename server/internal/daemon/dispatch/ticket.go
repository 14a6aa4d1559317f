package dispatch

import (
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/daemon/ledger"
)

// maxAskers bounds the repeats of one idempotency key that wait together. The oldest is given up.
const maxAskers = 16

// Replier takes replies.
type Replier interface{ Reply(protocol.DaemonReply) }

// Asker is where the answer to a request goes.
type Asker struct {
	To   Replier
	Slot uint32
	Seq  uint64
}

func (a Asker) answer(outcome protocol.DaemonOutcome) {
	a.To.Reply(protocol.DaemonReply{Slot: a.Slot, Seq: a.Seq, DaemonOutcome: outcome})
}

// Memory says how long a request is remembered, so that its repeat takes no effect.
type Memory uint8

// The kinds of memory.
const (
	// NotRemembered is for a request that cannot come again. Its ticket must still be unique.
	NotRemembered Memory = iota
	// ByLease lasts until the ticket's slot is used again or its Sender, a lease, ends.
	ByLease
	// ByKey lasts for KeyLife. The ticket's Seq is a digest of the request.
	ByKey
)

// Knows reports whether a request has been taken before.
func (x *Dispatcher) Knows(ticket ledger.Ticket) bool {
	slot := x.ledger.Slot(ticket)
	return slot != nil && slot.Seq == ticket.Seq
}

// repeated answers a request that needs nothing done.
func (x *Dispatcher) repeated(r *Request) bool {
	slot := x.ledger.Slot(r.Ticket)
	switch {
	case slot == nil:
		return false
	case slot.Seq == r.Ticket.Seq && slot.Pending:
		x.await(r)
	case slot.Seq == r.Ticket.Seq:
		r.Asker.answer(slot.Outcome)
	case r.Memory == ByKey || slot.Seq > r.Ticket.Seq:
		r.Asker.answer(protocol.DaemonOutcome{Err: protocol.DaemonErrorf(protocol.DaemonKeyReused, "the idempotency key or slot was last used for another request")})
	default:
		return false
	}
	return true
}

func (x *Dispatcher) await(r *Request) {
	askers := x.askers[r.Ticket]
	if r.Memory != ByKey {
		askers = nil
	} else if len(askers) == maxAskers {
		gaveWay := protocol.DaemonErrorf(protocol.DaemonUnavailable, "later repeats of the request have taken its place")
		gaveWay.MayHaveRun = true
		askers[0].answer(protocol.DaemonOutcome{Err: gaveWay})
		askers = askers[1:]
	}
	x.askers[r.Ticket] = append(askers, r.Asker)
}

func (x *Dispatcher) canRemember(r *Request) *protocol.DaemonError {
	if r.Memory == ByKey && len(x.keys) >= maxKeys {
		return protocol.DaemonErrorf(protocol.DaemonUnavailable, "%d idempotency keys have been used within %v", maxKeys, KeyLife)
	}
	return nil
}

// taken remembers a request that has taken effect, and answers it unless an event is to.
func (x *Dispatcher) taken(r *Request, outcome protocol.DaemonOutcome, pending bool) {
	if pending {
		x.await(r)
	} else {
		r.Asker.answer(outcome)
	}
	if r.Memory == NotRemembered {
		return
	}
	sender := x.ledger.Sender(r.Ticket.Sender)
	if sender == nil && r.Memory == ByKey {
		sender = x.ledger.AddSender(r.Ticket.Sender, x.Now.Add(KeyLife))
		x.keys = append(x.keys, sender)
	} else if sender == nil {
		sender = x.ledger.AddSender(r.Ticket.Sender, 0)
	}
	x.ledger.SetSlot(sender, r.Ticket.Slot, &ledger.Slot{Seq: r.Ticket.Seq, Pending: pending, Outcome: outcome})
}

// resolve answers a request that has waited for an event.
func (x *Dispatcher) resolve(ticket ledger.Ticket, outcome protocol.DaemonOutcome) {
	if ticket.Seq == 0 {
		return
	}
	for _, asker := range x.askers[ticket] {
		asker.answer(outcome)
	}
	delete(x.askers, ticket)
	if !x.Knows(ticket) {
		return
	}
	slot := &ledger.Slot{Seq: ticket.Seq, Outcome: outcome}
	if outcome.Err != nil && !outcome.Err.MayHaveRun {
		slot = nil // like any refusal, it may be tried again
	}
	x.ledger.SetSlot(x.ledger.Sender(ticket.Sender), ticket.Slot, slot)
}
