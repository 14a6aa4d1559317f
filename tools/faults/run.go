package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/tools/faults/internal/load"
)

const (
	// Every kind of work must succeed in each stretch of this many episodes.
	progressEvery = 8
	// The system must converge, and is audited, after this many. That bounds a piece of history.
	auditEvery = 32
)

// run is one seed's faults on one system.
type run struct {
	*system
	load     *load.Load
	began    time.Time
	timeline *os.File

	injected  map[string]int // by kind
	effects   map[string]int
	failovers []time.Duration
	// wrong ends the run because of an answer, or a missing one.
	wrong context.CancelCauseFunc
}

// inside is the program in its sandbox, and returns its exit code.
func inside(o options) int {
	fmt.Printf("Seed %d: %d faults, %d members.\n", o.seed, o.faults, o.members)
	ctx, wrong := context.WithCancelCause(context.Background())
	defer wrong(nil)
	r := &run{system: &system{options: o}, began: time.Now(), injected: map[string]int{}, effects: map[string]int{}, wrong: wrong}
	if err := r.start(ctx); err != nil {
		fmt.Println("The system did not start:", err)
		return 1
	}
	wrong(r.play(ctx))
	err := context.Cause(ctx)
	r.report(os.Stdout)
	if err == context.Canceled { //nolint:errorlint // only the cause of a run without an error is this very value
		fmt.Printf("Seed %d passed.\n", o.seed)
		return 0
	}
	r.note("FAILED: %v", err)
	fmt.Printf("FAILED after %d faults: %v\n", r.total(), errors.Join(err, r.saveState()))
	return exitWrong
}

func (r *run) start(ctx context.Context) (err error) {
	if r.timeline, err = os.Create(filepath.Join(r.logs, "faults.log")); err != nil {
		return err
	}
	if err := r.system.start(ctx); err != nil {
		return err
	}
	options := load.Options{Seed: r.seed, Members: addresses(r.members), Began: r.began, Fail: r.wrong}
	if options.Token, err = r.members[0].token("client"); err != nil {
		return err
	}
	for _, n := range r.instances {
		options.Instances = append(options.Instances, n.instance)
	}
	for _, host := range r.clients {
		options.Hosts = append(options.Hosts, host.Dial)
	}
	r.load, err = load.Start(ctx, options)
	return err
}

func (r *run) note(format string, args ...any) {
	fmt.Fprintf(r.timeline, "%s %9.4f s  %s\n", time.Now().UTC().Format("15:04:05.000"), time.Since(r.began).Seconds(), fmt.Sprintf(format, args...))
}

func (r *run) play(ctx context.Context) error {
	stretch := r.began
	for i, e := range plan(r.seed, r.faults, len(r.members)) {
		if i%progressEvery == 0 {
			if err := r.awaitWork(ctx, stretch, load.AllWork...); err != nil {
				return err
			}
			stretch = time.Now()
		}
		if i%auditEvery == 0 && i > 0 {
			if err := r.audit(ctx, false); err != nil {
				return err
			}
			fmt.Printf("%d faults passed in %v.\n", r.total(), time.Since(r.began).Round(time.Second))
		}
		if err := r.suffer(ctx, e); err != nil {
			return err
		}
	}
	if err := r.audit(ctx, false); err != nil {
		return err
	}
	if err := r.forget(ctx); err != nil {
		return err
	}
	return r.audit(ctx, true)
}

// awaitWork waits until operations that began after a moment have succeeded.
func (r *run) awaitWork(ctx context.Context, since time.Time, works ...load.Work) error {
	return await(ctx, "progress", func(context.Context) error {
		for _, work := range works {
			if !r.load.Succeeded(work, since) {
				return fmt.Errorf("no %s since %.4f s", work, since.Sub(r.began).Seconds())
			}
		}
		return nil
	})
}

