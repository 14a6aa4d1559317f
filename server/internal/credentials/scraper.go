package credentials

import (
	"crypto/hmac"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/protocol"
)

// scopesAtInstances returns those of a token's scopes that an instance acts on. MayRead
// stands for any that is more than MayReadMetrics, in a token that has that.
func scopesAtInstances(all protocol.TokenScopes) (scopes protocol.TokenScopes) {
	if all.Allow(protocol.MayCall) {
		scopes = append(scopes, protocol.MayCall)
	}
	if slices.Equal(all, protocol.TokenScopes{protocol.MayReadMetrics}) {
		return all
	} else if all.Allow(protocol.MayReadMetrics) {
		scopes = append(scopes, protocol.MayRead)
	}
	return scopes
}

// AdmitScraper checks the Authorization header of a request for an instance's metrics. That port has
// no TLS, so from the network it takes only a token that allows nothing else. Every error is a *protocol.Error.
func (k CallKeys) AdmitScraper(authorization string, onLoopback bool) error {
	scheme, text, _ := strings.Cut(authorization, " ")
	token, err := protocol.ParseToken(text)
	if err != nil || !strings.EqualFold(scheme, "Bearer") {
		return protocol.Errorf(protocol.CodeUnauthorized, `send "Authorization: Bearer TOKEN", with a token from weft token create NAME metrics`)
	}
	offered, entry := pack(token.CallKey().Verifier()), k.Tokens[token.Name]
	at := slices.IndexFunc(entry.Keys, func(key Key) bool { return hmac.Equal(offered, key.Calls) })
	switch {
	case at < 0 && k.Partial && len(entry.Keys) == 0:
		return protocol.Errorf(protocol.CodeUnavailable, "this instance cannot check the token until it has heard from central services")
	case at < 0:
		return protocol.Errorf(protocol.CodeUnauthorized, "the token is not one of this system, or has been revoked")
	case entry.Keys[at].Retired(time.Now()):
		return (&Grant{Name: token.Name, Retired: true, key: entry.Keys[at]}).RequireCurrent()
	case !onLoopback && entry.Scopes.Allow(protocol.MayRead):
		return protocol.Errorf(protocol.CodeForbidden, "this port has no TLS, and the token %s allows more than metrics; "+
			"rotate it, and scrape with one from weft token create NAME metrics", token.Name)
	}
	return entry.Scopes.Require(token.Name, protocol.MayReadMetrics)
}
