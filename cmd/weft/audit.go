package main

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
)

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "audit", Short: "List the latest admin actions, the newest last", Args: cobra.NoArgs,
		Example: "  weft audit --action token --since 24h\n  weft audit --target shop --failed --json",
	}
	found, asJSON, flags := addCentralFlags(cmd), addJSONFlag(cmd), cmd.Flags()
	var filter server.AuditFilter
	flags.StringVar(&filter.Who, "who", "", "only the actions of the token with this `name`")
	flags.StringVar(&filter.Action, "action", "", "only the actions that begin with these `words`, such as token or \"token create\"")
	flags.StringVar(&filter.Target, "target", "", "only the actions on this `name`")
	flags.Var((*pastMoment)(&filter.Since), "since", "only from this date or time, or from this long ago")
	flags.Var((*pastMoment)(&filter.Until), "until", "only before this date or time, or before this long ago")
	flags.BoolVar(&filter.Failed, "failed", false, "only the actions that failed")
	flags.IntVar(&filter.Limit, "limit", 100, "how many of the newest to show; 0 for all")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if filter.Limit < 0 {
			return errors.New("--limit is negative; give a number of entries, or 0 for all")
		}
		c, err := found.dial(cmd.Context(), protocol.MayAdminister, client.WithLabel("weft audit"))
		if err != nil {
			return err
		}
		defer c.Close()
		entries, err := server.AuditLog(cmd.Context(), c, filter)
		if err != nil {
			return err
		}
		if slices.Reverse(entries); *asJSON {
			return printJSON(entries)
		}
		table := newTable(os.Stdout, "TIME", "WHO", "ACTION", "TARGET", "DETAIL", "OUTCOME")
		for _, e := range entries {
			outcome := "ok"
			if e.Failure != "" {
				outcome = "failed: " + e.Failure
			}
			table.row(moment(e.Time), e.Who, e.Action, cmp.Or(e.Target, "-"), cmp.Or(e.Detail, "-"), outcome)
		}
		table.end()
		return nil
	}
	return cmd
}

// pastMoment is a flag for a time.
type pastMoment time.Time

func (m *pastMoment) Set(text string) error {
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		*m = pastMoment(time.Now().Add(-ago))
		return nil
	}
	if digits, isDays := strings.CutSuffix(text, "d"); isDays {
		if days, err := strconv.ParseUint(digits, 10, 16); err == nil {
			*m = pastMoment(time.Now().UTC().AddDate(0, 0, -int(days)))
			return nil
		}
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), time.Local); err == nil {
			*m = pastMoment(t)
			return nil
		}
	}
	return errors.New("write 90m, 7d, 2027-01-31 or 2027-01-31T09:00:00Z")
}

func (*pastMoment) String() string { return "" }
func (*pastMoment) Type() string   { return "TIME" }
