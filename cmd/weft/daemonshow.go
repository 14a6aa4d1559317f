package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
)

func showDaemonCommand() *cobra.Command {
	a := newDaemonAction("show ID", "Show a daemon with its saved state, timers and last error", 1, protocol.MayAdminister)
	asJSON := addJSONFlag(a.Command)
	return a.onDaemon(func(ctx context.Context, d *client.Daemon, _ []string) error {
		details, err := d.Show(ctx)
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(server.NewDaemonDetails(details))
		}
		out := bufio.NewWriter(os.Stdout)
		writeDaemonDetails(out, details)
		return out.Flush()
	})
}

func writeDaemonDetails(out io.Writer, d client.DaemonDetails) {
	// Each line is indented, so that no text of a user's can pass for an entry.
	entry := func(title string, lines ...string) {
		for _, line := range lines {
			fmt.Fprintf(out, "%-12s%s\n", title, printable(line))
			title = ""
		}
	}
	entry("ID", d.ID)
	entry("Class", d.Class)
	entry("Name", cmp.Or(d.Name, "-"))
	entry("App", d.App)
	entry("State", string(d.State))
	if d.PID != 0 {
		entry("Runs on", fmt.Sprintf("host %s, instance %s, process %d, release %d, fencing token %d", d.Host, d.Instance, d.PID, d.Release, d.Token))
	}
	entry("Created", moment(d.Created))
	entry("Autostart", yesOrNo(d.Autostart))
	entry("Started by", fmt.Sprintf("token %s, tenant %s, user %s", cmp.Or(d.StartedBy, "-"), cmp.Or(d.Tenant, "-"), cmp.Or(d.User, "-")))
	entry("Events", fmt.Sprint(d.Events))
	entry("Errors", fmt.Sprint(d.Errors))
	entry("Messages", fmt.Sprintf("%d pending, %d parked, %d missed", d.Pending, d.Parked, d.Missed))
	var timers []string
	for _, timer := range d.Timers {
		timers = append(timers, timer.Name+" at "+moment(timer.Due))
	}
	entry("Timers", timers...)
	entry("Topics", d.Topics...)
	entry("Params", messageLines(d.Params)...)
	entry("Saved", messageLines(d.Saved)...)
	if e := d.LastError; e != nil {
		entry("Last error", fmt.Sprintf("code %d at %s, in the event: %s %s", e.Code, moment(e.Time), cmp.Or(e.Event, "none"), e.MessageID))
		entry("Reason", textLines(e.Reason)...)
		entry("Stack", textLines(e.Stack)...)
	}
}

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}
