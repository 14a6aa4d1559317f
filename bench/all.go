package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/bench/internal/report"
	"github.com/weft/weft/bench/internal/rig"
)

// resultsDir has a file SUITE.json for each suite.
const resultsDir = "bench/results"

// series is a run of several suites. Each has a process of its own, so that none can end or slow the next.
type series struct {
	names     []string
	dir, json string
	limit     time.Duration
	flags     []string // for each suite
}

func allCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "all", Short: "Run every suite, and save each one's results", Args: cobra.NoArgs}
	new(rig.Options).AddFlags(cmd.Flags())
	var s series
	cmd.Flags().StringSliceVar(&s.names, "suites", nil, "`list` of suites (default "+rig.Names(suites)+")")
	cmd.Flags().StringVar(&s.dir, "out", resultsDir, "`directory` for each suite's JSON")
	cmd.Flags().DurationVar(&s.limit, "suite-limit", time.Hour, "time after which a suite is stopped, and keeps the tables that it has")
	cmd.Flags().StringVar(&s.json, "json", "", "also write the results of all suites to this one `file`")
	cmd.RunE = rig.Interruptible(func(ctx context.Context, _ []string) error {
		s.flags = givenFlags(cmd.Flags(), "suites", "out", "suite-limit", "json")
		return s.run(ctx)
	})
	return cmd
}

func (s series) run(ctx context.Context) error {
	chosen, err := rig.Choose("suites", s.names, suites)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.dir, 0o755); err != nil {
		return err
	}
	var errs []error
	whole := report.New(os.Stdout)
	for i, suite := range chosen {
		if ctx.Err() != nil {
			break
		}
		fmt.Fprintf(os.Stderr, "weft-bench: %s, %d of %d, at %v\n", suite.Name, i+1, len(chosen), time.Since(whole.Started).Round(time.Second))
		fmt.Printf("## %s\n\n", suite.Name)
		path := filepath.Join(s.dir, suite.Name+".json")
		if err := s.runSuite(ctx, suite.Name, path); err != nil {
			errs = append(errs, fmt.Errorf("suite %s: %w", suite.Name, err))
		}
		fmt.Println()
		if part, err := report.Read(path); err == nil { // else the suite has failed before it began
			whole.Tables, whole.Skipped = append(whole.Tables, part.Tables...), append(whole.Skipped, part.Skipped...)
			maps.Copy(whole.Versions, part.Versions)
		}
	}
	if s.json != "" {
		errs = append(errs, whole.WriteJSON(s.json))
	}
	fmt.Fprintf(os.Stderr, "weft-bench: the results are in %[1]s; weft-bench report %[1]s makes one page of them\n", s.dir)
	return errors.Join(append(errs, context.Cause(ctx))...)
}

func (s series) runSuite(ctx context.Context, name, path string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// An earlier run's figures must not pass for this one's.
	if err := os.Rename(path, path+".old"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, s.limit, fmt.Errorf("stopped after --suite-limit of %v", s.limit))
	defer cancel()
	cmd := exec.CommandContext(ctx, self, append([]string{name, "--json", path}, s.flags...)...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, rig.Patience
	if err = cmd.Run(); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "report [DIRECTORY]", Short: "Print saved results as one page of Markdown, and draw their plots", Args: cobra.MaximumNArgs(1)}
	plots := cmd.Flags().String("plots", "", "write an SVG for each suite with peers to this `directory`, and link to it there")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		dir := slices.Concat(args, []string{resultsDir})[0]
		var reports []*report.Report
		for _, suite := range suites {
			saved, err := report.Read(filepath.Join(dir, suite.Name+".json"))
			if err == nil {
				saved.Suite, reports = suite.Name, append(reports, saved)
			} else if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		if len(reports) == 0 {
			return fmt.Errorf("%s has no SUITE.json, such as %s.json; weft-bench all writes them", dir, suites[0].Name)
		}
		return report.Render(os.Stdout, reports, *plots)
	}
	return cmd
}
