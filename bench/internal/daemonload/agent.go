// Package daemonload is the processes that send durable messages to counters, and
// those that keep the counters, on Weft's daemons or on Redis Streams.
package daemonload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/rig"
)

// The subcommands. The optional argument of each is a file for a CPU profile.
const (
	// AgentCommand starts senders, or the consumers of Redis.
	AgentCommand = "daemon-load"
	// WorkerCommand is for "weft up".
	WorkerCommand = "serve-daemons"
)

// Target is a server and how to reach it.
type Target struct {
	Redis          bool
	Address, Token string
	// Counters is also the number of senders, as each has its own.
	Counters int
	Tuning
}

// Tuning is the settings that decide the speed of Redis.
type Tuning struct {
	// Consumers share the streams among them.
	Consumers int
	// Linger is how long a consumer lets messages gather between its batches.
	Linger time.Duration
	// FlushDelay is how long the senders' client gathers commands for one write.
	FlushDelay time.Duration
}

// Order is one piece of work: messages with a body of Size bytes, unless Consume is set.
type Order struct {
	Target
	// Consume makes the agent keep the counters of Redis, from its answer until its next order.
	Consume bool
	Size    int
	Length  time.Duration
}

// counters are a server's, numbered from 0.
type counters interface {
	// add returns once the message is durable.
	add(ctx context.Context, counter int, amount int64, body []byte) error
	// await returns once all messages to a counter are consumed.
	await(ctx context.Context, counter int) error
	// saved returns a counter's total as the server has stored it.
	saved(ctx context.Context, counter int) (int64, error)
	close()
}

type agent struct {
	target   Target
	counters counters
	totals   []int64 // of what was acknowledged
	consumer *consumers
}

// Commands returns the subcommands.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		{Use: WorkerCommand, Args: cobra.MaximumNArgs(1), RunE: serveDaemons},
		{Use: AgentCommand, Args: cobra.MaximumNArgs(1), RunE: func(cmd *cobra.Command, args []string) error {
			var a agent
			return rig.Profiled(args, func() error {
				return rig.Obey(func(order Order) (contest.Tally, error) { return a.do(cmd.Context(), order) })
			})
		}},
	}
}

func (a *agent) do(ctx context.Context, order Order) (_ contest.Tally, err error) {
	if order.Consume {
		if a.consumer != nil {
			a.consumer.stop()
		}
		a.consumer, err = consume(ctx, order.Target)
		return contest.Tally{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, order.Length+rig.Patience)
	defer cancel()
	if a.target != order.Target {
		if err := a.connect(ctx, order.Target); err != nil {
			return contest.Tally{}, err
		}
	}
	return a.send(ctx, order)
}

func (a *agent) connect(ctx context.Context, target Target) (err error) {
	if a.counters != nil {
		a.counters.close()
	} else {
		a.totals = make([]int64, target.Counters)
	}
	if a.target = target; target.Redis {
		a.counters, err = dialStreams(ctx, target)
	} else {
		a.counters, err = dialDaemons(ctx, target)
	}
	return err
}

// send counts the time until the last message is consumed, and then checks every total.
func (a *agent) send(ctx context.Context, order Order) (contest.Tally, error) {
	// A context that can end costs rueidis a slower path, so neither library gets one.
	endless := context.WithoutCancel(ctx)
	var senders []func() error
	for n := range order.Counters {
		body := make([]byte, order.Size)
		for i := range body {
			body[i] = 'a' + byte(rand.N(26))
		}
		senders = append(senders, func() error {
			amount := 1 + rand.Int64N(9)
			a.totals[n] += amount
			return a.counters.add(endless, n, amount, body)
		})
	}
	tally, err := contest.Repeat(order.Length, senders)
	if err != nil {
		return tally, err
	}
	lastSent := time.Now()
	if err := Each(order.Counters, func(n int) error { return a.counters.await(ctx, n) }); err != nil {
		return tally, fmt.Errorf("waiting for the last messages: %w", err)
	}
	tally.Elapsed += time.Since(lastSent)
	return tally, Each(order.Counters, func(n int) error {
		total, err := a.counters.saved(ctx, n)
		if err == nil && total != a.totals[n] {
			err = fmt.Errorf("counter %d has saved %d, and the acknowledged messages add up to %d", n, total, a.totals[n])
		}
		return err
	})
}

// Each calls do with the numbers below count, many at a time, and returns an error if any did.
func Each(count int, do func(n int) error) error {
	const atOnce = 512
	var running sync.WaitGroup
	errs := make(chan error, atOnce)
	for first := range min(count, atOnce) {
		running.Go(func() {
			for n := first; n < count; n += atOnce {
				if err := do(n); err != nil {
					errs <- err
					return
				}
			}
		})
	}
	running.Wait()
	close(errs)
	return <-errs
}
