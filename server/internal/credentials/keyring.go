package credentials

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"io"
	"slices"
	"time"

	"github.com/weft/weft/protocol"
)

// Key checks one secret of a token. The secret cannot be worked out from it.
type Key struct {
	Central []byte      `json:"central,omitempty"` // a protocol.Verifier, as is Calls
	Calls   []byte      `json:"calls"`
	Workers *workerKeys `json:"workers,omitempty"` // only for a token that may join as an instance
	Retires time.Time   `json:"retires,omitzero"`  // the end of its overlap
}

// NewKey returns the key for a token's secret.
func NewKey(token protocol.Token, scopes protocol.TokenScopes) Key {
	key := Key{Central: pack(token.Verifier()), Calls: pack(token.CallKey().Verifier())}
	if scopes.Allow(protocol.MayJoin) {
		key.Workers = workerKeysOf(token)
	}
	return key
}

func pack(v protocol.Verifier) []byte { return append(v.Client[:], v.Server[:]...) }

func unpack(packed []byte) (v protocol.Verifier) {
	copy(v.Server[:], packed[copy(v.Client[:], packed):])
	return v
}

// Same reports whether two keys are for one secret.
func (k Key) Same(other Key) bool { return bytes.Equal(k.Calls, other.Calls) }

// Retired reports whether the secret has been replaced and its overlap is over.
func (k Key) Retired(now time.Time) bool { return !k.Retires.IsZero() && !now.Before(k.Retires) }

// Entry is a token with the keys of its secrets, the newest first.
type Entry struct {
	Scopes protocol.TokenScopes `json:"scopes"`
	Keys   []Key                `json:"keys"`
}

// Keyring checks tokens at central services, by name. One in use never changes.
type Keyring map[string]Entry

// Grant is what the holder of a secret may do. It never changes.
type Grant struct {
	Name   string
	Scopes protocol.TokenScopes
	// Retired marks a replaced secret past its overlap, which is good only under a lease that its token has already.
	Retired bool

	key Key
}

// Require returns nil if the grant has one of the scopes, and otherwise a *protocol.Error that names them.
func (g *Grant) Require(anyOf ...protocol.TokenScope) error {
	if g.Scopes.Allow(anyOf...) {
		return nil
	}
	if g.Retired {
		return g.RequireCurrent()
	}
	return g.Scopes.Require(g.Identity(), anyOf...)
}

// RequireCurrent refuses a retired secret.
func (g *Grant) RequireCurrent() error {
	if !g.Retired {
		return nil
	}
	return protocol.Errorf(protocol.CodeUnauthorized, "the token %s was rotated, and the overlap of this secret ended at %s; use the new one",
		g.Identity(), g.key.Retires.UTC().Format(time.RFC3339))
}

// Identity is how others see the holder: the token's name, or app:NAME for a worker.
func (g *Grant) Identity() string {
	if _, app, ok := ParseWorkerName(g.Name); ok {
		return protocol.WorkerTokenPrefix + app
	}
	return g.Name
}

// grants returns one for each secret that goes with a name.
func (r Keyring) grants(name string, now time.Time) (grants []*Grant) {
	entry := r[name]
	issuer, _, worker := ParseWorkerName(name)
	if worker {
		entry = Entry{Scopes: workerScopes, Keys: r[issuer].Keys}
	}
	for _, key := range entry.Keys {
		grant := &Grant{Name: name, Scopes: entry.Scopes, Retired: key.Retired(now), key: key}
		if grant.Retired {
			grant.Scopes = retire(entry.Scopes)
		}
		if !worker || key.Workers != nil {
			grants = append(grants, grant)
		}
	}
	return grants
}

// retire leaves the scopes that the holder of a lease needs to carry on.
func retire(scopes protocol.TokenScopes) protocol.TokenScopes {
	if scopes.Allow(protocol.MayAdminister) {
		return protocol.TokenScopes{protocol.MayJoin, protocol.MayRegister("*")}
	}
	return slices.DeleteFunc(slices.Clone(scopes), protocol.TokenScope.IsDeploy)
}

func (g *Grant) isWorker() bool {
	_, _, ok := ParseWorkerName(g.Name)
	return ok
}

func (g *Grant) centralCandidate() protocol.Candidate {
	if g.isWorker() {
		return protocol.Candidate{Verifier: g.key.Workers.token(g.Name).Verifier()}
	}
	return protocol.Candidate{Verifier: unpack(g.key.Central)}
}

func (r Keyring) admit(reader *protocol.Reader, w io.Writer, describe func() protocol.Cluster, candidate func(*Grant) protocol.Candidate) (*Grant, error) {
	var nonce protocol.Nonce
	rand.Read(nonce[:])
	var grants []*Grant
	_, proved, err := protocol.AdmitCluster(reader, w, nonce, func(name string) (candidates []protocol.Candidate) {
		grants = r.grants(name, time.Now())
		for _, grant := range grants {
			candidates = append(candidates, candidate(grant))
		}
		return candidates
	}, describe)
	if err != nil {
		return nil, err
	}
	return grants[proved], nil
}

// Admit runs the handshake of central services.
func (r Keyring) Admit(reader *protocol.Reader, w io.Writer) (*Grant, error) {
	return r.AdmitCluster(reader, w, nil)
}

// AdmitCluster is Admit that describes the members to a client that asks.
func (r Keyring) AdmitCluster(reader *protocol.Reader, w io.Writer, describe func() protocol.Cluster) (*Grant, error) {
	return r.admit(reader, w, describe, (*Grant).centralCandidate)
}

// Check returns the grant for a token that was sent whole, or nil.
func (r Keyring) Check(token protocol.Token, now time.Time) *Grant {
	offered := pack(token.Verifier())
	for _, grant := range r.grants(token.Name, now) {
		if hmac.Equal(offered, pack(grant.centralCandidate().Verifier)) {
			return grant
		}
	}
	return nil
}

// Review returns what has become of a grant, or nil if its secret has been revoked.
func (r Keyring) Review(earlier *Grant, now time.Time) *Grant {
	for _, grant := range r.grants(earlier.Name, now) {
		if grant.key.Same(earlier.key) {
			return grant
		}
	}
	return nil
}
