package store

import (
	"context"
	"strconv"
)

const revisionConstant = "access revision"

// Access is the tokens and the logon groups. A cluster has them in its log, and the database has a copy.
type Access struct {
	Revision int64 // rises with each change in a cluster
	Tokens   []Token
	Groups   map[string][]string
}

// Access reads the tokens and groups. The caller lets nothing change them meanwhile.
func (s *Store) Access(ctx context.Context) (a Access, err error) {
	revision, err := s.Constant(ctx, revisionConstant)
	if a.Revision, _ = strconv.ParseInt(revision, 10, 64); err == nil {
		a.Tokens, err = s.Tokens(ctx)
	}
	if err == nil {
		a.Groups, err = s.Groups(ctx)
	}
	return a, err
}

// PutAccess replaces all tokens and groups.
func (s *Store) PutAccess(ctx context.Context, a Access) error {
	return s.erase(ctx, func(tx *Tx) error {
		// After a failure, all statements fail.
		_, _ = tx.Exec(`DELETE FROM tokens`)
		_, _ = tx.Exec(`DELETE FROM logon_groups`)
		for _, token := range a.Tokens {
			_ = tx.insertToken(token)
		}
		for name, instances := range a.Groups {
			_ = tx.insertGroup(name, instances)
		}
		return tx.SetConstant(revisionConstant, strconv.FormatInt(a.Revision, 10))
	})
}
