package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
)

func queueCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "queue", Short: "Hold, release or resize a queue; weft queues lists them", Args: cobra.NoArgs}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(holdQueueCommand(), releaseQueueCommand(), setQueueCommand())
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
		hold := server.Hold(strings.ToLower(*at))
		if hold == "" {
			return errors.New("say where to hold the queue: --at entrance, exit or both")
		}
		return found.orderQueue(cmd.Context(), server.Oversight{Action: server.ActionHold, Target: args[0], Hold: hold}, "is held at "+string(hold))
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
	done, err := server.Order(ctx, f.oversee, o)
	for _, instance := range done.Instances {
		fmt.Println(printable(o.Target), outcome, "on", printable(instance))
	}
	for _, instance := range done.Missed {
		fmt.Fprintf(os.Stderr, "warning: %s is down and has missed this; repeat the command when it is back\n", printable(instance))
	}
	return err
}

func setQueueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "set NAME [--parallel N] [--length N] [--wait DURATION]", Short: "Change a queue's limits, without a restart", Args: oneQueue,
		Long: "Set stores app.queues.NAME.* for each application that has the queue. If a worker cannot\n" +
			"create its new slots, the old values stay. weft config unset returns to those of the code.",
	}
	found, app := addOversightFlags(cmd), cmd.Flags().String("app", "", "only for this `APP`, of those that share the queue")
	flags := map[string]*string{
		"parallel": cmd.Flags().String("parallel", "", "`number` of slots that each worker offers"),
		"length":   cmd.Flags().String("length", "", "`number` of requests that may wait"),
		"wait":     cmd.Flags().String("wait", "", "the longest wait, a `duration` like 5s"),
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		values := map[string]string{}
		for key, value := range flags {
			if cmd.Flags().Changed(key) {
				values[key] = *value
			}
		}
		if len(values) == 0 {
			return errors.New("say what to change: --parallel, --length or --wait")
		}
		size := server.QueueSize{Queue: args[0], App: *app, Instance: found.only, Values: values}
		return found.withDeployer(cmd.Context(), protocol.MayAdminister, func(deployer server.Deployer) error {
			return server.ResizeQueue(cmd.Context(), found.oversee, deployer, size, func(result string) { fmt.Println(printable(result)) })
		})
	}
	return cmd
}
