package credentials

import (
	"errors"
	"testing"
	"time"

	"github.com/weft/weft/protocol"
)

func TestOnlyAMetricsTokenScrapesFromTheNetwork(t *testing.T) {
	ring, bearers := Keyring{}, map[string]string{"forged": "Bearer " + NewToken("scraper", [32]byte{}).Text(), "none": ""}
	for name, scopes := range map[string]protocol.TokenScopes{
		"scraper": {"metrics"}, "retired": {"metrics"}, "wider": {"deploy:*", "metrics"}, "admin": {"admin"}, "client": {"call", "locks"},
	} {
		token := NewToken(name, [32]byte{})
		ring[name], bearers[name] = Entry{Scopes: scopes, Keys: []Key{NewKey(token, scopes)}}, "Bearer "+token.Text()
	}
	ring["retired"].Keys[0].Retires = time.Unix(1, 0)
	const forbidden, unknown = protocol.CodeForbidden, protocol.CodeUnauthorized
	for name, want := range map[string][2]error{
		"scraper": {}, "wider": {nil, forbidden}, "admin": {nil, forbidden}, "client": {forbidden, forbidden},
		"retired": {unknown, unknown}, "forged": {unknown, unknown}, "none": {unknown, unknown},
	} {
		for i, onLoopback := range []bool{true, false} {
			if err := ring.CallKeys().AdmitScraper(bearers[name], onLoopback); !errors.Is(err, want[i]) {
				t.Errorf("%s, on loopback %v: %v", name, onLoopback, err)
			}
		}
	}
	if err := LocalCallKeys(NewToken("host", [32]byte{})).AdmitScraper(bearers["scraper"], true); !errors.Is(err, protocol.CodeUnavailable) {
		t.Error("before the instance has joined:", err)
	}
}
