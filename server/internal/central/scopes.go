package central

import (
	"context"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/message"
)

// ServeGuarded is Serve for a function whose input decides which scope it needs. Every token reaches it, so it must call Require.
func (s *Server) ServeGuarded(name string, function client.Function) {
	s.messages.Serve(name, function)
}

// ScopesOf returns those of the token that has called a function of central services.
func ScopesOf(ctx context.Context) protocol.TokenScopes { return message.ScopesOf(ctx) }

// Require refuses the caller of a function of central services, unless its token has one of the scopes.
func Require(ctx context.Context, anyOf ...protocol.TokenScope) error {
	if err := ScopesOf(ctx).Require(client.CallerOf(ctx).Token, anyOf...); err != nil {
		return protocol.NotRun(protocol.CallForbidden, "%v", err)
	}
	return nil
}
