package central

import (
	"context"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/message"
	"github.com/weft/weft/server/internal/signin"
)

// FunctionConsoleLink takes nothing and returns a ConsoleLink.
const FunctionConsoleLink = "weft.console.link"

// ConsoleLink is the secret of a one-time link to the console.
type ConsoleLink struct {
	Secret  string    `json:"link"`
	Expires time.Time `json:"expires"`
}

// SignIns returns the console's links and keys.
func (s *Server) SignIns() *signin.Book { return s.signIns }

func (s *Server) serveSignIns() error {
	s.signIns = &signin.Book{Storage: s.database, Keyring: s.authority.Keyring, Now: time.Now}
	s.Serve(FunctionConsoleLink, protocol.MayRead, client.JSON(s.newConsoleLink))
	return nil
}

func (s *Server) newConsoleLink(ctx context.Context, _ struct{}) (ConsoleLink, error) {
	peer := message.PeerOf(ctx)
	grant := s.authority.Keyring().Find(peer.Token, peer.Fingerprint, time.Now())
	if grant == nil || grant.Retired {
		return ConsoleLink{}, protocol.NotRun(protocol.CallForbidden, "this secret of the token %s has been replaced; use the new one", peer.Token)
	}
	link, err := s.signIns.NewLink(ctx, grant)
	s.Audit(ctx, "console link", "", "", err)
	return ConsoleLink{link.Secret, link.Expires}, unavailableIfAway(err)
}
