package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/weft/weft/server"
)

func stopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stop [APP]",
		Short: "Drain and stop the system, or one application",
		Long: "Stop drains and stops all that uses the state directory, and waits until it is down.\n" +
			"Given an application, it stops only that, on all instances, until weft start.",
		Args: cobra.MaximumNArgs(1),
	}
	found := addCentralFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 {
			return found.roll(cmd.Context(), server.Rollout{Kind: server.StopApp, App: args[0]})
		} else if found.address != "" {
			return errors.New("with --central, name the application to stop; weft instance stop stops an instance")
		}
		instance, err := found.instance()
		if err != nil {
			return err
		}
		return instance.Stop(cmd.Context())
	}
	return cmd
}