// audit waits until the system has converged, and checks all that has happened.
func (r *run) audit(ctx context.Context, all bool) error {
	r.note("audit")
	if err := r.awaitWork(ctx, time.Now(), load.AllWork...); err != nil {
		return err
	}
	if err := r.awaitWhole(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	return errors.Join(r.load.Audit(ctx, all), r.checkLogs())
}

// forget restarts everything, so that the last audit reads what was stored and nothing that a process remembers.
func (r *run) forget(ctx context.Context) error {
	r.note("restarting everything for the last audit")
	o := &outage{run: r}
	for _, n := range r.instances {
		if err := o.stop(ctx, n, 0); err != nil {
			return err
		}
	}
	return errors.Join(o.killCentral(ctx, nil, 0), o.heal())
}

// suffer plays an episode. While a majority is unharmed locks must be granted, and while a majority is silenced none.
func (r *run) suffer(ctx context.Context, e episode) (err error) {
	o := &outage{run: r}
	var leader *node
	var since time.Time // of the latest fault
	for i, f := range e.faults {
		if i > 0 && f.afterRecovery {
			if err := o.awaitRecovery(ctx, since); err != nil {
				return err
			}
		}
		if i > 0 {
			waits.Sleep(ctx, f.delay)
		}
		if i == 0 || f.afterRecovery && o.hasMajority() {
			if leader, err = r.leader(ctx, without(r.members, o.harmed...)); err != nil {
				return err
			}
		}
		hitLeader, err := o.inject(ctx, f, leader)
		if err != nil {
			return err
		}
		if since = time.Now(); hitLeader && f.silences && len(e.faults) == 1 && o.hasMajority() {
			if err := o.awaitRecovery(ctx, since); err != nil {
				return err
			}
			r.failovers = append(r.failovers, time.Since(since))
		}
	}
	if err := o.awaitRecovery(ctx, since); err != nil {
		return err
	}
	waits.Sleep(ctx, e.hold-time.Since(since))
	if 2*len(o.silenced) > len(r.members) {
		if r.effects["episodes without a majority"]++; r.load.Succeeded(load.Grants, since) {
			return errors.New("a lock was granted without a majority")
		}
	}
	r.note("healing")
	if err := o.heal(); err != nil {
		return err
	}
	err = r.awaitWork(ctx, time.Now(), load.Grants)
	waits.Sleep(ctx, e.rest)
	return err
}

func (o *outage) hasMajority() bool { return 2*len(without(o.members, o.harmed...)) > len(o.members) }

func (o *outage) awaitRecovery(ctx context.Context, since time.Time) error {
	if !o.hasMajority() {
		return nil
	}
	return o.awaitWork(ctx, since, load.Grants)
}

// inject harms no node twice in an episode. If the fault has no victim left, it cuts clients off instead.
func (o *outage) inject(ctx context.Context, f fault, leader *node) (hitLeader bool, err error) {
	var victim *node
	if f.victims != nil {
		candidates := without(f.victims(o.system), o.harmed...)
		followers := without(candidates, leader)
		switch {
		case len(candidates) == 0:
			f.kind = clientCut
		case len(followers) == 0 || f.atLeader && len(followers) < len(candidates):
			victim = leader
		default:
			victim = followers[f.choice%len(followers)]
		}
	}
	victims, label := []*node{victim}, f.name
	switch {
	case victim == leader:
		o.effects["faults that hit the leader alone"]++
		label += ": " + victim.Name + ", the leader"
	case victim != nil:
		label += ": " + victim.Name
	case f.silences:
		victims = o.members
	default:
		victims = nil
	}
	if o.injected[f.name]++; len(o.cures)+len(o.cuts) > 0 {
		o.effects["faults on top of another"]++
	}
	o.note("fault %d, %s", o.total(), label)
	o.harmed = append(o.harmed, victims...)
	for _, n := range without(victims, o.silenced...) {
		if f.silences && slices.Contains(o.members, n) {
			o.silenced = append(o.silenced, n)
		}
	}
	return victim == leader, f.inject(o, ctx, victim, f.choice)
}
