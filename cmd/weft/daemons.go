package main

import (
	"bufio"
	"cmp"
	"fmt"
	"iter"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
)

// longestCell bounds free text in a table. JSON has all of it.
const longestCell = 100

var daemonStates = []string{
	string(protocol.DaemonStateInitializing), string(protocol.DaemonStateStarting), string(protocol.DaemonStateProcessing),
	string(protocol.DaemonStateRestarting), string(protocol.DaemonStateStopping), string(protocol.DaemonStateWaiting),
	string(protocol.DaemonStateIdle), string(protocol.DaemonStateDied),
}

func daemonsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "daemons [CLASS]", Short: "List the daemons, the oldest first", Args: cobra.MaximumNArgs(1),
		Long: "Daemons lists the daemons of a class, or all. CODE, FAILED and REASON are of the last error:\n" +
			"100 other, 101 returned error, 102 worker died, 103 panic, 104 cancelled.",
		Example: "  weft daemons counter\n  weft daemons --state died --json",
	}
	found, asJSON, flags := addCentralFlags(cmd), addJSONFlag(cmd), cmd.Flags()
	app := flags.String("app", "", "only the daemons of the application of this `name`")
	state := flags.String("state", "", "only those in this `state`: "+strings.Join(daemonStates, ", "))
	failed := flags.Bool("failed", false, "only those that have had an error")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *state != "" && !slices.Contains(daemonStates, *state) {
			return fmt.Errorf("there is no state %.64q; choose from %s", *state, strings.Join(daemonStates, ", "))
		}
		c, err := found.dial(cmd.Context(), protocol.MayRead, client.WithLabel("weft daemons"))
		if err != nil {
			return err
		}
		defer c.Close()
		rows := func(yield func(client.DaemonInfo, error) bool) {
			for d, err := range c.Daemons().All(cmd.Context(), client.DaemonFilter{App: *app, Class: cmp.Or(args...)}) {
				wanted := (*state == "" || string(d.State) == *state) && (!*failed || d.LastError != nil)
				if (wanted || err != nil) && !yield(d, err) {
					return
				}
			}
		}
		return printListing(rows, *asJSON, func(d client.DaemonInfo) client.DaemonInfo { return d }, daemonCells,
			"CLASS", "ID", "NAME", "APP", "STATE", "HOST", "TENANT", "USER", "CREATED", "AUTOSTART",
			"EVENTS", "ERRORS", "PENDING", "PARKED", "CODE", "FAILED", "REASON")
	}
	return cmd
}

func daemonCells(d client.DaemonInfo) []string {
	var code, failed, reason string
	if e := d.LastError; e != nil {
		code, failed, reason = strconv.Itoa(int(e.Code)), moment(e.Time), protocol.Shorten(e.Reason, longestCell)
	}
	return []string{d.Class, d.ID, d.Name, d.App, string(d.State), d.Host, d.Tenant, d.User, moment(d.Created), yesOrNo(d.Autostart),
		strconv.FormatUint(d.Events, 10), strconv.FormatUint(d.Errors, 10), strconv.Itoa(d.Pending), strconv.Itoa(d.Parked), code, failed, reason}
}

// printListing prints rows as they arrive, so that any number takes little memory. An empty cell is a dash.
func printListing[Row, JSON any](rows iter.Seq2[Row, error], asJSON bool, toJSON func(Row) JSON, toCells func(Row) []string, headings ...string) error {
	out := bufio.NewWriterSize(os.Stdout, outputBuffer)
	if asJSON {
		return cmp.Or(writeJSONRows(out, rows, toJSON), out.Flush())
	}
	table, count := newTable(out, headings...), 0
	for row, err := range rows {
		if err != nil {
			return err
		}
		cells := toCells(row)
		for i, cell := range cells {
			cells[i] = cmp.Or(cell, "-")
		}
		table.row(cells...)
		if count++; count%tableRows == 0 {
			table.end()
		}
	}
	table.end()
	return out.Flush()
}
