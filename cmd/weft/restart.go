package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

func restartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restart [PROCESS|APP]",
		Short: "Replace processes without dropping a request",
		Long: "Restart replaces the process named as in weft ps, the workers of the named\n" +
			"application, or all processes. Each drains once its successor serves, except\n" +
			"central services, whose clients wait for the successor and keep their locks.\n" +
			"A program from [programs] is restarted only by name, and exits first.",
		Args: cobra.MaximumNArgs(1),
	}
	found := addSettingsFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		instance, err := found.instance()
		if err != nil {
			return err
		}
		restarted, err := instance.Restart(cmd.Context(), append(args, "")[0])
		for _, name := range restarted {
			fmt.Println("restarted", name)
		}
		return err
	}
	return cmd
}
