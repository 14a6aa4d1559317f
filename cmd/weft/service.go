package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server"
)

func (f *centralFlags) withServices(ctx context.Context, need protocol.TokenScope, use func(server.Remote) error) error {
	c, err := f.dial(ctx, need, client.WithLabel("weft service"))
	if err != nil {
		return err
	}
	defer c.Close()
	return use(server.Remote{Central: c.Central()})
}

func servicesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "services [APP]", Short: "List the applications' services in each worker", Args: cobra.MaximumNArgs(1)}
	found, asJSON := addCentralFlags(cmd), addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return found.withServices(cmd.Context(), protocol.MayRead, func(system server.Remote) error {
			rows, err := system.Services(cmd.Context(), cmp.Or(args...))
			if err != nil {
				return err
			} else if *asJSON {
				return printJSON(rows)
			}
			printServices(rows)
			return nil
		})
	}
	return cmd
}

func printServices(rows []server.ServiceStatus) {
	table := newTable(os.Stdout, "INSTANCE", "WORKER", "SERVICE", "STATE", "FOR", "CORE", "NEEDS", "REASON")
	for _, row := range rows {
		since, core := "-", "no"
		if !row.Since.IsZero() {
			since = age(row.Since)
		}
		if row.Core {
			core = "yes"
		}
		table.row(row.Instance, cmp.Or(row.Worker, "-"), cmp.Or(row.Name, "-"), string(row.State), since, core, cmp.Or(strings.Join(row.Needs, ","), "-"), row.Reason)
	}
	table.end()
}

func serviceCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "service", Short: "Stop and start a service of an application", Args: cobra.NoArgs}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	list := servicesCommand()
	list.Use = "list [APP]"
	cmd.AddCommand(list,
		serviceOrderCommand("stop", "Stop a service and those that need it, also in later workers", "stopped"),
		serviceOrderCommand("start", "Start a stopped or failed service, and those that wait for it", "running"))
	return cmd
}

func serviceOrderCommand(verb, short, state string) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " APP SERVICE", Short: short, Args: func(_ *cobra.Command, args []string) error {
		if len(args) != 2 {
			return errors.New("name an application and one of its services; weft services lists them")
		}
		return nil
	}}
	found := addCentralFlags(cmd)
	var order server.ServiceOrder
	cmd.Flags().StringVar(&order.Instance, "instance", "", "only on the instance of this `name`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		order.App, order.Service, order.Stop = args[0], args[1], verb == "stop"
		return found.withServices(cmd.Context(), protocol.MayAdminister, func(system server.Remote) error {
			outcome, err := system.OrderService(cmd.Context(), order)
			switch {
			case err != nil:
			case outcome.Workers == 0:
				fmt.Printf("no worker of %s has %s now; in the next it will be %s\n", printable(order.App), printable(order.Service), state)
			default:
				fmt.Printf("%s is %s (instances: %d, workers: %d)\n", printable(order.Service), state, outcome.Instances, outcome.Workers)
			}
			return err
		})
	}
	return cmd
}
