package credentials

import (
	"errors"
	"io"
	"slices"
	"time"

	"github.com/weft/weft/protocol"
)

// CallKeysPush is the name under which central services push CallKeys, as JSON, to instances.
const CallKeysPush = "call-keys"

// CallKeys is what an ICM needs to check its callers' tokens. Nothing in it opens central services.
type CallKeys struct {
	Tokens Keyring `json:"tokens"`
	// Partial is set until central services have sent theirs.
	Partial bool `json:"partial,omitempty"`
}

// CallKeys returns the part of a keyring that instances may know.
func (r Keyring) CallKeys() CallKeys {
	keys := CallKeys{Tokens: make(Keyring, len(r))}
	for name, entry := range r {
		public := Entry{Scopes: scopesAtInstances(entry.Scopes)} // small enough for one push, with the most tokens and rotations
		for _, key := range entry.Keys {
			if key.Central = nil; key.Workers != nil {
				key.Workers = &workerKeys{Calls: key.Workers.Calls}
			}
			public.Keys = append(public.Keys, key)
		}
		keys.Tokens[name] = public
	}
	return keys
}

// LocalCallKeys returns the keys that follow from tokens at hand: those in the state
// directory, or the one that an instance joins with.
func LocalCallKeys(tokens ...protocol.Token) CallKeys {
	ring := Keyring{}
	for _, token := range tokens {
		scopes, builtIn := BuiltIn[token.Name]
		if !builtIn {
			scopes = protocol.TokenScopes{protocol.MayJoin}
		}
		ring[token.Name] = Entry{Scopes: scopes, Keys: []Key{NewKey(token, scopes)}}
	}
	return CallKeys{Tokens: ring.CallKeys().Tokens, Partial: true}
}

// Admit runs the handshake of a function port. It refuses a token that may not call, and a retired secret.
func (k CallKeys) Admit(reader *protocol.Reader, w io.Writer) (*Grant, error) {
	var offered bool
	grant, err := k.Tokens.admit(reader, w, nil, func(g *Grant) protocol.Candidate {
		offered = true
		candidate := protocol.Candidate{Verifier: unpack(g.key.Calls), Refusal: g.RequireCurrent()}
		if g.isWorker() {
			candidate.Verifier = g.key.Workers.token(g.Name).CallKey().Verifier()
		}
		if candidate.Refusal == nil {
			candidate.Refusal = g.Require(protocol.MayCall)
		}
		return candidate
	})
	if k.Partial && !offered && errors.Is(err, protocol.CodeUnauthorized) {
		err = protocol.Errorf(protocol.CodeUnavailable, "this instance cannot check the token until it has heard from central services")
	}
	return grant, err
}

// Allows reports whether an admitted connection may stay. It may until its secret is revoked.
func (k CallKeys) Allows(admitted *Grant) bool { return k.Tokens.Review(admitted, time.Now()) != nil }

// Knows reports whether a token is one of those that the keys were made for, and so of their system.
func (k CallKeys) Knows(token protocol.Token) bool {
	return slices.ContainsFunc(k.Tokens[token.Name].Keys, NewKey(token, nil).Same)
}

// Overlap reports whether two sets of keys have one in common, and so are of one system.
func (k CallKeys) Overlap(other CallKeys) bool {
	for name, entry := range k.Tokens {
		if slices.ContainsFunc(entry.Keys, func(key Key) bool { return slices.ContainsFunc(other.Tokens[name].Keys, key.Same) }) {
			return true
		}
	}
	return false
}
