package tokens_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/systemtest"
	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/protocol"
)

func TestEveryPortChecksScopes(t *testing.T) {
	s := start(t, systemtest.Options{App: subject})
	owner := s.owner(s.Token("client"))
	for scope := range strings.FieldsSeq("metrics read locks call register:tax register:other deploy:shop instance admin") {
		name := "may-" + strings.ReplaceAll(scope, ":", "-")
		token := s.issue("create", name, scope)
		c, ctx := s.dial(token), s.ctx
		var called string
		testenv.Eventually(t, "the ICM to know the token", func() bool {
			called = s.call(token, "who", "")
			return !strings.Contains(called, "not valid")
		})
		for _, use := range []struct{ got, allowed, needs, holders string }{
			{outcome(c.TryLock(ctx, client.Shared("a"))), "allowed", "locks", "locks instance"},
			{outcome(c.List(ctx, client.Filter{})), "allowed", "read or locks", "read locks instance"},
			{outcome(c.Stats(ctx)), "allowed", "metrics or locks", "metrics read locks instance"},
			{outcome(c.Remove(ctx, client.Filter{Key: client.Shared("b").Key})), "allowed", "admin", ""},
			{outcome(c.Revoke(ctx, "app:shop:1:"+name)), "allowed", "instance", "instance"},
			{outcome(c.Tokens(ctx)), "allowed", "read", "read instance"},
			{outcome(c.CreateToken(ctx, "by-"+name, "read")), "allowed", "admin", ""},
			{outcome(c.Subscribe(ctx, "news")), "allowed", "call", "call instance"},
			{outcome(c.Register(ctx, "tax", new(client.Functions))), "allowed", "register:tax", "register:tax"},
			{outcome(c.Join(ctx, client.Member{Kind: protocol.KindInstance, Name: name}, client.JoinOptions{})), "allowed", "instance", "instance"},
			{called, "ok: " + name, "call", "call instance"},
			{s.api(token, "POST owners", "{}"), "201 ", "locks", "locks instance"},
			{s.api(token, "POST "+owner+"/renew", ""), "200 ", "locks", "locks instance"},
			{s.api(token, "GET locks", ""), "200 ", "read or locks", "read locks instance"},
			{s.api(token, "GET stats", ""), "200 ", "metrics or locks", "metrics read locks instance"},
		} {
			want := "needs the scope " + use.needs + ", which the token " + name
			if scope == "admin" || slices.Contains(strings.Fields(use.holders), scope) {
				want = use.allowed
			}
			if !strings.Contains(use.got, want) {
				t.Errorf("%s gives %q, want %q", scope, use.got, want)
			}
		}
	}
}

func TestAnInstanceRevokesOnlyItsOwnWorkers(t *testing.T) {
	s := start(t, systemtest.Options{})
	c := s.dial(s.issue("create", "host", "instance"))
	contains(t, outcome(c.Revoke(s.ctx, "app:shop:1:admin")), "needs the scope admin")
	contains(t, outcome(c.Revoke(s.ctx, "client")), "only a worker's token")
}

func TestRevokingCutsOffAtOnceAndFreesLocksOnlyWhenTheHolderKnows(t *testing.T) {
	s := start(t, systemtest.Options{App: subject})
	token := s.issue("create", "job", "locks", "call")
	s.awaitCall(token, "who", "ok: job")
	pool, err := client.NewPool([]string{s.Calls}, client.PoolOptions{Token: token})
	must(t, err)
	defer pool.Close()
	contains(t, outcome(pool.Call(s.ctx, "who", nil)), "allowed")
	holder, other := s.dial(token), s.dial(s.Token("client"))
	held := s.lock(holder, "a")
	s.lock(other, "b")
	owner, waited := s.owner(token), make(chan string)
	go func() { waited <- s.api(token, "POST "+owner+"/lock", `{"locks": [{"name": "b"}], "wait": "1m"}`) }()
	testenv.Eventually(t, "the request to wait", func() bool {
		stats, _ := other.Stats(s.ctx)
		return stats.Waits > 0
	})

	s.Run("token", "revoke", "job")
	contains(t, <-waited, "401 ", "revoked")
	contains(t, s.api(token, "POST "+owner+"/renew", ""), "401 ")
	if _, err := holder.TryLock(s.ctx, client.Exclusive("c")); !errors.Is(err, client.ErrUnauthorized) {
		t.Errorf("the revoked client gets %v", err)
	}
	contains(t, outcome(other.TryLock(s.ctx, client.Exclusive("a"))), "is held")
	if s.lock(other, "a"); context.Cause(held.Context()) == nil {
		t.Error("the lock has two holders")
	}
	testenv.Eventually(t, "the ICM to end the connection", func() bool { return outcome(pool.Call(s.ctx, "who", nil)) != "allowed" })

	s.issue("create", "job", "locks", "call")
	if s.Run("restart", "central"); !s.refuses(token) {
		t.Error("the secret is back with its name")
	}
}
