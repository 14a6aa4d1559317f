package interfacesuite

import (
	"context"
	"syscall"
	"time"

	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/stats"
)

// step does a job once, and checks the outcome.
type step func(context.Context) error

// timer does a job several times, and returns how long that took.
type timer func(ctx context.Context, times int) (time.Duration, error)

func (do step) repeat(ctx context.Context, times int) (time.Duration, error) {
	began := time.Now()
	for range times {
		if err := do(ctx); err != nil {
			return 0, err
		}
	}
	return time.Since(began), nil
}

// failed is the step of a job that could not be prepared.
func failed(err error) step { return func(context.Context) error { return err } }

// steps returns a step that does all of these in order.
func steps(all ...step) step {
	return func(ctx context.Context) error {
		for _, do := range all {
			if err := do(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

// pace is how thoroughly a job is timed.
type pace struct {
	rounds      int
	roundLength time.Duration
}

// slowFactor times the rounds' planned length is the time after which a slow job gets no further round.
const slowFactor = 10

// measure returns the median time and the mean CPU time of one job, in microseconds.
func (p pace) measure(ctx context.Context, s *system, run timer) (took, cpu float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, 4*rig.Patience)
	defer cancel()
	group, err := s.processes(ctx)
	if err != nil {
		return 0, 0, err
	}
	var samples []float64
	var spent, used time.Duration
	var done int
	for times := 1; len(samples) < p.rounds && (done == 0 || spent < slowFactor*time.Duration(p.rounds)*p.roundLength); {
		before := cpuTimes(group)
		length, err := run(ctx, times)
		if err != nil {
			return 0, 0, err
		}
		if length < p.roundLength && done == 0 { // too short to count, so it warms up
			times *= 2
			continue
		}
		samples = append(samples, rig.Micros(length)/float64(times))
		spent, done = spent+length, done+times
		for i, after := range cpuTimes(group) {
			used += max(after-before[i], 0)
		}
	}
	return stats.Median(samples), rig.Micros(used) / float64(done), nil
}

// cpuTimes returns what each of the group has used, then the harness, and the commands that it has run.
func cpuTimes(group rig.Group) (times []time.Duration) {
	for _, pid := range group {
		used, _ := rig.Group{pid}.CPU() // 0 once it has ended
		times = append(times, used)
	}
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		_ = syscall.Getrusage(who, &usage) // fails only for a bad argument
		times = append(times, time.Duration(usage.Utime.Nano()+usage.Stime.Nano()))
	}
	return times
}
