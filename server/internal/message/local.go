package message

import (
	"context"
	"errors"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
)

var errDeposed = protocol.NotRun(protocol.CallUnavailable, "this member of central services no longer leads")

type peerKey struct{}

// PeerOf returns who has called a function of central services.
func PeerOf(ctx context.Context) Peer {
	if peer, ok := ctx.Value(peerKey{}).(*Peer); ok {
		return *peer
	}
	return Peer{}
}

// CallAs calls a function of central services from this process, as the peer could over a connection.
// Every error is a *protocol.CallError.
func (s *Server) CallAs(ctx context.Context, peer Peer, function string, input []byte) ([]byte, error) {
	var anyOf []protocol.TokenScope
	s.with(func(*hub) { anyOf = s.scopes[function] })
	if refusal := peer.mayCallAny(anyOf); refusal != nil {
		return nil, refusal
	}
	output, failure := s.invoke(client.WithCaller(ctx, client.Caller{Token: peer.Token}), &peer, function, input)
	if failure != nil {
		return nil, failure
	}
	return output, nil
}

// invoke runs a function for a peer that may call it.
func (s *Server) invoke(ctx context.Context, peer *Peer, function string, input []byte) (output []byte, failure *protocol.CallError) {
	ctx = context.WithValue(context.WithValue(ctx, failureKey{}, &failure), peerKey{}, peer)
	if s.confirm() != nil {
		return nil, errDeposed
	}
	output, err := s.functions.Call(ctx, function, input)
	if err != nil {
		if err := s.confirm(); err != nil { // which explains the failure, and the next leader may do better
			return nil, protocol.MaybeRun(protocol.CallLost, "%v", err)
		}
	}
	if failure == nil {
		failure, _ = errors.AsType[*protocol.CallError](err)
	}
	return output, failure
}

func (s *Server) confirm() error {
	if s.options.Confirm == nil {
		return nil
	}
	return s.options.Confirm()
}
