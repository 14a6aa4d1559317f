package message

import (
	"maps"
	"slices"
	"time"

	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/protocol"
)

// secretGrace outlasts the time for which a client waits for its token to be replaced.
const secretGrace = 5 * time.Second

// expel takes a member out as a failure, and tells it why if it is connected.
func (h *hub) expel(m *member, cause error) {
	if sub := m.sub; sub != nil {
		h.unsubscribe(sub)
		sub.session.refuse(sub.stream, cause)
	}
	h.remove(m, protocol.EventFailure)
}

func errForeignWorker(instance string) error {
	return protocol.Errorf(protocol.CodeForbidden, "the instance %s joined with another token, so this one cannot be its worker", instance)
}

// expelForeignWorkers checks the workers that came before their instance, when nothing said whose it is.
func (h *hub) expelForeignWorkers(joined *member) {
	if joined.Kind != protocol.KindInstance {
		return
	}
	for _, m := range h.members {
		if m.Instance == joined.Name && m.issuer != joined.issuer {
			h.expel(m, errForeignWorker(joined.Name))
		}
	}
}

// failAbsent takes out a token's members that are not connected.
func (h *hub) failAbsent(issuer string) {
	for _, name := range slices.Sorted(maps.Keys(h.members)) {
		if m := h.members[name]; m.issuer == issuer && m.sub == nil {
			h.remove(m, protocol.EventFailure)
		}
	}
}

// TokenRevoked fails the members of a named token and of its workers' tokens, however long their leases are.
func (s *Server) TokenRevoked(issuer string) {
	s.with(func(h *hub) {
		for _, session := range h.sessions {
			if session.Issuer == issuer {
				h.close(session)
			}
		}
		h.failAbsent(issuer)
	})
}

// SecretRevoked fails those of a token's members that do not come back with a secret that is still good.
func (s *Server) SecretRevoked(issuer string) {
	s.running.Go(func() {
		if waits.Sleep(s.life, secretGrace) {
			s.with(func(h *hub) { h.failAbsent(issuer) })
		}
	})
}
