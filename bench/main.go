// Command weft-bench measures Weft side by side with its peers. It is also the
// application that they serve. docs/benchmarking.md describes the method.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weft/weft/bench/internal/cachesuite"
	"github.com/weft/weft/bench/internal/callsuite"
	"github.com/weft/weft/bench/internal/daemonsuite"
	"github.com/weft/weft/bench/internal/deploysuite"
	"github.com/weft/weft/bench/internal/footprint"
	"github.com/weft/weft/bench/internal/httpsuite"
	"github.com/weft/weft/bench/internal/interfacesuite"
	"github.com/weft/weft/bench/internal/locksuite"
	"github.com/weft/weft/bench/internal/messagesuite"
	"github.com/weft/weft/bench/internal/queuesuite"
	"github.com/weft/weft/bench/internal/report"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/ringsuite"
	"github.com/weft/weft/bench/internal/sessionsuite"
	"github.com/weft/weft/bench/internal/telemetrysuite"
)

// suites are in the order in which "all" runs them.
var suites = []rig.Suite{
	httpsuite.Suite(),
	ringsuite.Suite(),
	footprint.Suite(),
	locksuite.Suite(),
	locksuite.ClusterSuite(),
	callsuite.Suite(),
	messagesuite.Suite(),
	deploysuite.Suite(),
	queuesuite.Suite(),
	telemetrysuite.Suite(),
	daemonsuite.Suite(),
	sessionsuite.Suite(),
	cachesuite.Suite(),
	interfacesuite.Suite(),
}

func main() {
	root := &cobra.Command{
		Use:               "weft-bench",
		Short:             "Measure Weft side by side with its peers",
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(command("all", "Run every suite", suites...))
	for _, suite := range suites {
		cmd := command(suite.Name, suite.Summary, suite)
		if suite.Flags != nil {
			suite.Flags(cmd.Flags())
		}
		root.AddCommand(cmd)
		for _, helper := range suite.Helpers {
			helper.Hidden = true
			root.AddCommand(helper)
		}
	}
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "weft-bench:", err)
		os.Exit(1)
	}
}

func command(name, summary string, suites ...rig.Suite) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: summary, Args: cobra.NoArgs}
	var options rig.Options
	options.AddFlags(cmd.Flags())
	jsonPath := cmd.Flags().String("json", "", "also write the results, with every round, to this `file`")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		// A closed standard output must not end the run before it has cleaned up.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

		results := report.New(os.Stdout)
		r, err := rig.New(options, results)
		if err != nil {
			return err
		}
		for _, suite := range suites {
			if err = suite.Run(ctx, r); err != nil {
				break
			}
		}
		err = errors.Join(err, r.Close())
		if len(results.Tables) > 0 || err == nil {
			results.Finish()
			if *jsonPath != "" {
				err = errors.Join(err, results.WriteJSON(*jsonPath))
			}
		}
		return err
	}
	return cmd
}
