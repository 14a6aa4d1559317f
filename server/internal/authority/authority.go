// Package authority keeps the tokens and the certificate of central services.
//
// The system database has the keys of all tokens. For admin and client the files in
// the state directory have the last word: whatever secret is in them at a start is
// the present one. A rotation writes the file last, so no crash can lock the admin out.
package authority

import (
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/shared"
	"github.com/weft/weft/server/internal/store"
)

// Storage keeps the tokens: the system database, or what stands in for it in a cluster.
type Storage interface {
	Secret(context.Context) (string, error)
	Tokens(context.Context) ([]store.Token, error)
	PutToken(context.Context, store.Token) error
	DeleteToken(ctx context.Context, name string) error
}

// Options configure an Authority.
type Options struct {
	Dir               string
	Shared            shared.Values // the files in Dir by default
	Store             Storage
	CertFile, KeyFile string // the operator's own certificate, if any
}

// Authority is safe for concurrent use.
type Authority struct {
	options     Options
	secret      string
	operators   *tls.Certificate
	ring        atomic.Pointer[credentials.Keyring]
	certificate atomic.Pointer[credentials.Certificate]

	mutex       sync.Mutex // held through a change
	files       *credentials.Set
	tokens      map[string]token
	nextRetires *time.Timer
	changed     func(credentials.Keyring)
}

// Open loads the credentials, making those that are missing.
func Open(ctx context.Context, options Options) (a *Authority, err error) {
	a = &Authority{options: options}
	if options.Shared == nil {
		options.Shared = shared.Files(options.Dir)
	}
	if a.files, err = credentials.LoadShared(options.Dir, options.Shared); err != nil {
		return nil, err
	}
	a.certificate.Store(a.files.Certificate)
	if options.CertFile != "" || options.KeyFile != "" {
		pair, err := tls.LoadX509KeyPair(options.CertFile, options.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("cannot load the certificate %q with the key %q: %w", options.CertFile, options.KeyFile, err)
		}
		a.operators = &pair
	}
	if err := a.files.Pin(a.pin()); err != nil {
		return nil, err
	}
	if a.secret, err = options.Store.Secret(ctx); err != nil {
		return nil, err
	}
	if a.tokens, err = loadTokens(ctx, options.Store); err != nil {
		return nil, err
	}
	for _, inFile := range a.files.Tokens() {
		if err := a.follow(ctx, *inFile); err != nil {
			return nil, err
		}
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.rebuild()
	return a, nil
}

// follow makes the secret in a file the present one of its token.
func (a *Authority) follow(ctx context.Context, inFile protocol.Token) error {
	t := a.tokens[inFile.Name]
	made := newToken(inFile, credentials.BuiltIn[inFile.Name], time.Now())
	switch at := slices.IndexFunc(t.keys, func(k key) bool { return k.Same(made.keys[0].Key) }); {
	case at == 0:
		return nil
	case at > 0: // a rotation did not get as far as the file
		t.keys = t.keys[at:]
		t.keys[0].Retires = time.Time{}
	default:
		t = made
	}
	a.tokens[t.name] = t
	return t.save(ctx, a.options.Store)
}

// Watch calls changed now, and whenever the keyring changes or an overlap ends: one
// call at a time, and before the method that made the change returns.
func (a *Authority) Watch(changed func(credentials.Keyring)) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.changed = changed
	a.announce()
}

// Close ends the calls that Watch asked for.
func (a *Authority) Close() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.changed = nil; a.nextRetires != nil {
		a.nextRetires.Stop()
	}
}

// Keyring returns the keys of all tokens as they are now.
func (a *Authority) Keyring() credentials.Keyring { return *a.ring.Load() }

// Derive returns a secret of the system for one purpose. No rotation changes it.
func (a *Authority) Derive(purpose string) []byte {
	return credentials.Derive([]byte(a.secret), purpose)
}

// TLS returns a configuration that follows the certificate through rotations.
func (a *Authority) TLS() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if a.operators != nil {
			return a.operators, nil
		}
		return a.certificate.Load().For(hello, time.Now()), nil
	}}
}

func (a *Authority) pin() [32]byte {
	if a.operators != nil {
		return [32]byte{}
	}
	return protocol.PinOf(a.files.Certificate.Leaf)
}

// rebuild makes the keyring from the tokens, and arranges to announce the next end of an overlap.
func (a *Authority) rebuild() {
	ring, now := make(credentials.Keyring, len(a.tokens)), time.Now()
	var next time.Time
	for name, t := range a.tokens {
		entry := credentials.Entry{Scopes: t.scopes}
		for _, k := range t.keys {
			if entry.Keys = append(entry.Keys, k.Key); k.Retires.After(now) && (next.IsZero() || k.Retires.Before(next)) {
				next = k.Retires
			}
		}
		ring[name] = entry
	}
	a.ring.Store(&ring)
	if a.nextRetires != nil {
		a.nextRetires.Stop()
	}
	if !next.IsZero() {
		a.nextRetires = time.AfterFunc(next.Sub(now), func() {
			a.mutex.Lock()
			defer a.mutex.Unlock()
			a.announce()
		})
	}
}

func (a *Authority) announce() {
	if a.rebuild(); a.changed != nil {
		a.changed(a.Keyring())
	}
}
