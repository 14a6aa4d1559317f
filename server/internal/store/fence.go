package store

import (
	"context"
	"fmt"
)

// Fence is a fenced lock as the database sees it.
type Fence struct {
	Name  string // stands for the lock, such as "deploy shop"
	Token uint64 // of the present grant
}

// Fenced is Change for the holder of a lock. It fails with ErrFenced, before work runs, once a
// higher token has been used. A new holder must read in Fenced, or after its first one.
func (s *Store) Fenced(ctx context.Context, fence Fence, work func(*Tx) error) error {
	return s.Change(ctx, func(tx *Tx) error {
		if err := tx.Fence(fence); err != nil {
			return err
		}
		return work(tx)
	})
}

// Fence raises a fence to its token, or returns ErrFenced if it is higher already.
// The transaction can go on after that error.
func (tx *Tx) Fence(fence Fence) error {
	const raise = `INSERT INTO fences (name, token) VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET token = excluded.token WHERE fences.token <= excluded.token`
	raised, err := tx.Exec(raise, fence.Name, fence.Token)
	if err == nil && raised == 0 {
		return fmt.Errorf("the token %d is too old for %q: %w", fence.Token, fence.Name, ErrFenced)
	}
	return err
}

// DropFence forgets a fence whose name will not be used again.
func (tx *Tx) DropFence(name string) error {
	_, err := tx.Exec(`DELETE FROM fences WHERE name = $1`, name)
	return err
}

// RaiseFences raises every fence to a token at least, and returns the highest.
func (tx *Tx) RaiseFences(token uint64) (highest uint64, err error) {
	if _, err := tx.Exec(`UPDATE fences SET token = $1 WHERE token < $1`, token); err != nil {
		return 0, err
	}
	err = tx.Row(`SELECT coalesce(max(token), $1) FROM fences`, token).Scan(&highest)
	return highest, err
}
