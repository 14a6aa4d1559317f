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
	return pagesAhead(ctx, filter.After, c.sessionPages(protocol.FunctionListSessions, filter))
}

// EndSessions ends the sessions that a filter selects, which must not be empty, and their locks. It yields
// each once no worker has it any more. It needs the admin scope.
func (c *Client) EndSessions(ctx context.Context, filter SessionFilter) iter.Seq2[SessionInfo, error] {
	return pages(ctx, filter.After, c.sessionPages(protocol.FunctionEndSessions, filter))
}

func (c *Client) sessionPages(function string, filter SessionFilter) pageReader[SessionInfo, protocol.SessionCursor] {
	return func(ctx context.Context, after protocol.SessionCursor) ([]SessionInfo, protocol.SessionCursor, error) {
		filter := filter
		filter.After = after
		page, err := CallJSON[protocol.SessionPage](ctx, c.Central(), function, filter)
		if page.Next.Handle == 0 {
			page.Next = protocol.SessionCursor{}
		}
		return page.Sessions, page.Next, err
	}
}
