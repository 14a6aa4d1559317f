package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
)

// tableRows is how many rows are sorted and aligned together, which bounds the memory of a long listing.
const tableRows = 10_000

// locksQuery is what "weft locks" was asked for.
type locksQuery struct {
	filter                      client.Filter
	waiters, stats, remove, all bool
	asJSON                      *bool
}

func locksCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "locks [flags] [NAME [FIELD...]]",
		Short: "List locks, waiters and statistics, or remove a lock",
		Long:  "Locks lists the held locks that overlap the given key, or all of them.",
		Example: "  weft locks orders\n  weft locks --waiters orders 42\n  weft locks --stats\n" +
			"  weft locks --remove orders 42",
	}
	q := locksQuery{asJSON: addJSONFlag(cmd)}
	found, fields, flags := addCentralFlags(cmd), addKeyFlags(cmd), cmd.Flags()
	flags.BoolVar(&q.filter.Literal, "exact", false, "only locks with exactly this key")
	flags.Var(heldMode(&q.filter.Mode), "mode", "only locks in this mode")
	flags.Var(flagFunc{"ID", func(text string) (err error) {
		q.filter.Owner, err = protocol.ParseOwnerID(text)
		return err
	}}, "owner", "only locks of this owner")
	flags.StringVar(&q.filter.Label, "label", "", "only holders whose label contains this `text`")
	flags.StringVar(&q.filter.Host, "host", "", "only holders on this `host`")
	flags.BoolVar(&q.waiters, "waiters", false, "list the awaited locks instead, in order of arrival")
	flags.BoolVar(&q.stats, "stats", false, "show statistics instead")
	flags.BoolVar(&q.remove, "remove", false, "remove the locks with exactly this key, or of --owner; needs the admin token")
	flags.BoolVar(&q.all, "all", false, "with --remove: every lock that overlaps the key")

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if q.filter.Key, err = fields.key(args); err != nil {
			return err
		}
		if err := q.check(); err != nil {
			return err
		}
		need := protocol.MayLock
		if q.remove {
			need = protocol.MayAdminister
		}
		c, err := found.dial(cmd.Context(), need, client.WithLabel("weft locks"))
		if err != nil {
			return err
		}
		defer c.Close()
		return q.run(cmd.Context(), c)
	}
	return cmd
}

func (q *locksQuery) check() error {
	switch {
	case q.waiters && q.stats || q.remove && (q.waiters || q.stats):
		return errors.New("choose one of --waiters, --stats and --remove")
	case q.stats && q.filter != (client.Filter{}):
		return errors.New("--stats covers all locks; leave out the key and the filters")
	case q.all && (!q.remove || q.filter.Literal):
		return errors.New("--all goes with --remove, and not with --exact")
	case q.filter.Literal && q.filter.Key == "":
		return errors.New("--exact needs a key")
	case q.remove && q.filter.Key == "" && q.filter.Owner == (protocol.OwnerID{}):
		return errors.New("--remove needs a key or --owner")
	}
	return nil
}

func (q *locksQuery) run(ctx context.Context, c *client.Client) error {
	switch {
	case q.stats:
		stats, err := c.Stats(ctx)
		if err != nil {
			return err
		}
		return q.printStats(stats)
	case q.remove:
		return q.removeLocks(ctx, c)
	case q.waiters:
		return q.printRows(c.Waiters(ctx, q.filter))
	}
	return q.printRows(c.Locks(ctx, q.filter))
}

func (q *locksQuery) removeLocks(ctx context.Context, c *client.Client) error {
	q.filter.Literal = q.filter.Key != "" && !q.all
	removed, err := c.Remove(ctx, q.filter)
	switch {
	case errors.Is(err, client.ErrForbidden):
		return fmt.Errorf("%w; set $WEFT_TOKEN to the contents of admin.token", err)
	case len(removed) == 0 && q.filter.Literal:
		return cmp.Or(err, errors.New("no lock has exactly that key; --all removes those that overlap it"))
	case len(removed) == 0:
		return cmp.Or(err, errors.New("no lock matches, so none was removed"))
	}
	return cmp.Or(err, q.printRows(func(yield func(client.Row, error) bool) {
		for i := 0; i < len(removed) && yield(removed[i], nil); i++ {
			continue
		}
	}))
}

