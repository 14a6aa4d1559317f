package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft/server"
)

func reloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reload",
		Short: "Serve with the installed weft binary and configuration, without dropping a request",
		Long: "Reload replaces the ICM of the state directory's instance. The new one runs the binary\n" +
			"that is now at the path from which weft was started, with [http] and [functions] as\n" +
			"the instance's configuration file has them now. The old one finishes what it has.\n" +
			"If either is bad, the old one serves on, and reload exits with 1 and the reason.\n" +
			"Changed settings that a reload cannot apply are named.",
		Example: "  weft reload --check\n  weft reload",
		Args:    cobra.NoArgs,
	}
	found, asJSON := addSettingsFlags(cmd), addJSONFlag(cmd)
	var order server.ReloadOrder
	cmd.Flags().BoolVar(&order.CheckOnly, "check", false, "change nothing, and say what a reload would do")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		instance, err := found.instance()
		if err != nil {
			return err
		}
		done, err := instance.Reload(cmd.Context(), order)
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(done)
		}
		printReloaded(done, order)
		return nil
	}
	return cmd
}

func printReloaded(done server.Reloaded, order server.ReloadOrder) {
	reloaded, applied := "reloaded: the ICM runs", "applied"
	if order.CheckOnly {
		reloaded, applied = "the ICM would run", "would apply"
	}
	fmt.Println(reloaded, printable(done.Binary), printable(done.Version))
	if done.Version != done.ControllerVersion {
		fmt.Println("the controller stays at", printable(done.ControllerVersion), "until weft is restarted")
	}
	for _, key := range done.Applied {
		fmt.Println(applied, printable(key))
	}
	if slices.Contains(done.Applied, "http.listeners") && !order.CheckOnly {
		fmt.Println("serving at", printable(strings.Join(done.Listeners, " ")))
	}
	for _, left := range done.Unapplied {
		fmt.Fprintln(os.Stderr, "weft: not applied:", printable(left.Key+" "+left.Reason))
	}
}
