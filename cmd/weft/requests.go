package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/server"
)

func requestsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "requests", Short: "List the requests and calls that are running, the oldest first", Args: cobra.NoArgs,
		Long: "Requests lists what runs, where and for how long. It shows no query, header or body.",
	}
	found, asJSON := addOversightFlags(cmd), addJSONFlag(cmd)
	o := server.Oversight{Action: server.ActionRequests}
	cmd.Flags().StringVar(&o.Filter.App, "app", "", "only those of this `APP`")
	cmd.Flags().StringVar(&o.Filter.Queue, "queue", "", "only those of this `QUEUE`")
	cmd.Flags().BoolVar(&o.Filter.Waiting, "waiting", false, "also those that wait for a slot")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		answers, err := found.oversee(cmd.Context(), o)
		if err = cmp.Or(err, checkFilter(o, answers)); err != nil {
			return err
		}
		return printOverseen(answers, *asJSON, func(answer server.Overseen) []server.RequestStatus {
			if len(answer.Requests) == server.MaxListedRequests {
				fmt.Fprintf(os.Stderr, "weft: %s lists only its oldest %d\n", printable(answer.Instance), server.MaxListedRequests)
			}
			return answer.Requests
		}, printRequests)
	}
	cmd.AddCommand(cancelRequestCommand())
	return cmd
}

// checkFilter keeps a misspelt name from looking as if nothing ran.
func checkFilter(o server.Oversight, answers []server.Overseen) error {
	var queues, apps []string
	for _, answer := range answers {
		if len(answer.Requests) > 0 || answer.Error != "" {
			return nil
		}
		queues, apps = append(queues, answer.Known...), append(apps, answer.Apps...)
	}
	if o.Filter.Queue != "" && !slices.Contains(queues, o.Filter.Queue) {
		return server.UnknownQueue(o.Filter.Queue, queues)
	}
	if slices.Sort(apps); o.Filter.App != "" && !slices.Contains(apps, o.Filter.App) {
		return errors.New(nearmatch.Unknown("application", o.Filter.App, slices.Compact(apps)) + "; weft apps lists them")
	}
	return nil
}

func printRequests(requests []server.RequestStatus) {
	slices.SortStableFunc(requests, func(a, b server.RequestStatus) int { return cmp.Compare(b.Age, a.Age) })
	table := newTable(os.Stdout, "ID", "QUEUE", "PRIORITY", "WORKER", "STATE", "AGE", "CLIENT", "REQUEST")
	for _, r := range requests {
		table.row(r.ID, r.Queue, r.Priority.String(), cmp.Or(r.Worker, "-"), r.State, r.Age.String(), cmp.Or(r.Client, "-"), r.What)
	}
	table.end()
}

func cancelRequestCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cancel ID", Short: "Cancel a request's context, and answer its client with an error"}
	found := &oversightFlags{centralFlags: addCentralFlags(cmd)}
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 || strings.Index(args[0], ":") < 1 {
			return errors.New("give the ID of one request, like web1_00:4711-23; weft requests lists them")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		found.only, _, _ = strings.Cut(args[0], ":")
		answers, err := found.oversee(cmd.Context(), server.Oversight{Action: server.ActionCancel, Target: args[0]})
		if err = cmp.Or(err, server.Failures(answers)); err != nil {
			return err
		}
		if !slices.ContainsFunc(answers, func(answer server.Overseen) bool { return answer.Found }) {
			return fmt.Errorf("there is no request %s; it may have ended", args[0])
		}
		fmt.Println(printable(args[0]), "is cancelled")
		return nil
	}
	return cmd
}
