package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft/server"
)

func logLevelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "log-level [LEVEL [PROCESS]]", Short: "Show or set how much the processes log", Args: cobra.MaximumNArgs(2),
		Long: "Log-level sets debug, info, warn or error for all processes, for one, or for an application's.\n" +
			"It holds for their successors too, until their controller ends.",
		Example: "  weft log-level debug shop\n  weft log-level info",
	}
	found, asJSON := addObserveFlags(cmd), addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var level, process string
		if len(args) > 0 {
			level, process = args[0], strings.Join(args[1:], "")
			if err := server.CheckLogLevel(level); err != nil {
				return err
			}
		}
		return found.withSystem(cmd.Context(), func(system server.System) error {
			instances, _, err := found.controllers(cmd.Context(), system)
			if err != nil {
				return err
			}
			answers, failures, err := observeAll(instances, process, func(i int) (server.Observed, error) {
				return system.Observe(cmd.Context(), server.Observation{Action: server.ActionLogLevel, Instance: instances[i], Process: process, Level: level})
			})
			if err != nil {
				return err
			}
			rows := []server.LevelStatus{}
			for _, answer := range answers {
				rows = append(rows, answer.Levels...)
			}
			if *asJSON {
				failures = append(failures, printJSON(rows))
			} else if len(rows) > 0 {
				printLevels(rows)
			}
			return errors.Join(failures...)
		})
	}
	return cmd
}

func printLevels(rows []server.LevelStatus) {
	table := newTable(os.Stdout, "INSTANCE", "NAME", "PID", "LEVEL")
	for _, row := range rows {
		table.row(cmp.Or(row.Instance, centralOnly), row.Process, strconv.Itoa(row.PID), cmp.Or(row.Level, fmt.Sprintf("unknown: it %s", row.Problem)))
	}
	table.end()
}
