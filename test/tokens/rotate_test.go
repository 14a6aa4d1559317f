package tokens_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
)

// holdInShell runs "weft lock" until the file "done" appears, and returns once it holds the lock.
func (s system) holdInShell(variable, name string) *systemtest.Process {
	p := s.remote(variable, "lock", name, "--", "sh", "-c", `echo held; until [ -e "$0" ]; do sleep 0.1; done`, filepath.Join(s.Home, "done"))
	p.AwaitOutput("held")
	return p
}

func (s system) expectStillHeld(before map[string]string, shell *systemtest.Process, locks ...*client.Lock) {
	s.t.Helper()
	now := s.held()
	if maps.DeleteFunc(now, func(key, _ string) bool { return before[key] == "" }); !maps.Equal(now, before) {
		s.t.Errorf("the locks were %v, and are %v", before, now)
	}
	for _, l := range locks {
		must(s.t, context.Cause(l.Context()))
		must(s.t, l.Unlock(s.ctx))
	}
	if s.write("done", ""); shell.Wait() != 0 || strings.Contains(shell.Output(), "weft:") || strings.Contains(s.Output(), "lost the lock") {
		s.t.Errorf("a lock was lost; weft lock says %q", shell.Output())
	}
}

func TestLeasesOutlastTheOverlapAndARestart(t *testing.T) {
	s := start(t, systemtest.Options{App: subject})
	old := map[string]string{"job": s.issue("create", "job", "locks", "call"), "client": s.Token("client"), "admin": s.Token("admin")}
	var locks []*client.Lock
	clients := map[string]*client.Client{}
	for name, token := range old {
		clients[name] = s.dial(token)
		locks = append(locks, s.lock(clients[name], name))
	}
	shell, owner := s.holdInShell("WEFT_TOKEN="+old["job"], "shell"), s.owner(old["job"])
	contains(t, s.call(old["client"], "hold", "worker"), "ok")
	before := s.held()

	current := map[string]string{"job": s.issue("rotate", "job")}
	for _, name := range []string{"client", "admin"} {
		s.Run("token", "rotate", name)
		current[name] = s.Token(name)
	}
	s.Crash("central")
	for name := range old {
		for _, token := range []string{old[name], current[name]} {
			s.dial(token)
			contains(t, s.api(token, "GET locks", ""), "200 ")
			s.awaitCall(token, "who", "ok: "+name)
		}
	}

	for name := range old {
		s.Run("token", "rotate", name, "--overlap", "200ms")
	}
	for name, token := range old {
		testenv.Eventually(t, "the overlap of "+name+" to end", func() bool { return s.refuses(token) })
		s.awaitCall(token, "who", "was rotated")
	}
	s.Crash("central")
	for name, token := range old {
		s.lock(clients[name], name+" again")
		contains(t, outcome(s.tryDial(client.WithToken(token))), "was rotated")
		contains(t, s.api(token, "POST owners", "{}"), "401 ", "was rotated")
		contains(t, s.api(token, "GET locks", ""), "401 ")
	}
	contains(t, s.api(old["job"], "POST "+owner+"/renew", ""), "200 ")
	contains(t, s.api(old["client"], "POST "+owner+"/renew", ""), "401 ")
	contains(t, outcome(clients["admin"].CreateToken(s.ctx, "late", "admin")), "needs the scope admin")
	contains(t, outcome(clients["admin"].Remove(s.ctx, client.Filter{Key: client.Exclusive("job").Key})), "was rotated")
	s.awaitCall(s.Token("client"), "ask", "ok: app:subject")
	contains(t, s.call(s.Token("client"), "hold", "worker again"), "ok")
	s.expectStillHeld(before, shell, locks...)
}

func TestRevokingOldSecretsSparesThoseWhoReadAFile(t *testing.T) {
	s := start(t, systemtest.Options{App: subject})
	oldAdmin, oldClient, file := s.Token("admin"), s.Token("client"), filepath.Join(s.Dir, "client.token")
	follower := s.dial("", client.WithTokenFile(file))
	kept, lost, shell := s.lock(follower, "kept"), s.lock(s.dial(oldClient), "lost"), s.holdInShell("WEFT_TOKEN_FILE="+file, "shell")
	contains(t, s.call(oldClient, "hold", "worker"), "ok")
	before := s.held()
	delete(before, client.Exclusive("lost").Key.String())

	s.Run("token", "rotate", "client", "--revoke-old")
	rotating := s.remote("WEFT_TOKEN="+oldAdmin, "token", "rotate", "admin", "--revoke-old")
	if rotating.Wait() != 0 || !strings.Contains(rotating.Output(), s.Token("admin")) || !s.refuses(oldAdmin) || !s.refuses(oldClient) {
		t.Fatalf("an old secret works, or the new one is not shown: %s", rotating.Output())
	}
	testenv.Eventually(t, "the old secret's lock to end", func() bool { return lost.Context().Err() != nil })
	s.lock(follower, "more")
	s.awaitCall(s.Token("client"), "ask", "ok: app:subject")
	s.expectStillHeld(before, shell, kept)

	must(t, syscall.Kill(s.Running("worker"), syscall.SIGKILL))
	s.lock(follower, "worker")
}

func TestTheCertificateRotatesUnderItsClients(t *testing.T) {
	s := start(t, systemtest.Options{Config: "[central]\nalways_tls = true\n"})
	s.Central = "tls://" + strings.TrimPrefix(s.Central, "tls://")
	first, err := os.ReadFile(filepath.Join(s.Dir, "central.pem"))
	must(t, err)
	trusts := func(certificate string) bool {
		config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "weft-central"}
		config.RootCAs.AppendCertsFromPEM([]byte(certificate))
		conn, err := (&tls.Dialer{Config: config}).DialContext(s.ctx, "tcp", strings.TrimPrefix(s.AdminURL, "https://"))
		return err == nil && conn.Close() == nil
	}
	rotate := func(overlap string) (rotated protocol.RotatedCertificate) {
		must(t, json.Unmarshal([]byte(s.Run("token", "rotate", "--certificate", "--overlap", overlap, "--json")), &rotated))
		s.Crash("central")
		return rotated
	}
	tokens := []string{s.Token("client")}
	l, shell := s.lock(s.dial(tokens[0]), "a"), s.holdInShell("WEFT_TOKEN="+tokens[0], "shell")
	before := s.held()
	for _, overlap := range []string{"1h", "0s"} {
		rotated := rotate(overlap)
		if tokens = append(tokens, s.Token("client")); !strings.HasSuffix(s.Token("client"), "."+rotated.Pin) || s.Token("client") == tokens[0] {
			t.Error("client.token does not have a new pin")
		}
		for _, token := range tokens {
			s.dial(token)
		}
		if over := overlap == "0s"; trusts(string(first)) == over || trusts(rotated.Certificate) != over || strings.Contains(rotated.Certificate, "KEY") {
			t.Errorf("with an overlap of %s, HTTP clients see the wrong certificate", overlap)
		}
	}
	s.expectStillHeld(before, shell, l)
}
