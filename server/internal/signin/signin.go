// Package signin keeps the console's one-time links, and the keys for which browsers exchange them. Both
// are in the system database, as digests, so they mean the same to the next central services.
package signin

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/store"
)

const (
	// LinkLife is how long a link can be used.
	LinkLife = 5 * time.Minute
	// KeyLife is how long a browser then stays signed in.
	KeyLife = 12 * time.Hour
	// MaxPerToken bounds a token's links and keys together. One more ends the one that would expire first.
	MaxPerToken = 100

	kindLink = "link"
	kindKey  = "key"
)

var refusals = map[string]error{
	kindLink: protocol.Errorf(protocol.CodeUnauthorized, "this link has been used, has expired, or is not one of this system; weft console prints a new one"),
	kindKey:  protocol.Errorf(protocol.CodeUnauthorized, "the sign-in has ended, or its token was revoked; weft console prints a new link"),
}

// Storage is the part of the system database that a Book uses.
type Storage interface {
	SignIns(ctx context.Context) (map[string]store.SignIn, error)
	ChangeSignIns(ctx context.Context, ended []string, added ...store.SignIn) error
}

// Book holds the links and keys. Nobody else may change them in Storage meanwhile.
// It answers from memory, so a browser stays signed in while the database is away.
type Book struct {
	Storage Storage
	Keyring func() credentials.Keyring
	Now     func() time.Time

	changing sync.Mutex
	known    atomic.Pointer[map[string]store.SignIn] // never changed in place; nil until it is read
}

// Pass is a link or a key.
type Pass struct {
	Secret  string
	Grant   *credentials.Grant
	Expires time.Time
}

func digestOf(secret string) string {
	digest := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(digest[:])
}

// load needs changing.
func (b *Book) load(ctx context.Context) (map[string]store.SignIn, error) {
	if known := b.known.Load(); known != nil {
		return *known, nil
	}
	known, err := b.Storage.SignIns(ctx)
	if err == nil {
		b.known.Store(&known)
	}
	return known, err
}

func (b *Book) find(known map[string]store.SignIn, kind, secret string) (Pass, error) {
	if in, now := known[digestOf(secret)], b.Now(); in.Kind == kind && now.Before(in.Expires) {
		if grant := b.Keyring().Find(in.Token, in.TokenKey, now); grant != nil && !grant.Retired {
			return Pass{secret, grant, in.Expires}, nil
		}
	}
	return Pass{}, refusals[kind]
}

// change stores a change, and then shows it. It needs changing.
func (b *Book) change(ctx context.Context, known map[string]store.SignIn, ended []string, added ...store.SignIn) error {
	if err := b.Storage.ChangeSignIns(ctx, ended, added...); err != nil {
		return err // if it was stored all the same, nobody has the new secret, and a retry ends the old one again
	}
	known = maps.Clone(known)
	for _, digest := range ended {
		delete(known, digest)
	}
	for _, in := range added {
		known[in.Digest] = in
	}
	b.known.Store(&known)
	return nil
}

// issue adds a pass, and ends those that are named, have expired, or are too many.
func (b *Book) issue(ctx context.Context, known map[string]store.SignIn, kind string, grant *credentials.Grant, life time.Duration, ended ...string) (Pass, error) {
	now := b.Now()
	var own []store.SignIn
	for digest, in := range known {
		if !now.Before(in.Expires) {
			ended = append(ended, digest)
		} else if in.Token == grant.Name && !slices.Contains(ended, digest) {
			own = append(own, in)
		}
	}
	if len(own) >= MaxPerToken {
		ended = append(ended, slices.MinFunc(own, func(a, b store.SignIn) int { return a.Expires.Compare(b.Expires) }).Digest)
	}
	pass := Pass{rand.Text(), grant, now.Add(life).Truncate(time.Second).UTC()}
	in := store.SignIn{Digest: digestOf(pass.Secret), Kind: kind, Token: grant.Name, TokenKey: grant.Fingerprint(), Expires: pass.Expires}
	if err := b.change(ctx, known, ended, in); err != nil {
		return Pass{}, err
	}
	return pass, nil
}

// NewLink returns a link that stands for a grant.
func (b *Book) NewLink(ctx context.Context, grant *credentials.Grant) (Pass, error) {
	b.changing.Lock()
	defer b.changing.Unlock()
	known, err := b.load(ctx)
	if err != nil {
		return Pass{}, err
	}
	return b.issue(ctx, known, kindLink, grant, LinkLife)
}

// SignIn uses up a link, and returns a key.
func (b *Book) SignIn(ctx context.Context, link string) (Pass, error) {
	b.changing.Lock()
	defer b.changing.Unlock()
	known, err := b.load(ctx)
	if err != nil {
		return Pass{}, err
	}
	pass, err := b.find(known, kindLink, link)
	if err != nil {
		return Pass{}, err
	}
	return b.issue(ctx, known, kindKey, pass.Grant, KeyLife, digestOf(link))
}

// Check returns what a key stands for now.
func (b *Book) Check(ctx context.Context, key string) (Pass, error) {
	if known := b.known.Load(); known != nil {
		return b.find(*known, kindKey, key)
	}
	b.changing.Lock()
	defer b.changing.Unlock()
	known, err := b.load(ctx)
	if err != nil {
		return Pass{}, err
	}
	return b.find(known, kindKey, key)
}

// SignOut ends a key.
func (b *Book) SignOut(ctx context.Context, key string) error {
	b.changing.Lock()
	defer b.changing.Unlock()
	known, err := b.load(ctx)
	if err != nil {
		return err
	}
	return b.change(ctx, known, []string{digestOf(key)})
}
