// Package userload is "weft-bench load", which loads a system that it has not started, at a fixed rate.
package userload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/bench/internal/rig"
)

// The limits of the flags.
const (
	minRate, maxRate = 0.01, 10_000_000
	maxLength        = 24 * time.Hour
	maxTimeout       = time.Hour
	maxConcurrency   = 65_536
)

type options struct {
	pace
	system      system
	plot        string
	json, quiet bool
}

// target is what gets the load.
type target struct {
	name  string
	do    operation
	close func() error
}

// Command returns "weft-bench load".
func Command() *cobra.Command {
	o := new(options)
	cmd := &cobra.Command{
		Use: "load", Short: "Load your own running system at a fixed rate", Args: cobra.ArbitraryArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("name the kind of load: weft-bench load http PATH, load calls FUNCTION, or load locks")
		},
	}
	flags := cmd.PersistentFlags()
	flags.Float64Var(&o.rate, "rate", 100, "operations that begin each second")
	flags.DurationVar(&o.length, "duration", 10*time.Second, "length of the run")
	flags.DurationVar(&o.timeout, "timeout", 10*time.Second, "time after which an operation fails, from when it was due")
	flags.IntVar(&o.concurrency, "concurrency", 256, "the most operations under way; further ones wait, which counts as latency")
	flags.StringVar(&o.system.dir, "dir", "", "the system's state `directory` (default $WEFT_DIR, or .weft)")
	flags.StringVar(&o.system.central, "central", "", "`HOST:PORT` of central services, with the token in $WEFT_TOKEN (default $WEFT_CENTRAL)")
	flags.StringVar(&o.plot, "plot", "", "write the latency plot to this SVG `file`, or nowhere with none (default: a new file)")
	flags.BoolVar(&o.json, "json", false, "print the result as JSON")
	flags.BoolVar(&o.quiet, "quiet", false, "print no progress")
	cmd.AddCommand(httpCommand(o), callsCommand(o), locksCommand(o))
	return cmd
}

func oneArgument(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return fmt.Errorf("give one argument: %s", what)
		}
		return nil
	}
}

func (o *options) command(use, summary string, open func(ctx context.Context, args []string) (target, error)) *cobra.Command {
	return &cobra.Command{Use: use, Short: summary, RunE: rig.Interruptible(func(ctx context.Context, args []string) error {
		if err := o.check(); err != nil {
			return err
		}
		t, err := open(ctx, args)
		if err != nil {
			return err
		}
		return errors.Join(o.load(ctx, t), t.close())
	})}
}

func (p pace) check() error {
	switch {
	case !(p.rate >= minRate && p.rate <= maxRate):
		return fmt.Errorf("--rate must be from %g to %s", minRate, count(maxRate))
	case p.length <= 0 || p.length > maxLength:
		return fmt.Errorf("--duration must be above 0 and at most %.0fh", maxLength.Hours())
	case p.timeout <= 0 || p.timeout > maxTimeout:
		return fmt.Errorf("--timeout must be above 0 and at most %.0fh", maxTimeout.Hours())
	case p.concurrency < 1 || p.concurrency > maxConcurrency:
		return fmt.Errorf("--concurrency must be from 1 to %s", count(maxConcurrency))
	}
	return nil
}

func (o *options) load(ctx context.Context, t target) error {
	// One operation beforehand turns a mistake in the target into one error.
	if first := o.attempt(ctx, t.do, job{}, time.Now()); first.err != nil {
		return fmt.Errorf("%s: the first try failed, so no load was sent: %q", t.name, first.err.Error())
	}
	plot, err := o.claimPlot()
	if err != nil {
		return err
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(800) // the generator's collections would count as latency
	}
	if !o.quiet {
		fmt.Fprintf(os.Stderr, "%s, %s for %v\n", t.name, perSecond(o.rate), o.length)
	}
	result, err := o.measure(ctx, t)
	if err != nil {
		return err
	}
	if plot != "" {
		if err = result.savePlot(plot); err == nil {
			result.Plot = plot
		}
	}
	if o.json {
		err = errors.Join(err, json.NewEncoder(os.Stdout).Encode(result))
	} else {
		err = errors.Join(err, result.print(os.Stdout))
	}
	if result.Failed > 0 {
		err = errors.Join(err, fmt.Errorf("%s of %s operations failed", count(result.Failed), count(result.Failed+result.Succeeded)))
	}
	return err
}

// claimPlot finds out before the run that the plot can be written.
func (o *options) claimPlot() (path string, err error) {
	path, mode := o.plot, os.O_WRONLY|os.O_CREATE
	switch path {
	case "none":
		return "", nil
	case "":
		path, mode = "weft-load-"+time.Now().Format("20060102T150405.000")+".svg", mode|os.O_EXCL
	}
	file, err := os.OpenFile(path, mode, 0o644)
	if err != nil {
		return "", fmt.Errorf("%w; give --plot another file, or none", err)
	}
	return path, file.Close()
}

func (o *options) measure(ctx context.Context, t target) (Result, error) {
	record, over := newRecorder(), make(chan error)
	go func() { over <- o.run(ctx, t.do, record) }()
	seconds := time.NewTicker(time.Second)
	defer seconds.Stop()
	for {
		select {
		case <-seconds.C:
			if span := record.cut(); !o.quiet {
				fmt.Fprintln(os.Stderr, span.progress())
			}
		case err := <-over:
			last := record.cut()
			result := record.result(t.name, o.pace, last.Seconds)
			result.Interrupted = ctx.Err() != nil
			return result, err
		}
	}
}
