package central

import (
	"cmp"
	"crypto/tls"
	"errors"

	"github.com/weft/weft/internal/rawsocket"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/enqueue"
	"github.com/weft/weft/server/internal/kernelwatch"
	"github.com/weft/weft/server/internal/message"
)

// DefaultSystem is the default of Options.System.
const DefaultSystem = "WFT"

// openMessages comes after recovery, which says whose leases have lived through the restart.
func (s *Server) openMessages() (err error) {
	s.messages, err = message.Open(s.life, message.Options{
		System: s.System(), Storage: s.records(), Confirm: s.Confirm, Limits: s.options.MessageLimits, Logger: s.log, Audit: s.Audit,
		Overhear: s.overhear, Note: s.events.noteMember,
		Lives: func(id protocol.LeaseID) bool {
			_, err := s.table.Lookup(id)
			return err == nil
		},
		Issuer: func(id protocol.LeaseID) string {
			if lease, err := s.table.Lookup(id); err == nil {
				if issuer := issuerOf(lease.Credential); len(s.authority.Keyring()[issuer].Keys) > 0 {
					return issuer
				}
			}
			return ""
		},
	})
	return err
}

// issuerOf returns the named token behind a credential.
func issuerOf(credential string) string {
	issuer, _, _ := credentials.ParseWorkerName(credential)
	return cmp.Or(issuer, credential)
}

// messagesWanted is the error with which a connection leaves the lock service for the message server.
type messagesWanted struct {
	lease  protocol.LeaseID
	traces bool
}

func (messagesWanted) Error() string { return "the connection is for messages" }

// otherService looks at a frame that is no lock request.
func (c *connection) otherService(frame protocol.Frame, malformed error) error {
	if wanted := new(daemonsWanted); frame.Type == protocol.TypeOpenDaemons && wanted.Decode(frame.Payload) == nil && c.lease == nil {
		return wanted
	}
	if wanted := new(sessionsWanted); frame.Type == protocol.TypeOpenSessions && wanted.Decode(frame.Payload) == nil && c.lease == nil {
		return wanted
	}
	var opening protocol.MessageFrame
	if frame.Type != protocol.TypeOpenMessages || opening.Decode(frame) != nil {
		return malformed
	}
	if c.lease != nil {
		return errors.New("messages need a connection of their own")
	}
	return messagesWanted{opening.Lease, opening.Traces}
}

// leaveLocks readies the connection for another service, under a lease of the same token.
func (c *connection) leaveLocks(id protocol.LeaseID) (*enqueue.Lease, error) {
	lease, err := c.server.table.Lookup(id)
	if err != nil {
		return nil, err
	}
	if lease.Detached || lease.Credential != c.grant().Name {
		return nil, protocol.Errorf(protocol.CodeForbidden, "the lease was not opened on a connection with this token")
	}
	if _, secured := c.stream.(*tls.Conn); !secured {
		c.stream = kernelwatch.Transfer(c.stream, rawsocket.Unwrap(c.socket)) // which can write many buffers in one call
	}
	return lease, nil
}

func (c *connection) serveMessages(wanted messagesWanted) error {
	lease, err := c.leaveLocks(wanted.lease)
	if err != nil {
		return err
	}
	peer := peerOf(c.grant()) // if its scopes change, the connection is closed
	peer.Lease, peer.Traces, peer.Who = wanted.lease, wanted.traces, lease.Who()
	return c.server.messages.ServeConnection(c.socket, c.stream, peer)
}
