// Package rig is what all suites share: options, processes that are pinned,
// measured and cleaned up, and rounds in which contenders take turns.
package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weft/weft/bench/internal/report"
)

// Suite is a subcommand of weft-bench and a part of "weft-bench all".
type Suite struct {
	Name, Summary string
	// Flags adds the suite's own flags. Under "all" they keep their defaults.
	Flags func(*pflag.FlagSet)
	// Run adds the suite's tables to the rig's report.
	Run func(context.Context, *Rig) error
	// Helpers are hidden subcommands, for processes that the suite starts from Rig.Self.
	Helpers []*cobra.Command
}

func (s Suite) String() string { return s.Name }

// Interruptible makes a command whose context ends at a signal, so that it can clean up.
func Interruptible(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		// Nor must a closed standard output end it at once.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		return run(ctx, args)
	}
}

// Options are the flags that all suites have.
type Options struct {
	// Rounds and RoundLength are 0 where the scenario is to choose.
	Rounds      int
	RoundLength time.Duration
	Weft        string
	ProfileDir  string

	placement, serverCPUs, loadCPUs string
	perf, perfDir                   string
}

// AddFlags binds the options to flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.IntVar(&o.Rounds, "rounds", 0, "turns that each contender gets (default: the scenario's own)")
	flags.DurationVar(&o.RoundLength, "round-length", 0, "length of one measurement (default: the scenario's own)")
	flags.StringVar(&o.Weft, "weft", "", "the weft `binary` (default: the one beside this program)")
	flags.StringVar(&o.ProfileDir, "profile", "", "write Go CPU profiles of Weft's processes and of the clients to this `directory`")
	flags.StringVar(&o.placement, "placement", "both", "pinned, unpinned or both")
	flags.StringVar(&o.serverCPUs, "server-cpus", "", "`list` of CPUs for pinned servers, such as 0-3,8 (default: the first half)")
	flags.StringVar(&o.loadCPUs, "load-cpus", "", "`list` of CPUs for pinned load (default: the rest)")
	flags.StringVar(&o.perf, "perf", "", "attach perf to the servers: stat or record")
	flags.StringVar(&o.perfDir, "perf-dir", ".", "`directory` for the output of perf")
}

// Unpinned returns the options of a run that compares nothing.
func Unpinned(weft string) Options { return Options{Weft: weft, placement: "unpinned"} }

// Rig owns every process and temporary file of a run.
type Rig struct {
	Options
	Report     *report.Report
	Placements []Placement
	// Self is the path of the running program.
	Self string
	// MaxFiles is the number of descriptors that one process can have.
	MaxFiles int

	dir       string
	processes []*Process
	failures  []error
}

// New checks the options and makes the run's temporary directory.
func New(options Options, results *report.Report) (r *Rig, err error) {
	r = &Rig{Options: options, Report: results}
	if r.Rounds < 0 || r.RoundLength < 0 {
		return nil, errors.New("--rounds and --round-length cannot be negative")
	}
	if err := r.checkPerf(); err != nil {
		return nil, err
	}
	if err := r.choosePlacements(); err != nil {
		return nil, err
	}
	if r.Self, err = os.Executable(); err != nil {
		return nil, err
	}
	if r.Weft == "" {
		r.Weft = filepath.Join(filepath.Dir(r.Self), "weft")
	}
	if r.ProfileDir != "" {
		if r.ProfileDir, err = outputDir(r.ProfileDir); err != nil {
			return nil, err
		}
	}
	if r.MaxFiles, err = raiseFileLimit(); err != nil {
		return nil, err
	}
	// Left alone, the runtime would shrink this whenever the harness pins itself.
	runtime.GOMAXPROCS(runtime.NumCPU() + 1)
	r.dir, err = os.MkdirTemp("", "weft-bench-")
	return r, err
}

// outputDir makes a directory and returns a path that holds in a child's working directory too.
func outputDir(path string) (string, error) {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

// raiseFileLimit raises the limit for children too, which the runtime's own raise does not.
func raiseFileLimit() (int, error) {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return 0, err
	}
	limit.Cur = limit.Max
	return int(limit.Max), syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}

// spareFiles covers the descriptors that are not connections.
const spareFiles = 500

// CheckConnections reports why one process cannot have this many connections.
func (r *Rig) CheckConnections(count int) error {
	if need := count + spareFiles; need > r.MaxFiles {
		return fmt.Errorf("it needs %d descriptors, and ulimit -Hn is %d", need, r.MaxFiles)
	}
	return nil
}

// Profile returns the file for the CPU profile of one of a contender's processes, or none without --profile.
func (r *Rig) Profile(contender, role string) []string {
	if r.ProfileDir == "" {
		return nil
	}
	return []string{filepath.Join(r.ProfileDir, contender+"-"+role+".pprof")}
}

// TempDir makes a directory that lasts until Close.
func (r *Rig) TempDir() (string, error) { return os.MkdirTemp(r.dir, "") }

// Fail records that Weft answered wrongly. The run goes on, and Close returns the error.
func (r *Rig) Fail(err error) { r.failures = append(r.failures, err) }

// Close ends the processes that still run and removes the temporary files.
func (r *Rig) Close() error {
	for _, p := range slices.Backward(r.processes) {
		p.Stop()
	}
	return errors.Join(append(r.failures, os.RemoveAll(r.dir))...)
}

// Choose returns the items that a flag names, in the flag's order, or all if it names none.
func Choose[T fmt.Stringer](flag string, names []string, all []T) ([]T, error) {
	if len(names) == 0 {
		return all, nil
	}
	var chosen []T
	for _, name := range names {
		i := slices.IndexFunc(all, func(item T) bool { return item.String() == name })
		if i < 0 {
			return nil, fmt.Errorf("--%s has no %q; choose from %s", flag, name, Names(all))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

// Names lists items for a flag's help.
func Names[T fmt.Stringer](items []T) string {
	var names []string
	for _, item := range items {
		names = append(names, item.String())
	}
	return strings.Join(names, ",")
}

// Sleep waits for a duration, or until ctx ends.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(duration):
		return nil
	}
}
