package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/manual"
	"github.com/weft/weft/server"
)

// manualCommand is for "make generate" and "make dist".
func manualCommand() *cobra.Command {
	return &cobra.Command{
		Use: "manual [DIR]", Short: "Print the reference as Markdown, or write it into a directory as man pages", Hidden: true, Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				_, err := fmt.Print(manual.Markdown(cmd.Root()))
				return err
			}
			err := os.MkdirAll(args[0], 0o755)
			for name, page := range manual.CommandPages(cmd.Root(), server.OwnBuild().Version) {
				if err == nil {
					err = os.WriteFile(filepath.Join(args[0], name), []byte(page), 0o644)
				}
			}
			return err
		},
	}
}
