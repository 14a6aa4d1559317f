package client

import (
	"context"
	"iter"

	"github.com/weft/weft/protocol"
)

// Types of listings.
type (
	// SessionFilter selects users' sessions.
	SessionFilter = protocol.SessionFilter
	// SessionInfo describes a session without its ID or its values.
	SessionInfo = protocol.SessionInfo
)

// Sessions yields the sessions that a filter selects, by application and handle. It needs the admin scope.
func (c *Client) Sessions(ctx context.Context, filter SessionFilter) iter.Seq2[SessionInfo, error] {
	return c.sessionPages(ctx, protocol.FunctionListSessions, filter)
}

// EndSessions ends the sessions that a filter selects, which must not be empty, and their locks. It yields
// each once no worker has it any more. It needs the admin scope.
func (c *Client) EndSessions(ctx context.Context, filter SessionFilter) iter.Seq2[SessionInfo, error] {
	return c.sessionPages(ctx, protocol.FunctionEndSessions, filter)
}

func (c *Client) sessionPages(ctx context.Context, function string, filter SessionFilter) iter.Seq2[SessionInfo, error] {
	return func(yield func(SessionInfo, error) bool) {
		for filter := filter; ; {
			page, err := CallJSON[protocol.SessionPage](ctx, c.Central(), function, filter)
			if err != nil {
				yield(SessionInfo{}, err)
				return
			}
			for _, session := range page.Sessions {
				if !yield(session, nil) {
					return
				}
			}
			if filter.After = page.Next; page.Next.Handle == 0 {
				return
			}
		}
	}
}
