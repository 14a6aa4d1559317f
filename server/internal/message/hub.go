// Package message is the message server: members and their events, topics,
// request and reply, the gateway and logon groups.
//
// The hub makes every decision. It does no I/O, reads no clock, takes no lock
// and never waits: frames and the time go in, and frames collect in each
// session's output. Server joins it to sockets, a clock and the system database.
package message

import (
	"fmt"
	"time"

	"github.com/panjf2000/gnet/v2/pkg/pool/byteslice"

	"github.com/weft/weft/internal/balance"
	"github.com/weft/weft/protocol"
)

// Limits bound the server's memory. A zero field takes its default.
type Limits struct {
	Backlog int // the cost of what waits for one subscriber, beyond which the oldest is dropped
	Held    int // bytes of all messages; beyond it the longest backlogs shrink, and then requests are refused
}

const (
	defaultBacklog = 64 << 20
	defaultHeld    = 1 << 30

	maxSubscriptions = 1 << 20   // in all
	maxLegs          = 1 << 20   // requests that wait for an answer, counted for each receiver
	maxAskedBytes    = 256 << 20 // in the open requests of one connection
	maxTries         = 16        // registrations that one call goes to, each with all its input
	maxRosterBytes   = 32 << 20  // a snapshot must fit a backlog

	// What may be queued for a connection's socket:
	pumpBelow  = 8 << 20   // more, and messages stay in their backlogs
	callsBelow = 128 << 20 // more, and calls to it and answers for it fail
	closeAbove = 160 << 20

	copyBelow     = 2048 // a smaller body is cheaper to copy than to point to
	chunkOverhead = 320
)

// Peer is who is behind a connection.
type Peer struct {
	Lease  protocol.LeaseID
	Who    string // for refusals
	Token  string // the name that receivers see
	Issuer string // the named token: the peer's own, or the one that made its worker's token
	Scopes protocol.TokenScopes
	Worker bool // the token is a worker's

	Fingerprint string // which of the token's secrets it has
	Traces      bool   // it knows protocol.FlagTraced
}

func (p *Peer) require(anyOf ...protocol.TokenScope) error {
	return p.Scopes.Require(p.Token, anyOf...)
}

// effects are how the hub asks for attention. None may block or call the hub.
type effects struct {
	tickAt func(time.Time)                                  // tick is due
	save   func()                                           // takeChanges has something
	note   func(protocol.MemberEventKind, *protocol.Member) // an event, for the log

	overhear func(*protocol.MessageFrame) int // Options.Overhear
}

type hub struct {
	effects
	limits Limits
	now    time.Time // the caller sets it before each call
	held   int
	totals totals

	sessions      map[protocol.LeaseID]*session
	subscriptions int
	topics        map[string][]*subscription
	backlogged    map[*subscription]struct{}
	paced         map[*session]struct{}

	roster
	groups       map[string][]string // sorted; PUBLIC is absent while it holds all
	logonPickers map[string]*balance.Picker
	pushed       map[string][]byte

	lastLeg uint64
	legs    int

	hintsPaid time.Time // when the near matches given so far are paid for
}

func newHub(limits Limits, e effects) *hub {
	return &hub{effects: e, limits: limits, sessions: map[protocol.LeaseID]*session{}, topics: map[string][]*subscription{},
		backlogged: map[*subscription]struct{}{}, paced: map[*session]struct{}{}, roster: newRoster(), groups: map[string][]string{},
		logonPickers: map[string]*balance.Picker{}, pushed: map[string][]byte{}}
}

// handle takes a frame from a client, and the pooled buffer that holds its body. An error ends the connection.
func (h *hub) handle(s *session, f *protocol.MessageFrame, buffer []byte) error {
	if s.closed {
		return nil
	}
	switch f.Type {
	case protocol.TypeSend, protocol.TypeAsk, protocol.TypeRespond:
		c := h.hold(*f, buffer)
		defer h.release(c)
		h.shed()
		switch f.Type {
		case protocol.TypeSend:
			h.send(s, c)
		case protocol.TypeAsk:
			return h.ask(s, c)
		default:
			h.respond(s, c)
		}
		return nil
	}
	byteslice.Put(buffer)
	switch sub := s.streams[f.Stream]; f.Type {
	case protocol.TypeSubscribe, protocol.TypeJoin, protocol.TypeWatchMembers:
		if sub != nil || f.Stream == 0 {
			return fmt.Errorf("stream %d is in use", f.Stream)
		}
		h.openStream(s, f)
	case protocol.TypeUpdate:
		if sub != nil && sub.member != nil {
			if err := h.update(sub.member, f.Member); err != nil {
				h.closeStream(sub)
				s.refuse(f.Stream, err)
			}
		}
	case protocol.TypeCloseStream:
		if sub != nil {
			h.closeStream(sub)
		}
	case protocol.TypeConsumed:
		if sub != nil {
			h.consumed(sub, f.Count)
		}
	case protocol.TypeAnnounced:
		h.announced(s)
	case protocol.TypeCancelAsk:
		if a := s.asks[f.Stream]; a != nil {
			h.cancel(a)
		}
	case protocol.TypeSync:
		s.tell(protocol.TypeAccepted, f.Stream, 0)
	default:
		return fmt.Errorf("a client cannot send a frame of type %#02x", uint8(f.Type))
	}
	return nil
}

// tick does what time has made due.
func (h *hub) tick() {
	h.creditPaced()
	h.reportLoads()
}
