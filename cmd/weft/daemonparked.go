package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
)

func parkedCommand() *cobra.Command {
	a := newDaemonAction("parked ID", "List the messages that have failed three times", 1, protocol.MayAdminister)
	asJSON := addJSONFlag(a.Command)
	return a.onDaemon(func(ctx context.Context, d *client.Daemon, _ []string) error {
		return printListing(d.Parked(ctx), *asJSON, server.NewParkedMessage, parkedCells,
			"MESSAGE", "SENT", "FROM", "TENANT", "USER", "CONTENT", "CODE", "FAILED", "REASON")
	})
}

func parkedCells(p client.ParkedMessage) []string {
	from := p.Sender
	if p.Timer != "" {
		from = "timer " + p.Timer
	} else if p.Topic != "" {
		from = "topic " + p.Topic
	}
	return []string{p.ID, moment(p.Sent), from, p.Tenant, p.User, protocol.Shorten(strings.Join(messageLines(p.Message), " "), longestCell),
		fmt.Sprint(p.Failure.Code), moment(p.Failure.Time), protocol.Shorten(p.Failure.Reason, longestCell)}
}

func unparkCommand(name, short, done string, move func(*client.Daemon, context.Context, string) (int, error)) *cobra.Command {
	a := newDaemonAction(name+" ID {MESSAGE | --all}", short, 2, protocol.MayAdminister)
	all, asJSON := a.Flags().Bool("all", false, "every parked message of the daemon"), addJSONFlag(a.Command)
	return a.onDaemon(func(ctx context.Context, d *client.Daemon, rest []string) error {
		messageID := cmp.Or(rest...)
		if *all == (messageID != "") { // the manager takes an empty ID for all
			return fmt.Errorf("give either a message's ID, from weft daemon parked %s, or --all", d.ID())
		}
		count, err := move(d, ctx, messageID)
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(map[string]int{"count": count})
		}
		_, err = fmt.Printf("%s %d of the parked messages.\n", done, count)
		return err
	})
}
