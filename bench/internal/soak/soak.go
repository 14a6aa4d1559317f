// Package soak puts two systems under mixed load, deploys and kills, and checks that nothing in them grows.
package soak

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/bench/internal/report"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
)

const (
	// fullLength gives all that is bounded the time to reach its bound within the warm-up.
	fullLength    = 30 * time.Minute
	shortest      = time.Minute
	samplesOfARun = 90
	// leastPause keeps the samples of a short run from taking most of the CPU.
	leastPause = 3 * time.Second
	// shownFailures bounds those that are printed. All are counted.
	shownFailures = 20
)

type options struct {
	length, pause  time.Duration
	intensity      int
	weft, app, out string
}

// Command returns "weft-bench soak".
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use: "soak", Short: "Check that memory, descriptors, goroutines and files stay flat under load, deploys and kills", Args: cobra.NoArgs,
		RunE: rig.Interruptible(func(ctx context.Context, _ []string) error { return o.soak(ctx) }),
	}
	flags := cmd.Flags()
	flags.DurationVar(&o.length, "duration", fullLength, "length of the run")
	flags.DurationVar(&o.pause, "event-every", 10*time.Second, "time from one kill, deploy or reload of a system to the next")
	flags.IntVar(&o.intensity, "intensity", 1, "multiplies the load")
	flags.StringVar(&o.out, "out", "bench/results/soak", "`directory` for the report, samples, plot and logs")
	flags.StringVar(&o.weft, "weft", "", "the weft `binary` (default: the one beside this program)")
	flags.StringVar(&o.app, "app", "", "the weft-soak-app `binary` (default: the one beside this program)")
	return cmd
}

// run is a soak under way.
type run struct {
	options
	systems []*system
	began   time.Time
	// counts has each work and each kind of event, and samples a list for each system.
	counts  map[string]*outcomes
	samples [][]sample

	mutex    sync.Mutex
	failures int
}

func (r *run) fail(err error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.failures++; r.failures <= shownFailures {
		fmt.Fprintf(os.Stderr, "%v: %v\n", time.Since(r.began).Round(time.Millisecond), err)
	}
}

func (o options) soak(ctx context.Context) (err error) {
	if o.length < shortest || o.pause <= aftermath || o.intensity < 1 {
		return fmt.Errorf("--duration must be at least %v, --event-every above %v, and --intensity at least 1", shortest, aftermath)
	}
	if err := os.MkdirAll(o.out, 0o755); err != nil {
		return err
	}
	results := report.New(os.Stdout)
	harness, err := rig.New(rig.Unpinned(o.weft), results)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, harness.Close()) }()
	r := &run{options: o, systems: newSystems(), counts: map[string]*outcomes{}}
	if err := r.start(ctx, harness); err != nil {
		return err
	}
	if err := r.play(ctx); err != nil {
		return err
	}
	return errors.Join(context.Cause(ctx), r.saveLogs(), r.conclude(results))
}

// start takes copies of the binaries, so that a build during the run changes nothing.
func (r *run) start(ctx context.Context, harness *rig.Rig) error {
	if r.app == "" {
		r.app = filepath.Join(filepath.Dir(harness.Self), "weft-soak-app")
	}
	app, appErr := os.ReadFile(r.app)
	weft, weftErr := os.ReadFile(harness.Weft)
	if err := errors.Join(appErr, weftErr); err != nil {
		return fmt.Errorf("%w; run make soak, or name the binaries with --weft and --app", err)
	}
	dir, err := harness.TempDir()
	if err != nil {
		return err
	}
	build := servers.Build{Weft: filepath.Join(dir, "weft")}
	// At Go's default rate, a heap profile is too coarse for a heap of a few MiB.
	if err := errors.Join(os.WriteFile(build.Weft, weft, 0o700), os.Setenv("GODEBUG", "memprofilerate=32768")); err != nil {
		return err
	}
	for _, s := range r.systems {
		if err := s.start(ctx, harness, build, app); err != nil {
			return fmt.Errorf("starting the %s system: %w", s.name, err)
		}
	}
	return nil
}

func (r *run) play(ctx context.Context) error {
	var targets []*target
	for _, s := range r.systems {
		connected, disconnect, err := s.connect(ctx)
		if err != nil {
			return err
		}
		defer disconnect()
		targets = append(targets, connected...)
		for _, e := range s.events {
			r.counts[e.name] = new(outcomes)
		}
	}
	r.began, r.samples = time.Now(), make([][]sample, len(r.systems))
	// A deadline would reach the system, which could then fail an operation before ctx shows its end.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(r.length, cancel).Stop()

	var running sync.WaitGroup
	for _, w := range mix {
		r.counts[w.name] = new(outcomes)
	}
	for _, w := range mix {
		for _, t := range targets {
			running.Go(func() { r.drive(ctx, t, w, r.counts[w.name]) })
		}
	}
	for i, s := range r.systems {
		// A sample waits for the end of an event, so that it finds the same processes each time.
		var calm sync.Mutex
		running.Go(func() { r.disturb(ctx, s, &calm) })
		running.Go(func() {
			every(ctx, max(r.length/samplesOfARun, leastPause), func() {
				calm.Lock()
				defer calm.Unlock()
				if subjects := s.sample(ctx); ctx.Err() == nil {
					r.samples[i] = append(r.samples[i], sample{time.Since(r.began).Minutes(), subjects})
				}
			})
		})
	}
	every(ctx, time.Minute, r.showProgress)
	running.Wait()
	return nil
}

func (r *run) disturb(ctx context.Context, s *system, calm *sync.Mutex) {
	turn := 0
	every(ctx, r.pause, func() {
		calm.Lock()
		defer calm.Unlock()
		e := s.events[turn%len(s.events)]
		turn++
		if err := s.suffer(ctx, e); err == nil {
			r.counts[e.name].right.Add(1)
		} else if ctx.Err() == nil {
			r.counts[e.name].failed.Add(1)
			r.fail(fmt.Errorf("%s, %s: %w", s.name, e.name, err))
		}
	})
}

// every calls do after each interval, until ctx ends.
func every(ctx context.Context, interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
			do()
		case <-ctx.Done():
		}
	}
}

func (r *run) showProgress() {
	var right, failed int64
	for _, counts := range r.counts {
		right, failed = right+counts.right.Load(), failed+counts.failed.Load()
	}
	fmt.Fprintf(os.Stderr, "%v of %v: %s operations, %d failed\n", time.Since(r.began).Round(time.Second), r.length, report.Number(right).Format(0), failed)
}

var crashReport = regexp.MustCompile(`(?m)^(\[\S+\] )?(panic: |fatal error: ).*`)

// saveLogs fails if a process has crashed by itself.
func (r *run) saveLogs() error {
	var errs []error
	for _, s := range r.systems {
		log, err := s.Log()
		if line := crashReport.Find(log); line != nil {
			err = fmt.Errorf("%s.log has %q", s.name, line)
		}
		errs = append(errs, err, os.WriteFile(filepath.Join(r.out, s.name+".log"), log, 0o644))
	}
	return errors.Join(errs...)
}
