// Command weft-bench measures Weft side by side with its peers. It is also the
// application that they serve. docs/benchmarking.md describes the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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
	"github.com/weft/weft/bench/internal/soak"
	"github.com/weft/weft/bench/internal/telemetrysuite"
	"github.com/weft/weft/bench/internal/userload"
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
	root.AddCommand(allCommand(), reportCommand(), userload.Command(), soak.Command())
	for _, suite := range suites {
		root.AddCommand(suiteCommand(suite))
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

func suiteCommand(suite rig.Suite) *cobra.Command {
	cmd := &cobra.Command{Use: suite.Name, Short: suite.Summary, Args: cobra.NoArgs}
	var options rig.Options
	options.AddFlags(cmd.Flags())
	jsonPath := cmd.Flags().String("json", "", "also write the results, with every round, to this `file`")
	if suite.Flags != nil {
		suite.Flags(cmd.Flags())
	}
	cmd.RunE = rig.Interruptible(func(ctx context.Context, _ []string) error {
		results := report.New(os.Stdout)
		results.Suite, results.Path = suite.Name, *jsonPath
		results.Command = strings.Join(append([]string{cmd.CommandPath()}, givenFlags(cmd.Flags(), "json")...), " ")
		r, err := rig.New(options, results)
		if err != nil {
			return err
		}
		if err = errors.Join(suite.Run(ctx, r), r.Close()); err == nil || len(results.Tables) > 0 {
			results.Finish()
		}
		return errors.Join(err, results.Save(err))
	})
	return cmd
}

// givenFlags returns those of the command line as arguments, but for the named ones.
func givenFlags(flags *pflag.FlagSet, except ...string) (args []string) {
	flags.Visit(func(flag *pflag.Flag) {
		value := flag.Value.String()
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			value = strings.Join(list.GetSlice(), ",")
		}
		if !slices.Contains(except, flag.Name) {
			args = append(args, "--"+flag.Name+"="+value)
		}
	})
	return args
}
