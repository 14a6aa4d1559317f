package central

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/authority"
	"github.com/weft/weft/server/internal/backup"
	"github.com/weft/weft/server/internal/essentials"
	"github.com/weft/weft/server/internal/message"
	"github.com/weft/weft/server/internal/store"
)

// records hold the tokens, groups and members.
type records interface {
	authority.Storage
	message.Storage
}

// Store returns the system database. In a cluster it may not have been reached yet.
func (s *Server) Store() *store.Store { return s.database }

func (s *Server) records() records {
	if s.essentials != nil {
		return s.essentials
	}
	return s.database
}

func (s *Server) openDatabase() (err error) {
	o := s.options
	at := store.Location{Dir: o.Dir, URL: o.Database, Term: o.Term, Shared: o.Shared}
	isLeader := o.Term > 0 && o.Shared != nil
	inDoubt := isLeader && len(o.Shared.Get(doubtName)) > 0
	if isLeader && !inDoubt && o.Database != "" && essentials.Exist(o.Shared) {
		s.database, err = store.OpenLate(at)
	} else {
		s.database, err = store.Open(s.life, at)
	}
	if err != nil {
		return err
	}
	s.running.Go(s.watchDatabase)
	// Only an earlier start, which had a database, makes the journal.
	if _, err := os.Stat(filepath.Join(o.Dir, JournalName)); err == nil && s.database.IsNew() {
		s.log.Warn("the system database was missing or empty, so any named tokens and logon groups are gone, with releases, settings and daemons; "+
			"stop and run weft restore --replace, or create them again", "file", s.database.Name())
	}
	if !isLeader {
		return nil
	}
	if s.essentials, err = essentials.Open(s.life, o.Shared, s.database); err != nil {
		return err
	}
	s.running.Go(func() { s.essentials.KeepCopied(s.life) })
	if inDoubt {
		return o.Shared.Put(s.life, doubtName, nil)
	}
	return nil
}

// watchDatabase stops central services that others have replaced, as a system must have one lock table.
// Once they stop, it keeps a silent database from holding that up.
func (s *Server) watchDatabase() {
	select {
	case <-s.life.Done():
		s.database.Hurry()
		return
	case <-s.database.Life().Done():
	}
	cause := context.Cause(s.database.Life())
	err := fmt.Errorf("central services stop because of the system database %s: %w", s.database.Name(), cause)
	switch {
	case errors.Is(cause, store.ErrUnavailable): // an extension has begun the stop
		err = errStopped
	case s.options.Term == 0:
		s.log.Error(err.Error())
	case !errors.Is(cause, store.ErrFenced):
		_ = s.options.Shared.Put(s.life, doubtName, []byte(cause.Error())) // or else the next leader finds out
	}
	s.stop(err)
}

func (s *Server) serveBackups() error {
	service := &backup.Service{
		Life: s.life,
		Source: func(ctx context.Context, to io.Writer) error {
			if s.essentials != nil {
				if err := s.essentials.Copy(ctx); err != nil {
					return err
				}
			}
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
