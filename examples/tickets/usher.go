package main

import (
	"context"
	"strconv"

	"github.com/weft/weft/protocol/pcp"
	"github.com/weft/weft/server/app"
)

// usher counts the guests of each show.
type usher struct{ app.DaemonBase }

func (usher) OnMessage(c *app.DaemonContext, m app.DaemonMessage) error {
	if show := m.Get("booked"); show != "" {
		guests, _ := strconv.Atoi(c.Saved().Get(show))
		c.Saved().Set(show, strconv.Itoa(guests+1))
	}
	return c.Reply(*c.Saved())
}

func tellUsher(ctx context.Context, show string) error {
	_, err := app.Daemons().Daemon("usher/door").Send(ctx, pcp.Message{}.With("booked", show))
	return err
}
