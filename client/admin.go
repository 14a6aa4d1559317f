package client

import (
	"context"
	"iter"

	"github.com/weft/weft/protocol"
)

// Types of listings.
type (
	// Filter selects locks. Its Key is that of a Request, such as Shared("orders").Key for a whole name.
	Filter = protocol.Filter
	// Page is part of a listing.
	Page = protocol.Page
	// Row is a lock that is held or awaited.
	Row = protocol.LockRow
	// Stats describes the lock service.
	Stats = protocol.Stats
)

func (c *Client) page(ctx context.Context, kind protocol.Type, filter Filter) (Page, error) {
	if err := filter.Check(); err != nil {
		return Page{}, err
	}
	reply, err := c.ask(ctx, protocol.Request{Type: kind, Filter: &filter}, protocol.TypePage)
	if err != nil {
		return Page{}, err
	}
	return *reply.Page, nil
}

func (c *Client) rows(kind protocol.Type, filter Filter) pageReader[Row, string] {
	return func(ctx context.Context, after string) ([]Row, string, error) {
		filter := filter
		filter.After = after
		page, err := c.page(ctx, kind, filter)
		return page.Rows, page.Next, err
	}
}

// List returns one page of held locks. For the next, set filter.After to its Next.
func (c *Client) List(ctx context.Context, filter Filter) (Page, error) {
	return c.page(ctx, protocol.TypeList, filter)
}

// Locks yields the held locks, page after page, in no meaningful order.
func (c *Client) Locks(ctx context.Context, filter Filter) iter.Seq2[Row, error] {
	return pagesAhead(ctx, filter.After, c.rows(protocol.TypeList, filter))
}

// Waiters yields the awaited locks, in order of arrival.
func (c *Client) Waiters(ctx context.Context, filter Filter) iter.Seq2[Row, error] {
	return pagesAhead(ctx, filter.After, c.rows(protocol.TypeWaiters, filter))
}

// Stats describes the lock service.
func (c *Client) Stats(ctx context.Context) (Stats, error) {
	reply, err := c.ask(ctx, protocol.Request{Type: protocol.TypeStats}, protocol.TypeReport)
	if err != nil {
		return Stats{}, err
	}
	return *reply.Stats, nil
}

// Remove ends the locks that a filter selects, which must give a key or an
// owner, and returns them. It needs the admin token. The server logs each lock
// and tells its holder, but does not wait for the holder to stop.
func (c *Client) Remove(ctx context.Context, filter Filter) (removed []Row, err error) {
	for row, err := range pages(ctx, filter.After, c.rows(protocol.TypeRemove, filter)) {
		if err != nil {
			return removed, err
		}
		removed = append(removed, row)
	}
	return removed, nil
}

// Revoke ends every lease opened with the worker's token of that name at once, refuses
// the token from then on, and returns how many leases ended. It is for the controller
// that issued the token, once the worker is gone. RevokeToken is for named tokens.
func (c *Client) Revoke(ctx context.Context, tokenName string) (int, error) {
	if err := protocol.CheckLabels(tokenName); err != nil {
		return 0, err
	}
	reply, err := c.ask(ctx, protocol.Request{Type: protocol.TypeRevoke, Identity: protocol.Identity{Label: tokenName}}, protocol.TypeDone)
	return int(reply.Value), err
}
