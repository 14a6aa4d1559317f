package store

import (
	"context"
	"database/sql"
	"strings"
	"time"
)

// Token is a named token. Times are kept to the millisecond.
type Token struct {
	Name    string
	Scopes  []string // none contains a space
	Created time.Time
	Keys    []Key // at least one; the newest comes first
}

// Key is what checks one of the secrets that a token has had.
type Key struct {
	Material string
	Created  time.Time
	Retires  time.Time // the end of its overlap; zero for the token's present secret
}

// Tokens returns every token.
func (s *Store) Tokens(ctx context.Context) (tokens []Token, err error) {
	const query = `SELECT t.name, t.scopes, t.created_ms, k.material, k.created_ms, k.retires_ms
		FROM tokens t JOIN token_keys k ON k.token = t.name ORDER BY t.name, k.ordinal`
	err = s.Each(ctx, func(rows *sql.Rows) error {
		var name, scopes string
		var key Key
		var created, keyCreated int64
		var retires sql.NullInt64
		if err := rows.Scan(&name, &scopes, &created, &key.Material, &keyCreated, &retires); err != nil {
			return err
		}
		if key.Created = time.UnixMilli(keyCreated); retires.Valid {
			key.Retires = time.UnixMilli(retires.Int64)
		}
		if len(tokens) == 0 || tokens[len(tokens)-1].Name != name {
			tokens = append(tokens, Token{Name: name, Scopes: strings.Fields(scopes), Created: time.UnixMilli(created)})
		}
		last := &tokens[len(tokens)-1]
		last.Keys = append(last.Keys, key)
		return nil
	}, query)
	return tokens, err
}

// PutToken creates or replaces a token.
func (s *Store) PutToken(ctx context.Context, token Token) error {
	return s.erase(ctx, func(tx *Tx) error {
		if _, err := tx.Exec(deleteToken, token.Name); err != nil {
			return err
		}
		return tx.insertToken(token)
	})
}

func (tx *Tx) insertToken(token Token) error {
	const insertToken = `INSERT INTO tokens (name, scopes, created_ms) VALUES ($1, $2, $3)`
	if _, err := tx.Exec(insertToken, token.Name, strings.Join(token.Scopes, " "), token.Created.UnixMilli()); err != nil {
		return err
	}
	for ordinal, key := range token.Keys {
		const insertKey = `INSERT INTO token_keys (token, ordinal, material, created_ms, retires_ms) VALUES ($1, $2, $3, $4, $5)`
		retires := sql.NullInt64{Int64: key.Retires.UnixMilli(), Valid: !key.Retires.IsZero()}
		if _, err := tx.Exec(insertKey, token.Name, ordinal, key.Material, key.Created.UnixMilli(), retires); err != nil {
			return err
		}
	}
	return nil
}

const deleteToken = `DELETE FROM tokens WHERE name = $1`

// DeleteToken removes a token, if there is one of that name.
func (s *Store) DeleteToken(ctx context.Context, name string) error {
	return s.erase(ctx, deleting(deleteToken, name))
}
