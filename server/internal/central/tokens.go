package central

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/credentials"
)

// serveTokens adds the functions behind "weft token", and keeps connections and instances up to date.
func (s *Server) serveTokens() error {
	s.Serve(protocol.FunctionListTokens, protocol.MayRead, client.JSON(func(context.Context, struct{}) ([]protocol.TokenInfo, error) {
		return s.authority.List(), nil
	}))
	serveTokenChange(s, protocol.FunctionCreateToken, "token create", s.authority.Create)
	serveTokenChange(s, protocol.FunctionRevokeToken, "token revoke", s.revokeToken)
	serveTokenChange(s, protocol.FunctionRotateToken, "token rotate", s.authority.Rotate)
	serveTokenChange(s, protocol.FunctionRetireToken, "token retire", s.authority.Retire)
	serveTokenChange(s, protocol.FunctionRotateCertificate, "token rotate certificate", s.authority.RotateCertificate)
	var earlier credentials.Keyring
	s.authority.Watch(func(ring credentials.Keyring) {
		s.reviewGrants(ring) // first, so that a revoked instance learns nothing more
		s.reviewMembers(earlier, ring)
		earlier = ring
		keys, _ := json.Marshal(ring.CallKeys()) // plain data
		s.Push(credentials.CallKeysPush, keys)
	})
	return nil
}

// reviewMembers ends the memberships that a change of the keyring has cut off.
func (s *Server) reviewMembers(before, after credentials.Keyring) {
	for name, entry := range before {
		kept := after[name].Keys
		revoked := func(key credentials.Key) bool { return !slices.ContainsFunc(kept, key.Same) }
		if len(kept) == 0 {
			s.messages.TokenRevoked(name)
		} else if slices.ContainsFunc(entry.Keys, revoked) {
			s.messages.SecretRevoked(name)
		}
	}
}

// serveTokenChange is the one way in for changes to credentials, each of which it logs and audits.
func serveTokenChange[Out any](s *Server, function, action string, apply func(context.Context, protocol.TokenChange) (Out, error)) {
	s.Serve(function, protocol.MayAdminister, client.JSON(func(ctx context.Context, change protocol.TokenChange) (Out, error) {
		out, err := apply(ctx, change)
		if err == nil {
			s.log.Info("token changed", "action", function, "name", change.Name, "scopes", change.Scopes,
				"overlap", change.Overlap, "revoke_old", change.RevokeOld, "by", client.CallerOf(ctx).Token)
		}
		s.Audit(ctx, action, change.Name, describeTokenChange(change), err)
		return out, err
	}))
}

func describeTokenChange(change protocol.TokenChange) string {
	switch {
	case change.RevokeOld:
		return "earlier secrets revoked"
	case change.Overlap != 0:
		return "overlap " + change.Overlap.String()
	}
	return strings.Join(change.Scopes, " ")
}

func (s *Server) revokeToken(ctx context.Context, change protocol.TokenChange) (protocol.TokenInfo, error) {
	if change.Name == client.CallerOf(ctx).Token && credentials.BuiltIn[change.Name] == nil {
		return protocol.TokenInfo{}, protocol.NotRun(protocol.CallBadInput, "a token cannot revoke itself; use admin.token")
	}
	return s.authority.Revoke(ctx, change)
}
