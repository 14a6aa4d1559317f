package main

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/server"
)

type versionJSON struct {
	server.Build
	Formats []server.Format `json:"formats"`
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version of this binary, and of the formats that it speaks", Args: cobra.NoArgs}
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		build := server.OwnBuild()
		if *asJSON {
			return printJSON(versionJSON{build, server.Formats()})
		}
		fmt.Println("weft", build.Version)
		t := newTable(os.Stdout, "built with", build.Go+" for "+build.Platform)
		if build.Commit != "" {
			commit := build.Commit + " of " + build.Time.Format(time.DateOnly)
			if build.Modified {
				commit += ", with changes"
			}
			t.row("commit", commit)
		}
		t.end()
		fmt.Println()
		t = newTable(os.Stdout, "FORMAT", "VERSION", "BETWEEN")
		for _, format := range server.Formats() {
			t.row(format.Name, fmt.Sprint(format.Version), format.Between)
		}
		t.end()
		return nil
	}
	return cmd
}
