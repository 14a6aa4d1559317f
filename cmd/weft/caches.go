package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/weft/weft/server"
)

func cachesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "caches", Short: "List the caches of each instance, with their size, hits and evictions", Args: cobra.NoArgs}
	found, asJSON := addOversightFlags(cmd), addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		answers, err := found.oversee(cmd.Context(), server.Oversight{Action: server.ActionCaches})
		if err != nil {
			return err
		}
		return printOverseen(answers, *asJSON, func(answer server.Overseen) []server.CacheStatus { return answer.Caches }, printCaches)
	}
	cmd.AddCommand(clearCachesCommand())
	return cmd
}

func printCaches(caches []server.CacheStatus) {
	table := newTable(os.Stdout, "APP", "NAME", "INSTANCE", "RELEASE", "WORKERS", "SIZE", "MEMORY", "HITS", "MISSES", "HIT RATIO", "EVICTIONS", "CLEARS")
	for _, c := range caches {
		release, ratio := fmt.Sprint(c.Release), "-"
		if c.Canary {
			release += " (canary)"
		}
		if reads := float64(c.Hits) + float64(c.Misses); reads > 0 {
			ratio = fmt.Sprintf("%.1f%%", 100*float64(c.Hits)/reads)
		}
		table.row(c.App, c.Name, c.Instance, release, fmt.Sprint(c.Workers), humanize.IBytes(uint64(c.Size)), humanize.IBytes(uint64(c.Memory)),
			fmt.Sprint(c.Hits), fmt.Sprint(c.Misses), ratio, fmt.Sprint(c.Evictions), fmt.Sprint(c.Clears))
	}
	table.end()
}

func clearCachesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "clear APP [NAME]", Short: "Empty one cache of an application, or all of them", Args: func(_ *cobra.Command, args []string) error {
		if len(args) < 1 || len(args) > 2 {
			return errors.New("name an application, and one of its caches unless you mean all; weft caches lists them")
		}
		return nil
	}}
	found := addOversightFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		target := strings.Join(args, "/")
		done, err := server.Order(cmd.Context(), found.oversee, server.Oversight{Action: server.ActionClearCaches, Target: target})
		for _, instance := range done.Instances {
			fmt.Println("cleared", printable(target), "on", printable(instance))
		}
		return err
	}
	return cmd
}
