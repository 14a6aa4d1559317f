package store

import (
	"context"
	"database/sql"
	"encoding/base64"
)

// Members returns the message server's record of each member, by name.
func (s *Store) Members(ctx context.Context) (map[string][]byte, error) {
	records := map[string][]byte{}
	err := s.Each(ctx, func(rows *sql.Rows) error {
		var name, record string
		err := rows.Scan(&name, &record)
		records[name], _ = base64.StdEncoding.DecodeString(record) // the message server drops a damaged one
		return err
	}, `SELECT name, record FROM members`)
	return records, err
}

// ChangeMembers stores records by name. An empty one deletes.
func (s *Store) ChangeMembers(ctx context.Context, records map[string][]byte) error {
	return s.Change(ctx, func(tx *Tx) (err error) {
		const put = `INSERT INTO members (name, record) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET record = excluded.record`
		for name, record := range records {
			if len(record) == 0 {
				_, err = tx.Exec(`DELETE FROM members WHERE name = $1`, name)
			} else {
				_, err = tx.Exec(put, name, base64.StdEncoding.EncodeToString(record))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
