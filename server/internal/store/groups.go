package store

import (
	"context"
	"database/sql"
)

// Groups returns every logon group with the sorted names of its instances.
func (s *Store) Groups(ctx context.Context) (map[string][]string, error) {
	groups := map[string][]string{}
	const query = `SELECT g.name, i.instance FROM logon_groups g LEFT JOIN logon_group_instances i ON i.logon_group = g.name ORDER BY i.instance`
	err := s.Each(ctx, func(rows *sql.Rows) error {
		var name string
		var instance sql.NullString
		err := rows.Scan(&name, &instance)
		if instance.Valid {
			groups[name] = append(groups[name], instance.String)
		} else {
			groups[name] = []string{}
		}
		return err
	}, query)
	return groups, err
}

// PutGroup creates or replaces a logon group, which may be empty.
func (s *Store) PutGroup(ctx context.Context, name string, instances []string) error {
	return s.Change(ctx, func(tx *Tx) error {
		if _, err := tx.Exec(deleteGroup, name); err != nil {
			return err
		}
		return tx.insertGroup(name, instances)
	})
}

func (tx *Tx) insertGroup(name string, instances []string) error {
	if _, err := tx.Exec(`INSERT INTO logon_groups (name) VALUES ($1)`, name); err != nil {
		return err
	}
	for _, instance := range instances {
		const insert = `INSERT INTO logon_group_instances (logon_group, instance) VALUES ($1, $2) ON CONFLICT DO NOTHING`
		if _, err := tx.Exec(insert, name, instance); err != nil {
			return err
		}
	}
	return nil
}

const deleteGroup = `DELETE FROM logon_groups WHERE name = $1`

// DeleteGroup removes a logon group, if there is one of that name.
func (s *Store) DeleteGroup(ctx context.Context, name string) error {
	return s.Change(ctx, deleting(deleteGroup, name))
}

func deleting(statement, name string) func(*Tx) error {
	return func(tx *Tx) error {
		_, err := tx.Exec(statement, name)
		return err
	}
}
