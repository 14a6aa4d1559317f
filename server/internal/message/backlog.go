package message

import (
	"time"

	"github.com/weft/weft/protocol"
)

// A sender can be faster than any receiver, so no backlog is long enough on its own.
// A subscriber that is behind therefore paces senders, but only while it reads
// faster than paceRate, with pauses of at most paceGrace. A slower one loses messages.
const (
	paceAbove = 4 << 20  // the cost of its backlog
	paceRate  = 16 << 20 // cost a second
	paceGrace = 100 * time.Millisecond
)

func (sub *subscription) hasRoom() bool {
	return sub.unconsumed < protocol.MessageWindow && sub.session.queued < pumpBelow
}

func (h *hub) enqueue(sub *subscription, w waiting) {
	if len(sub.backlog) == 0 && sub.missed == 0 && sub.hasRoom() {
		h.transmit(sub, w)
		return
	}
	if len(sub.backlog) == 0 {
		sub.pacesUntil = h.now.Add(paceGrace)
	}
	h.trim(sub, h.limits.Backlog)
	if len(sub.backlog) == 0 {
		h.backlogged[sub] = struct{}{}
	}
	w.chunk.users++
	sub.backlog, sub.behind = append(sub.backlog, w), sub.behind+w.chunk.cost
	sub.noteBlocked()
}

// noteBlocked has the subscription pumped when its socket has taken more.
func (sub *subscription) noteBlocked() {
	if s := sub.session; !sub.blocked && s.queued >= pumpBelow {
		sub.blocked, s.blocked = true, append(s.blocked, sub)
	}
}

// shed makes room when the server is full, at the cost of those who are furthest behind.
func (h *hub) shed() {
	if h.held <= h.limits.Held {
		return
	}
	for limit := h.limits.Backlog / 2; h.held > h.limits.Held/8*7 && len(h.backlogged) > 0; limit /= 2 {
		for sub := range h.backlogged {
			h.trim(sub, limit)
		}
	}
}

func (h *hub) takeFirst(sub *subscription) waiting {
	w := sub.backlog[0]
	sub.backlog[0] = waiting{}
	if sub.backlog, sub.behind = sub.backlog[1:], sub.behind-w.chunk.cost; len(sub.backlog) == 0 {
		sub.backlog = nil
		delete(h.backlogged, sub)
	}
	return w
}

// trim drops the oldest of a backlog. The sender of a request is told, and of all else the subscriber.
func (h *hub) trim(sub *subscription, limit int) {
	for sub.behind > limit {
		w := h.takeFirst(sub)
		if w.leg == nil {
			sub.missed += w.chunk.frame.Count
			h.totals.Dropped += uint64(w.chunk.frame.Count)
		} else if !w.leg.over {
			h.failLeg(w.leg, protocol.NotRun(protocol.CallUnavailable, "%s is too far behind, or has stopped listening", w.leg.receiver()))
		}
		h.release(w.chunk)
	}
}

func (h *hub) pump(sub *subscription) {
	for !sub.closed && sub.hasRoom() && (len(sub.backlog) > 0 || sub.missed > 0) {
		if sub.missed == 0 {
			w := h.takeFirst(sub)
			h.transmit(sub, w)
			h.release(w.chunk)
			continue
		}
		if sub.watches {
			h.trim(sub, 0) // the snapshot takes their place
		}
		sub.session.tell(protocol.TypeMissed, sub.stream, sub.missed)
		if sub.missed = 0; sub.watches {
			h.snapshot(sub)
		}
	}
	if !sub.closed && (len(sub.backlog) > 0 || sub.missed > 0) {
		sub.noteBlocked()
	}
}

func (h *hub) transmit(sub *subscription, w waiting) {
	f := w.chunk.frame
	if f.Stream = sub.stream; w.leg != nil {
		if w.leg.over {
			return
		}
		f.ID, w.leg.sent = w.leg.id, true
	}
	sub.unconsumed += w.chunk.cost
	sub.session.send(&f, w.chunk)
}

func (h *hub) consumed(sub *subscription, cost int) {
	cost = min(cost, sub.unconsumed)
	sub.unconsumed -= cost
	earned := sub.pacesUntil.Sub(h.now)
	earned = min(max(earned, -paceGrace)+time.Duration(cost)*time.Second/paceRate, paceGrace)
	sub.pacesUntil = h.now.Add(earned)
	h.pump(sub)
	h.creditPaced()
}

func (h *hub) paces(sub *subscription) bool {
	return sub.behind > min(paceAbove, h.limits.Backlog/4) && h.now.Before(sub.pacesUntil)
}

// credit lets a session send more, unless a subscriber paces it.
func (h *hub) credit(s *session) {
	for sub := range s.pacedBy {
		if h.paces(sub) {
			h.paced[s] = struct{}{}
			h.tickAt(sub.pacesUntil)
			return
		}
		delete(s.pacedBy, sub)
	}
	if delete(h.paced, s); s.owed >= protocol.MessageWindow/4 {
		s.tell(protocol.TypeCredit, 0, s.owed)
		s.owed = 0
	}
}

func (h *hub) creditPaced() {
	for s := range h.paced {
		h.credit(s)
	}
}