func (q *locksQuery) printRows(rows iter.Seq2[client.Row, error]) error {
	out := bufio.NewWriterSize(os.Stdout, outputBuffer)
	if *q.asJSON {
		return cmp.Or(writeJSONRows(out, rows, server.NewLockRow), out.Flush())
	}
	return cmp.Or(q.writeTable(out, rows), out.Flush())
}

// writeJSONRows writes an array with a row on each line, as the rows arrive.
func writeJSONRows[Row, JSON any](out *bufio.Writer, rows iter.Seq2[Row, error], toJSON func(Row) JSON) error {
	before, encode := "[", newJSONPrinter[JSON]("")
	for row, err := range rows {
		if err != nil {
			return err
		}
		_, _ = out.Write(append(append(append(out.AvailableBuffer(), before...), "\n  "...), encode(toJSON(row))...)) // the writer keeps the error
		before = ","
	}
	if before == "[" {
		fmt.Fprintln(out, "[]")
	} else {
		fmt.Fprintln(out, "\n]")
	}
	return nil
}

func (q *locksQuery) writeTable(out *bufio.Writer, rows iter.Seq2[client.Row, error]) error {
	table := newTable(out, "KEY", "MODE", "COUNT", "TX", "AGE", "LABEL", "HOST", "PID", "OWNER")
	var pending []client.Row
	flush := func() {
		if !q.waiters {
			slices.SortFunc(pending, protocol.CompareRows)
		}
		for _, r := range pending {
			table.row(r.Key.String(), r.Mode.String(), strconv.Itoa(int(r.OwnerCount)), strconv.Itoa(int(r.TransactionCount)), age(r.Since),
				cmp.Or(r.Label, "-"), cmp.Or(r.Host, "-"), pidCell(r.PID), r.Owner.String())
		}
		table.end()
		pending = pending[:0]
	}
	defer flush()
	for row, err := range rows {
		if err != nil {
			return err
		}
		if pending = append(pending, row); len(pending) == tableRows {
			flush()
		}
	}
	return nil
}

func pidCell(pid uint32) string {
	if pid == 0 {
		return "-"
	}
	return strconv.FormatUint(uint64(pid), 10)
}

func (q *locksQuery) printStats(s client.Stats) error {
	if *q.asJSON {
		return printJSON(server.NewLockStats(s))
	}
	table := newTable(os.Stdout, "STATISTIC", "VALUE")
	for _, line := range []struct {
		name  string
		value uint64
	}{
		{"locks", s.Locks}, {"waiters", s.Waiters}, {"leases", s.Leases}, {"connections", s.Connections},
		{"grants", s.Grants}, {"refusals", s.Refusals}, {"waits", s.Waits}, {"deadlocks", s.Deadlocks},
		{"expired leases", s.ExpiredLeases}, {"removed", s.Removed}, {"slow requests", s.SlowRequests}, {"journal bytes", s.JournalBytes},
	} {
		table.row(line.name, fmt.Sprint(line.value))
	}
	if s.Recovering > 0 {
		table.row("no grants for", s.Recovering.Round(time.Millisecond).String())
	}
	table.end()
	if len(s.Largest) > 0 {
		fmt.Println()
		table = newTable(os.Stdout, "LOCKS", "LABEL", "HOST", "PID", "OWNER")
		for _, u := range s.Largest {
			table.row(fmt.Sprint(u.Locks), cmp.Or(u.Label, "-"), cmp.Or(u.Host, "-"), pidCell(u.PID), protocol.OwnerID{Lease: u.Lease}.String())
		}
		table.end()
	}
	return nil
}
