package store

import (
	"context"
	"errors"
	"fmt"
)

// CheckSame returns nil if a URL leads to the database that the content of a BindingName names. It changes nothing.
func CheckSame(ctx context.Context, at Location) error {
	bound, err := at.binding()
	if err != nil {
		return err
	}
	s, err := newPostgres(at, bound)
	if err != nil {
		return err
	}
	defer s.Close()
	secret, err := s.Constant(ctx, SecretConstant)
	switch {
	case errors.Is(err, ErrUnavailable):
		return fmt.Errorf("cannot open the system database %s: %w", s.name, err)
	case err != nil || systemID(secret) != bound.System:
		return fmt.Errorf("the database %s is not that of the system; give every member the same one in WEFT_DATABASE or central.database", s.name)
	}
	return nil
}
