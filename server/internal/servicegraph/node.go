package servicegraph

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weft/weft/server/internal/guard"
)

// node is a service in a Set.
type node struct {
	Service
	needs []*node
	view  atomic.Pointer[view]

	// The set's mutex guards the rest.
	held    bool  // by an order to stop
	failure error // since the last order to start
	mayRun  bool
	current *run
	// leftover is the latest start or stop, which may have outlasted its timeout.
	leftover *guard.Outcome
}

// view is what lookups and listings see, without waiting for a start or stop.
type view struct {
	state  State
	reason string
	since  time.Time
	value  Value
}

// run is a service from a Start that succeeded until its Stop.
type run struct {
	value  Value
	cancel context.CancelFunc
	work   *guard.Outcome
}

// starterKey has the node in the context of its Start.
type starterKey struct{}

func (n *node) show(state State, reason string) {
	if shown := n.view.Load(); shown == nil || shown.state != state || shown.reason != reason {
		n.view.Store(&view{state: state, reason: reason, since: time.Now()})
	}
}

// judge needs the services before it to have been judged.
func (n *node) judge() { n.mayRun = !n.held && n.failure == nil && n.obstacle() == nil }

// obstacle returns a service that it needs and that may not run.
func (n *node) obstacle() *node {
	if i := slices.IndexFunc(n.needs, func(needed *node) bool { return !needed.mayRun }); i >= 0 {
		return n.needs[i]
	}
	return nil
}

func within(ctx context.Context, timeout time.Duration, what string) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it did not %s within %v", what, timeout))
}

// start calls failed if Run fails before the service is stopped.
func (n *node) start(ctx context.Context, failed func(*run, error)) error {
	ctx, cancel := within(context.WithValue(ctx, starterKey{}, n), n.StartTimeout, "start")
	defer cancel()
	n.show(Starting, "")
	if n.leftover != nil {
		if _ = n.leftover.Wait(ctx); !n.leftover.Ended() { // its error has been reported
			return errors.New("its last start or stop has not returned yet")
		}
	}
	var value Value
	starting := guard.Go(func() (err error) {
		value, err = n.Start(ctx)
		return err
	})
	if err := starting.Wait(ctx); err != nil {
		n.leftover = guard.Go(func() error {
			if <-starting.Done; starting.Err != nil || n.Stop == nil {
				return nil
			}
			ctx, cancel := within(context.Background(), n.StopTimeout, "stop")
			defer cancel()
			return n.Stop(ctx, value) // it started too late
		})
		return err
	}

	working, stopWork := context.WithCancel(context.Background())
	r, running := &run{value: value, cancel: stopWork}, &view{state: Running, since: time.Now(), value: value}
	n.current = r
	n.view.Store(running)
	r.work = guard.Go(func() error {
		if n.Run == nil {
			return nil
		}
		return n.Run(working, value)
	})
	go func() {
		<-r.work.Done
		if err := r.work.Err; err != nil && n.view.CompareAndSwap(running, &view{state: Failed, reason: guard.Summary(err), since: time.Now()}) {
			failed(r, err)
		}
	}()
	return nil
}

// stop ends Run and then calls Stop, even if Run outlasts the timeout.
func (n *node) stop() error {
	ctx, cancel := within(context.Background(), n.StopTimeout, "stop")
	defer cancel()
	r := n.current
	n.current = nil
	n.show(Stopping, "")
	r.cancel()
	n.leftover = guard.Go(func() error {
		defer func() { <-r.work.Done }()
		if _ = r.work.Wait(ctx); n.Stop == nil { // Run may return anything once it is told to end
			return nil
		}
		return n.Stop(ctx, r.value)
	})
	return n.leftover.Wait(ctx)
}
