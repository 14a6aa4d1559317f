package signin

import (
	"errors"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/store"
	"github.com/weft/weft/server/internal/store/storetest"
)

// world has a clock that stands still, and a token with an old and a new secret.
type world struct {
	*Book
	t        *testing.T
	database *store.Store
	now      time.Time
	ring     credentials.Keyring
	new, old *credentials.Grant
}

func newWorld(t *testing.T, at store.Location) *world {
	w := &world{t: t, database: storetest.Open(t, at), now: time.Unix(1e9, 0)}
	scopes := protocol.TokenScopes{protocol.MayRead}
	newer, older := credentials.NewToken("ann", [32]byte{}), credentials.NewToken("ann", [32]byte{})
	w.ring = credentials.Keyring{"ann": {Scopes: scopes, Keys: []credentials.Key{credentials.NewKey(newer, scopes), credentials.NewKey(older, scopes)}}}
	w.new, w.old = w.ring.Check(newer, w.now), w.ring.Check(older, w.now)
	w.reopen()
	return w
}

func (w *world) reopen() {
	w.Book = &Book{Storage: w.database, Keyring: func() credentials.Keyring { return w.ring }, Now: func() time.Time { return w.now }}
}

func (w *world) link(grant *credentials.Grant) string {
	return testenv.Must(w.NewLink(w.t.Context(), grant)).Secret
}

func (w *world) key(grant *credentials.Grant) string {
	return testenv.Must(w.SignIn(w.t.Context(), w.link(grant))).Secret
}

func (w *world) expectKey(what, key string, valid bool) {
	w.t.Helper()
	if _, err := w.Check(w.t.Context(), key); valid && err != nil || !valid && !errors.Is(err, protocol.CodeUnauthorized) {
		w.t.Errorf("%s: %v", what, err)
	}
}

func TestLinksAndKeysExpire(t *testing.T) {
	storetest.Each(t, func(t *testing.T, at store.Location) {
		w := newWorld(t, at)
		link, key := w.link(w.new), w.key(w.new)
		w.reopen()
		w.now = w.now.Add(LinkLife)
		if _, err := w.SignIn(t.Context(), link); !errors.Is(err, protocol.CodeUnauthorized) {
			t.Errorf("an old link gives %v", err)
		}
		w.now = w.now.Add(KeyLife - LinkLife - time.Second)
		w.expectKey("in its last second", key, true)
		w.now = w.now.Add(time.Second)
		w.expectKey("after it", key, false)
		w.link(w.new)
		if stored := testenv.Must(w.database.SignIns(t.Context())); len(stored) != 1 {
			t.Errorf("the database keeps %v", stored)
		}
	})
}

func TestAKeyEndsWithTheSecretThatAskedForIt(t *testing.T) {
	w := newWorld(t, store.Location{Dir: t.TempDir()})
	ofNew, ofOld := w.key(w.new), w.key(w.old)
	w.ring["ann"].Keys[1].Retires = w.now.Add(time.Hour)
	w.expectKey("in the overlap", ofOld, true)
	w.now = w.now.Add(time.Hour)
	w.expectKey("after the overlap", ofOld, false)
	w.expectKey("of the new secret", ofNew, true)
	w.database.Close()
	w.expectKey("without the database", ofNew, true)
	if err := w.SignOut(t.Context(), ofNew); err == nil {
		t.Error("a sign-out that is not stored succeeds")
	}
}

func TestManyLinksPushOutTheOldestLink(t *testing.T) {
	w := newWorld(t, store.Location{Dir: t.TempDir()})
	key, first := w.key(w.new), w.link(w.new)
	for range MaxPerToken - 1 {
		w.now = w.now.Add(time.Second)
		w.link(w.new)
	}
	w.expectKey("among many links", key, true)
	_, err := w.SignIn(t.Context(), first)
	if stored := len(testenv.Must(w.database.SignIns(t.Context()))); stored != MaxPerToken || err == nil {
		t.Errorf("%d are stored, and the first link gives %v", stored, err)
	}
}
