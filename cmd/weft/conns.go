package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/server"
)

func connsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "conns", Short: "List the connections of all instances and of central services, the slowest first", Args: cobra.NoArgs,
		Long: "Conns lists each connection's round trip and retransmits. With eBPF it adds the time in the accept queue,\n" +
			"and the network time and kernel wait of the latest request, whose sum orders the list.",
	}
	found, asJSON := addCentralFlags(cmd), addJSONFlag(cmd)
	var query server.ConnectionQuery
	cmd.Flags().StringVar(&query.Instance, "instance", "", "only those of this `INSTANCE`, or of central (default all)")
	cmd.Flags().IntVar(&query.Limit, "limit", server.DefaultListedConnections, fmt.Sprintf("list the slowest `N`, at most %d", server.MaxListedConnections))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if query.Limit < 1 || query.Limit > server.MaxListedConnections {
			return fmt.Errorf("--limit must be from 1 to %d", server.MaxListedConnections)
		}
		return found.withSystem(cmd.Context(), func(system server.System) error {
			listing, err := system.Connections(cmd.Context(), query)
			if err != nil {
				return err
			}
			if *asJSON {
				err = printJSON(listing.Connections)
			} else {
				printConnections(os.Stdout, listing.Connections)
			}
			return errors.Join(err, explainConnections(os.Stderr, listing))
		})
	}
	return cmd
}

func printConnections(to io.Writer, connections []server.Connection) {
	span := func(microseconds *int64) string {
		if microseconds == nil {
			return "-"
		}
		return briefTime(time.Duration(*microseconds) * time.Microsecond)
	}
	table := newTable(to, "INSTANCE", "PORT", "REMOTE", "STATE", "SOURCE", "RTT", "RETRANSMITS", "NETWORK", "KERNEL WAIT", "ACCEPT WAIT")
	for _, c := range connections {
		remote, rtt, retransmits := c.Remote, span(&c.RTT), fmt.Sprint(c.Retransmits)
		if c.Proxy != "" {
			remote, rtt = remote+" via "+c.Proxy, rtt+" (proxy)"
		}
		if c.Source == server.UnmeasuredConnection {
			rtt, retransmits = "-", "-"
		}
		table.row(c.Instance, c.Port, remote, c.State, string(c.Source), rtt, retransmits, span(c.Network), span(c.KernelWait), span(c.AcceptWait))
	}
	table.end()
}

// explainConnections says each note once, with the parts that it is about, and returns the parts' errors.
func explainConnections(to io.Writer, listing server.ConnectionListing) (failure error) {
	var notes []string
	about, total := map[string][]string{}, 0
	for _, part := range listing.Parts {
		for _, note := range part.Notes {
			if about[note] = append(about[note], part.Instance); len(about[note]) == 1 {
				notes = append(notes, note)
			}
		}
		if total += part.Total; part.Error != "" {
			failure = errors.Join(failure, errors.New(part.Instance+": "+part.Error))
		}
	}
	for _, note := range notes {
		slices.Sort(about[note])
		fmt.Fprintln(to, "weft:", printable(strings.Join(about[note], ", ")+": "+note))
	}
	if listed := len(listing.Connections); listed < total {
		fmt.Fprintf(to, "weft: these are the slowest %d of %d connections; --limit lists more\n", listed, total)
	}
	return failure
}
