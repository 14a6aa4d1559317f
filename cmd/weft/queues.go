package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/server"
)

// oversightFlags are those of the commands that reach one instance or all.
type oversightFlags struct {
	*centralFlags
	only string
}

func addOversightFlags(cmd *cobra.Command) *oversightFlags {
	f := &oversightFlags{centralFlags: addCentralFlags(cmd)}
	cmd.Flags().StringVar(&f.only, "instance", "", "only this `INSTANCE` (default all)")
	return f
}

// oversee returns the answers in the order of the instances' names.
func (f *oversightFlags) oversee(ctx context.Context, o server.Oversight) (answers []server.Overseen, _ error) {
	o.Instance = f.only
	err := f.withSystem(ctx, func(system server.System) (err error) {
		answers, err = system.Oversee(ctx, o)
		return err
	})
	slices.SortFunc(answers, func(a, b server.Overseen) int { return strings.Compare(a.Instance, b.Instance) })
	return answers, err
}

// printOverseen prints the rows of the instances that answered, and fails for the others.
func printOverseen[Row any](answers []server.Overseen, asJSON bool, rowsOf func(server.Overseen) []Row, printTable func([]Row)) error {
	rows := []Row{}
	for _, answer := range answers {
		rows = append(rows, rowsOf(answer)...)
	}
	if asJSON {
		return cmp.Or(printJSON(rows), server.Failures(answers))
	}
	printTable(rows)
	return server.Failures(answers)
}

func queuesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "queues", Short: "List the queues of each instance, with what runs and waits in them", Args: cobra.NoArgs}
	found, asJSON := addOversightFlags(cmd), addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		answers, err := found.oversee(cmd.Context(), server.Oversight{Action: server.ActionQueues})
		if err != nil {
			return err
		}
		return printOverseen(answers, *asJSON, func(answer server.Overseen) []server.QueueStatus { return answer.Queues }, printQueues)
	}
	return cmd
}

func printQueues(queues []server.QueueStatus) {
	table := newTable(os.Stdout, "NAME", "INSTANCE", "APPLICATIONS", "STATE", "RUNNING", "WAITING", "OLDEST", "STARTED", "REFUSED")
	for _, q := range queues {
		table.row(q.Name, q.Instance, strings.Join(q.Apps, ","), queueState(q), fmt.Sprintf("%d/%d", q.Running, q.Slots), fmt.Sprintf("%d/%d", q.Waiting, q.Length),
			q.Oldest.Round(time.Millisecond).String(), fmt.Sprint(q.Started), fmt.Sprint(q.Refused.Total()))
	}
	table.end()
}

func queueState(q server.QueueStatus) string {
	var states []string
	for state, holds := range map[string]bool{
		"held:" + string(q.Hold): q.Hold != "", "overloaded": q.Overloaded, "tripped": q.Tripped, "stalled": q.Stalled, "vacant": q.Slots == 0,
	} {
		if holds {
			states = append(states, state)
		}
	}
	slices.Sort(states)
	return cmp.Or(strings.Join(states, ","), "open")
}
