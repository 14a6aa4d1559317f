package central

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/backup"
	"github.com/weft/weft/server/internal/store"
)

// Store returns the system database.
func (s *Server) Store() *store.Store { return s.database }

// databaseLost stops central services that others have replaced, as a system must have one lock table.
func (s *Server) databaseLost() {
	if cause := context.Cause(s.database.Life()); errors.Is(cause, store.ErrFenced) {
		err := fmt.Errorf("central services stop because of the system database %s: %w", s.database.Name(), cause)
		s.log.Error(err.Error())
		s.stop(err)
	}
}

func (s *Server) serveBackups() error {
	service := &backup.Service{
		Life: s.life,
		Source: func(ctx context.Context, to io.Writer) error {
			_, token := s.table.Activity()
			return backup.Write(ctx, to, s.database, s.options.Dir, token)
		},
		Ended: func(ctx context.Context, bytes int64, err error) {
			s.Audit(ctx, "backup", "", fmt.Sprint(bytes, " bytes"), err)
		},
	}
	for name, function := range service.Functions() {
		s.Serve(name, protocol.MayAdminister, function)
	}
	return nil
}
