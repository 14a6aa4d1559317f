package store

import (
	"context"
	"database/sql"
	"time"
)

// SignIn is a link to the console, or the key for which one was exchanged. It holds no secret.
type SignIn struct {
	Digest   string // of its secret
	Kind     string
	Token    string // the name of the token that it stands for
	TokenKey string // which of that token's secrets
	Expires  time.Time
}

// SignIns returns them all, by digest.
func (s *Store) SignIns(ctx context.Context) (map[string]SignIn, error) {
	all := map[string]SignIn{}
	err := s.Each(ctx, func(rows *sql.Rows) error {
		var in SignIn
		var millis int64
		err := rows.Scan(&in.Digest, &in.Kind, &in.Token, &in.TokenKey, &millis)
		in.Expires = time.UnixMilli(millis).UTC()
		all[in.Digest] = in
		return err
	}, `SELECT digest, kind, token, token_key, expires_ms FROM sign_ins`)
	return all, err
}

// ChangeSignIns deletes some by digest and adds others, in one transaction.
func (s *Store) ChangeSignIns(ctx context.Context, ended []string, added ...SignIn) error {
	return s.Change(ctx, func(tx *Tx) error {
		for _, digest := range ended {
			if _, err := tx.Exec(`DELETE FROM sign_ins WHERE digest = $1`, digest); err != nil {
				return err
			}
		}
		for _, in := range added {
			const insert = `INSERT INTO sign_ins (digest, kind, token, token_key, expires_ms) VALUES ($1, $2, $3, $4, $5)`
			if _, err := tx.Exec(insert, in.Digest, in.Kind, in.Token, in.TokenKey, in.Expires.UnixMilli()); err != nil {
				return err
			}
		}
		return nil
	})
}

// EndSignIns deletes them all.
func (tx *Tx) EndSignIns() error {
	_, err := tx.Exec(`DELETE FROM sign_ins`)
	return err
}
