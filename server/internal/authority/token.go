package authority

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/store"
)

type token struct {
	name    string
	scopes  protocol.TokenScopes
	created time.Time
	keys    []key // the newest first
}

type key struct {
	credentials.Key
	created time.Time
}

func newToken(secret protocol.Token, scopes protocol.TokenScopes, now time.Time) token {
	now = now.Truncate(time.Millisecond) // as the database keeps it
	return token{name: secret.Name, scopes: scopes, created: now, keys: []key{{credentials.NewKey(secret, scopes), now}}}
}

func (t token) info(now time.Time) protocol.TokenInfo {
	info := protocol.TokenInfo{Name: t.name, Scopes: t.scopes, Created: t.created.UTC()}
	if newest := t.keys[0].created; !newest.Equal(t.created) {
		info.Rotated = newest.UTC()
	}
	if len(t.keys) > 1 && !t.keys[1].Retired(now) { // no earlier secret outlasts a later one
		info.OverlapUntil = t.keys[1].Retires.UTC()
	}
	return info
}

func (t token) save(ctx context.Context, database Storage) error {
	row := store.Token{Name: t.name, Scopes: strings.Fields(t.scopes.String()), Created: t.created}
	for _, k := range t.keys {
		retires := k.Retires
		k.Retires = time.Time{}
		material, err := json.Marshal(k.Key)
		if err != nil {
			return err
		}
		row.Keys = append(row.Keys, store.Key{Material: string(material), Created: k.created, Retires: retires})
	}
	return database.PutToken(ctx, row)
}

func loadTokens(ctx context.Context, database Storage) (map[string]token, error) {
	rows, err := database.Tokens(ctx)
	if err != nil {
		return nil, err
	}
	tokens := make(map[string]token, len(rows))
	for _, row := range rows {
		t := token{name: row.Name, created: row.Created, keys: make([]key, len(row.Keys))}
		for _, scope := range row.Scopes {
			t.scopes = append(t.scopes, protocol.TokenScope(scope))
		}
		for i, stored := range row.Keys {
			if err := json.Unmarshal([]byte(stored.Material), &t.keys[i].Key); err != nil {
				return nil, fmt.Errorf("a key of the token %q in the system database is damaged: %w", row.Name, err)
			}
			t.keys[i].created, t.keys[i].Retires = stored.Created, stored.Retires
		}
		tokens[t.name] = t
	}
	return tokens, nil
}
