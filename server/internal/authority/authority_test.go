package authority

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/store"
)

var check = testenv.Check

func open(t *testing.T, dir string) *Authority {
	database := testenv.Must(store.Open(t.Context(), store.Location{Dir: dir}))
	a := testenv.Must(Open(t.Context(), Options{Dir: dir, Store: database}))
	t.Cleanup(func() {
		a.Close()
		database.Close()
	})
	return a
}

// states says what each secret is worth some time from now.
func states(a *Authority, after time.Duration, secrets ...string) string {
	var words []string
	for _, secret := range secrets {
		switch grant := a.Keyring().Check(testenv.Must(protocol.ParseToken(secret)), time.Now().Add(after)); {
		case grant == nil:
			words = append(words, "refused")
		case grant.Retired:
			words = append(words, "retired")
		default:
			words = append(words, "good")
		}
	}
	return strings.Join(words, " ")
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOverlapsLastThroughARestartAndNeverGrow(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	a := open(t, dir)
	secrets := []string{testenv.Must(a.Create(ctx, protocol.TokenChange{Name: "job", Scopes: []string{"locks"}})).Token}
	rotate := func(change protocol.TokenChange) {
		change.Name = "job"
		secrets = append(secrets, testenv.Must(a.Rotate(ctx, change)).Token)
		a = open(t, dir)
	}
	rotate(protocol.TokenChange{Overlap: time.Hour})
	rotate(protocol.TokenChange{Overlap: 3 * time.Hour})
	expect(t, states(a, 0, secrets...), "good good good")
	expect(t, states(a, 2*time.Hour, secrets...), "retired good good")
	rotate(protocol.TokenChange{})
	expect(t, states(a, 0, secrets...), "retired retired retired good")
	rotate(protocol.TokenChange{RevokeOld: true})
	expect(t, states(a, 0, secrets...), "refused refused refused refused good")
	testenv.Must(a.Revoke(ctx, protocol.TokenChange{Name: "job"}))
	expect(t, states(open(t, dir), 0, secrets[4]), "refused")
}

func TestACrashBeforeTheFileIsWrittenLeavesTheAdminIn(t *testing.T) {
	for _, change := range []protocol.TokenChange{{Name: "admin", Overlap: time.Minute}, {Name: "admin"}, {Name: "admin", RevokeOld: true}} {
		dir := t.TempDir()
		a, path := open(t, dir), filepath.Join(dir, credentials.AdminFile)
		old := testenv.Must(os.ReadFile(path))
		issued := testenv.Must(a.Rotate(t.Context(), change))
		expect(t, string(testenv.Must(os.ReadFile(path))), issued.Token+"\n")
		expect(t, states(open(t, dir), time.Hour, issued.Token), "good")
		check(t, os.WriteFile(path, old, 0o600))
		restarted := open(t, dir)
		expect(t, states(restarted, time.Hour, string(old), issued.Token), "good refused")
		expect(t, string(restarted.Derive("seed")), string(a.Derive("seed")))
	}
}

func TestARotationThatCannotBeWrittenChangesNothing(t *testing.T) {
	dir := t.TempDir()
	a, path := open(t, dir), filepath.Join(dir, credentials.AdminFile)
	old := string(testenv.Must(os.ReadFile(path)))
	check(t, os.Remove(path))
	check(t, os.MkdirAll(filepath.Join(path, "in the way"), 0o700))
	for _, want := range []string{path, "system database"} {
		if _, err := a.Rotate(t.Context(), protocol.TokenChange{Name: "admin", RevokeOld: true}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		expect(t, states(a, time.Hour, old), "good")
		a.options.Store.(*store.Store).Close()
	}
}

func TestTheEndOfAnOverlapIsAnnouncedAfterARestart(t *testing.T) {
	dir := t.TempDir()
	first := open(t, dir)
	testenv.Must(first.Rotate(t.Context(), protocol.TokenChange{Name: "client", Overlap: 2 * time.Second}))
	first.Close()
	announced := make(chan credentials.Keyring, 8)
	open(t, dir).Watch(func(ring credentials.Keyring) { announced <- ring })
	testenv.Eventually(t, "the announcement", func() bool {
		return len(announced) > 0 && (<-announced)["client"].Keys[1].Retired(time.Now())
	})
}

func TestTheDatabaseHoldsNoSecret(t *testing.T) {
	dir := t.TempDir()
	a := open(t, dir)
	named := testenv.Must(protocol.ParseToken(testenv.Must(a.Create(t.Context(), protocol.TokenChange{Name: "job", Scopes: []string{"instance"}})).Token))
	content := testenv.Must(os.ReadFile(filepath.Join(dir, store.FileName)))
	for _, token := range []protocol.Token{named, named.CallKey(), a.files.Admin, a.files.Client} {
		part := token.Secret[:30]
		for _, form := range []string{string(part), base64.StdEncoding.EncodeToString(part), base64.URLEncoding.EncodeToString(part)} {
			if bytes.Contains(content, []byte(form)) {
				t.Errorf("it has the secret of %v", token)
			}
		}
	}
}

func TestTheMostTokensFitInOnePush(t *testing.T) {
	a, change := open(t, t.TempDir()), protocol.TokenChange{Name: "admin", Overlap: MaxOverlap}
	for range credentials.MaxGenerations + 1 {
		testenv.Must(a.Rotate(t.Context(), change))
	}
	for len(a.tokens) < MaxTokens {
		a.tokens[fmt.Sprintf("%0*d", MaxNameBytes, len(a.tokens))] = a.tokens["admin"]
	}
	a.rebuild()
	if size := len(testenv.Must(json.Marshal(a.Keyring().CallKeys()))); size > protocol.MaxMessage || len(a.tokens["admin"].keys) != credentials.MaxGenerations {
		t.Errorf("%d keys each take %d bytes", len(a.tokens["admin"].keys), size)
	}
	if _, err := a.Create(t.Context(), protocol.TokenChange{Name: "more", Scopes: []string{"read"}}); !strings.Contains(fmt.Sprint(err), "1000 tokens") {
		t.Error(err)
	}
}
