package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weft/weft/server"
)

// "weft top" reads in topsource.go, computes in topreport.go, draws in topview.go and topgrid.go, and takes keys in toplive.go.

func topCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "top", Short: "Watch processes, rates, latency by stage, queues, rings and locks", Args: cobra.NoArgs,
		Long: "Top is the live monitor. The figures of a local instance come from its shared memory, so they are there\n" +
			"while central services, the ICM or workers hang. Without a terminal it prints one interval and ends.",
	}
	found, asJSON := addOversightFlags(cmd), addJSONFlag(cmd)
	interval := cmd.Flags().Duration("interval", time.Second, "the time between two readings")
	once := cmd.Flags().Bool("once", false, "print one interval and end, also on a terminal")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *interval < 10*time.Millisecond || *interval > time.Hour {
			return errors.New("--interval must be from 10ms to 1h")
		}
		ctx, cancel := context.WithCancel(cmd.Context())
		defer cancel()
		source, first, err := openTopSource(ctx, found)
		if err != nil {
			return err
		}
		defer source.close()
		if !*once && !*asJSON && isTerminal(os.Stdin) && isTerminal(os.Stdout) && os.Getenv("TERM") != "dumb" {
			return runLiveTop(ctx, source, first, *interval)
		}
		time.Sleep(time.Until(first.at.Add(*interval)))
		report := newTopReport(first, source.read(ctx, topPatience))
		if *asJSON {
			return printJSON(report)
		}
		view := topView{report: report}
		_, err = fmt.Println(ansi.Strip(strings.Join(slices.Concat(view.head(), view.body(0)), "\n")))
		return err
	}
	return cmd
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// topStages are in the order in which they are shown.
var topStages = []server.Stage{
	server.StageNetwork, server.StageKernelWait, server.StageQueue, server.StageRing,
	server.StageHandler, server.StageLockWait, server.StageWriteOut, server.StageTotal,
}
