package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft/server"
)

const (
	exitFailures = 1
	exitWarnings = 2
)

func doctorCommand() *cobra.Command {
	cmd := examiningCommand("doctor [flags] [BINARY]", "Check limits, kernel, permissions, ports and configuration", server.Both)
	cmd.Long = "Doctor checks what weft up needs with the same flags, or what already runs in the state\n" +
		"directory, and gives the cure for each finding. It changes nothing. It exits with 1 if\n" +
		"something would not start, and with --strict also with 2 for a warning."
	cmd.Example = "  weft doctor ./myapp\n  weft doctor --config /etc/weft/weft.toml --dir /var/lib/weft"
	central := examiningCommand("central", "Check what weft central needs", server.CentralOnly)
	central.Args = cobra.NoArgs
	cmd.AddCommand(central, examiningCommand("instance [flags] [BINARY]", "Check what weft instance needs", server.InstanceOnly))
	return cmd
}

func examiningCommand(use, short string, parts server.Parts) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.MaximumNArgs(1)}
	read, asJSON := addRunOptions(cmd, parts), addJSONFlag(cmd)
	cmd.Flags().SetInterspersed(true)
	strict := cmd.Flags().Bool("strict", false, "exit with 2 if there is a warning")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, unreadable := read(args)
		if unreadable != nil { // the file may name another directory
			options.Config.Dir = cmp.Or(cmd.Flag("dir").Value.String(), os.Getenv(envDir))
		}
		findings := server.Examine(cmd.Context(), options, unreadable)
		var failures, warnings int
		for _, f := range findings {
			switch f.Level {
			case server.FindingFailure:
				failures++
			case server.FindingWarning:
				warnings++
			default:
			}
		}
		if !*asJSON {
			printFindings(findings)
			fmt.Printf("\nfailures: %d, warnings: %d\n", failures, warnings)
		} else if err := printJSON(findings); err != nil {
			return err
		}
		if failures > 0 {
			exit(exitFailures, nil)
		} else if warnings > 0 && *strict {
			exit(exitWarnings, nil)
		}
		return nil
	}
	return cmd
}

func printFindings(findings []server.Finding) {
	for i, f := range findings {
		if i == 0 || f.Area != findings[i-1].Area {
			fmt.Println(f.Area)
		}
		level := string(f.Level)
		if f.Cure != "" {
			level = strings.ToUpper(level)
		}
		fmt.Printf("  %-8s %s: %s\n", level, printable(f.Check), printable(strings.Join(strings.Fields(f.Detail), " ")))
		if f.Cure != "" {
			fmt.Printf("  %-8s cure: %s\n", "", printable(f.Cure))
		}
	}
}
