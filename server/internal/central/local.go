package central

import (
	"cmp"
	"context"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/message"
)

// System returns the system's ID.
func (s *Server) System() string { return cmp.Or(s.options.System, DefaultSystem) }

// Local is Client.Central for a caller in this process, with the same checks of its scopes.
func (s *Server) Local(grant *credentials.Grant) client.Callable {
	return localCalls{s, peerOf(grant)}
}

// AsCaller is Local for the caller of a function that is running.
func (s *Server) AsCaller(ctx context.Context) client.Callable {
	return localCalls{s, message.PeerOf(ctx)}
}

// Reader is Local for central services' own listings.
func (s *Server) Reader() client.Callable {
	return localCalls{s, message.Peer{Token: "central", Scopes: protocol.TokenScopes{protocol.MayRead}}}
}

func peerOf(grant *credentials.Grant) message.Peer {
	issuer := issuerOf(grant.Name)
	return message.Peer{Token: grant.Identity(), Issuer: issuer, Scopes: grant.Scopes, Worker: issuer != grant.Name, Fingerprint: grant.Fingerprint()}
}

type localCalls struct {
	server *Server
	peer   message.Peer
}

func (l localCalls) Call(ctx context.Context, function string, input []byte) ([]byte, error) {
	return l.server.messages.CallAs(ctx, l.peer, function, input)
}
