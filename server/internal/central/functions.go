package central

import (
	"context"
	"errors"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/message"
	"github.com/weft/weft/server/internal/store"
)

// Serve adds a function of central services, which clients reach through Client.Central if
// their token has the scope. client.CallerOf names the token. A *protocol.CallError that the
// function returns reaches the caller as it is. Serve panics if the name is taken.
func (s *Server) Serve(name string, need protocol.TokenScope, function client.Function) {
	s.messages.Serve(name, function, need)
}

// Push sends a value to every instance, now and whenever one connects, until the next of its name replaces it.
func (s *Server) Push(name string, data []byte) { s.messages.Push(name, data) }

// CallMember calls a function of a member, in the name of ctx's caller. Every error is a *protocol.CallError.
func (s *Server) CallMember(ctx context.Context, member, function string, input []byte) ([]byte, error) {
	return s.messages.CallMember(ctx, member, function, input)
}

// Members lists the members by name, workers included. Their slices must not be changed.
func (s *Server) Members() []protocol.Member { return s.messages.Members() }

// FailAbsent frees the name of a member that is not connected, with a failure event, and reports
// whether it did. The lease is left to run out, since only that makes its locks safe to grant.
func (s *Server) FailAbsent(member string) bool { return s.messages.FailAbsent(member) }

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

// unavailableIfAway tells the caller of a function that it is worth another try.
func unavailableIfAway(err error) error {
	if errors.Is(err, store.ErrUnavailable) {
		return protocol.NotRun(protocol.CallUnavailable, "%v", err)
	}
	return err
}

// reading is client.JSON for a function that reads the database.
func reading[In, Out any](read func(context.Context, In) (Out, error)) client.Function {
	return client.JSON(func(ctx context.Context, in In) (Out, error) {
		out, err := read(ctx, in)
		return out, unavailableIfAway(err)
	})
}
