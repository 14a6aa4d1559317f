package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/server"
)

func queueCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "queue", Short: "Hold, release or resize a queue", Args: cobra.NoArgs}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(holdQueueCommand(), releaseQueueCommand())
	return cmd
}

func oneQueue(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("name one queue to %s; weft queues lists them", cmd.Name())
	}
	return nil
}

func holdQueueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "hold NAME --at entrance|exit|both", Short: "Stop a queue until it is released", Args: oneQueue,
		Long: "At its entrance, a held queue refuses new requests and finishes those that wait. At its exit,\n" +
			"it accepts requests and runs none. A hold outlasts restarts, until weft queue release.",
	}
	found, at := addOversightFlags(cmd), cmd.Flags().String("at", "", "`WHERE` to hold it: entrance, exit or both")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		hold := server.Hold(*at)
		if hold == "" {
			return errors.New("say where to hold the queue: --at entrance, exit or both")
		} else if err := hold.Check(); err != nil {
			return err
		}
		return found.orderQueue(cmd.Context(), server.Oversight{Action: server.ActionHold, Target: args[0], Hold: hold}, "is held at "+*at)
	}
	return cmd
}

func releaseQueueCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "release NAME", Short: "End the hold on a queue", Args: oneQueue}
	found := addOversightFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return found.orderQueue(cmd.Context(), server.Oversight{Action: server.ActionRelease, Target: args[0]}, "is released")
	}
	return cmd
}

// orderQueue names each instance that has obeyed, also if others have failed.
func (f *oversightFlags) orderQueue(ctx context.Context, o server.Oversight, outcome string) error {
	answers, err := f.oversee(ctx, o)
	var known []string
	var found bool
	for _, answer := range answers {
		if found, known = found || answer.Found, append(known, answer.Known...); answer.Found && answer.Error == "" {
			fmt.Println(printable(o.Target), outcome, "on", printable(answer.Instance))
		}
	}
	if err = cmp.Or(err, server.Failures(answers)); err == nil && !found {
		return unknownQueue(o.Target, known)
	}
	return err
}

func unknownQueue(name string, known []string) error {
	slices.Sort(known)
	return errors.New(nearmatch.Unknown("queue", name, slices.Compact(known)) + "; weft queues lists them")
}
