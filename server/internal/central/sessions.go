package central

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/credentials"
	"github.com/weft/weft/server/internal/session"
	"github.com/weft/weft/server/internal/session/keeper"
	"github.com/weft/weft/server/internal/session/sqlstore"
)

const (
	// DefaultMaxSessions is the default of Options.MaxSessions.
	DefaultMaxSessions = 5_000_000
	// endingPatience outlasts the lease of a worker that is paused or cut off.
	endingPatience = 2 * protocol.DefaultTTL
)

func (s *Server) openSessions() error {
	stored := sqlstore.New(s.life, s.database, (&daemonLocks{server: s}).NewToken, s.log)
	s.sessions = session.New(session.Options{
		Store: stored, Locks: newSessionLocks(s), Limit: cmp.Or(s.options.MaxSessions, DefaultMaxSessions), Logger: s.log,
	})
	s.Serve(protocol.FunctionListSessions, protocol.MayAdminister, reading(stored.List))
	s.Serve(protocol.FunctionEndSessions, protocol.MayAdminister, client.JSON(
		func(ctx context.Context, filter protocol.SessionFilter) (protocol.SessionPage, error) {
			page, err := s.endSessions(ctx, stored, filter)
			s.Audit(ctx, "sessions end", describeSessions(filter), fmt.Sprintf("%d ended", len(page.Sessions)), err)
			return page, err
		}))
	return nil
}

func (s *Server) endSessions(ctx context.Context, stored *sqlstore.Store, filter protocol.SessionFilter) (protocol.SessionPage, error) {
	if describeSessions(filter) == "" {
		return protocol.SessionPage{}, protocol.NotRun(protocol.CallBadInput, "say which sessions to end: by handle, user or application")
	}
	page, err := stored.List(ctx, filter)
	if err != nil {
		return protocol.SessionPage{}, err
	}
	names := make([]keeper.Name, len(page.Sessions))
	for i, info := range page.Sessions {
		names[i] = keeper.Name{App: info.App, Key: info.Handle}
	}
	ctx, cancel := context.WithTimeout(ctx, endingPatience)
	defer cancel()
	ended, err := s.sessions.End(ctx, names)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%d sessions are in use by a worker that does not release them; they end when it does, or exits", len(names)-len(ended))
	}
	page.Sessions = slices.DeleteFunc(page.Sessions, func(info protocol.SessionInfo) bool { return !ended[keeper.Name{App: info.App, Key: info.Handle}] })
	return page, err
}

func describeSessions(filter protocol.SessionFilter) string {
	var parts []string
	if filter.App != "" {
		parts = append(parts, filter.App)
	}
	if filter.User != "" {
		parts = append(parts, "user "+filter.User)
	}
	if filter.Handle != 0 {
		parts = append(parts, filter.Handle.String())
	}
	return strings.Join(parts, " ")
}

// sessionsWanted is the error with which a connection leaves the lock service for that of sessions.
type sessionsWanted struct{ protocol.SessionOpening }

func (*sessionsWanted) Error() string { return "the connection is for sessions" }

func (c *connection) serveSessions(opening protocol.SessionOpening) error {
	if _, err := c.leaveLocks(opening.Lease); err != nil {
		return err
	}
	grant := c.grant() // if its scopes change, the connection is closed
	if _, app, worker := credentials.ParseWorkerName(grant.Name); worker {
		opening.App = app
	} else if err := grant.Require(protocol.MayJoin); err != nil { // such a token could make a worker's anyway
		return err
	} else if err := protocol.CheckName("application", opening.App); err != nil {
		return protocol.Errorf(protocol.CodeInvalid, "%v", err)
	}
	return c.server.sessions.ServeConnection(c.socket, c.stream, opening)
}
