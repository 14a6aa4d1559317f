package deploy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/deploy/rollout"
)

// An instance that is paused or cut off fails every call when its lease ends. These bound one that renews it and yet does not answer.
const (
	// answerTimeout is for the calls that a controller answers at once.
	answerTimeout = 2 * time.Second
	// fetchTimeout lets the largest binary cross a slow link.
	fetchTimeout = 15 * time.Minute
	// lateness is what an instance gets beyond the timeout that it has been given.
	lateness = 30 * time.Second
)

// member calls the functions of one instance.
type member struct {
	central *central.Server
	name    string
}

// Call repeats a call whose connection broke, since the instance may only be connecting again.
func (m member) Call(ctx context.Context, function string, input []byte) ([]byte, error) {
	output, err := m.central.CallMember(ctx, m.name, function, input)
	if errors.Is(err, client.ErrCallLost) {
		return m.central.CallMember(ctx, m.name, function, input)
	}
	return output, err
}

func ask[Out, In any](ctx context.Context, to member, function string, in In, timeout time.Duration) (Out, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return client.CallJSON[Out](ctx, to, function, in)
}

// tell is ask for a function that returns nothing.
func tell[In any](ctx context.Context, to member, function string, in In, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, err := to.Call(ctx, function, encode(in))
	return err
}

func report(ctx context.Context, to member) ([]catalog.Running, error) {
	return ask[[]catalog.Running](ctx, to, catalog.Report, struct{}{}, answerTimeout)
}

// atOnce calls each for all instances side by side, and returns the results in their order.
func atOnce[T any](s *Service, instances []string, each func(member) T) []T {
	results := make([]T, len(instances))
	var calls sync.WaitGroup
	for i, name := range instances {
		calls.Go(func() { results[i] = each(member{s.central, name}) })
	}
	calls.Wait()
	return results
}

// carryOut returns no results if it was interrupted.
func (r *runner) carryOut(ctx context.Context, action rollout.Action) []rollout.Result {
	if !waits.Sleep(ctx, action.Pause) {
		return nil
	}
	results := atOnce(r.Service, action.Instances, func(to member) rollout.Result {
		result := rollout.Result{Instance: to.name}
		var err error
		switch action.Verb {
		case rollout.Prepare:
			err = tell(ctx, to, catalog.Prepare, action.Binary, fetchTimeout)
		case rollout.Step:
			err = tell(ctx, to, catalog.RunStep, action.Step, action.Timeout+lateness)
		case rollout.Check:
			result.Running, err = report(ctx, to)
		case rollout.Apply:
			if action.Survey {
				result.Running, _ = report(ctx, to) // the next call tells what is wrong
			}
			var outcome catalog.Outcome
			change := catalog.Change{Description: r.view.Load().Describe(to.name), App: r.app, Timeout: action.Timeout}
			outcome, err = ask[catalog.Outcome](ctx, to, catalog.Apply, change, action.Timeout+lateness)
			result.Aside = outcome.Aside
			result.Skipped, result.Warnings = outcome.Skipped, append(r.strandedDaemons(outcome.DaemonClasses), outcome.Warnings...)
		}
		r.classify(err, &result)
		return result
	})
	_ = r.central.Confirm() // instances may leave a deposed leader before it knows; a failure stops central services
	select {
	case <-r.central.Done(): // every connection is being closed, and no instance is to blame
		<-ctx.Done()
	default:
	}
	if ctx.Err() != nil {
		// A step that has succeeded must not run again.
		return slices.DeleteFunc(results, func(result rollout.Result) bool { return result.Lost || result.Failure != "" })
	}
	return results
}

// strandedDaemons warns of the application's daemons whose class its workers lack.
func (r *runner) strandedDaemons(has []string) (warnings []string) {
	if has == nil {
		return nil
	}
	var lacking []string
	counts := r.central.DaemonClasses(r.app)
	for _, class := range slices.Sorted(maps.Keys(counts)) {
		if !slices.Contains(has, class) {
			lacking = append(lacking, fmt.Sprintf("%s (%d)", class, counts[class]))
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("daemons cannot run, since the release lacks their class: %.300s; "+
		"they keep state and mailbox until a release has it, or weft daemon stop --force deletes them", strings.Join(lacking, ", "))}
}

func (s *Service) classify(err error, result *rollout.Result) {
	switch {
	case err == nil:
	case errors.Is(err, client.ErrCallUnknown) && slices.Contains(s.instanceNames(), result.Instance):
		result.Skipped = "runs an older weft, which keeps its own binary"
	case errors.Is(err, client.ErrCallUnknown), errors.Is(err, client.ErrCallUnavailable), errors.Is(err, client.ErrCallLost), errors.Is(err, protocol.CallCancelled):
		result.Lost = true
	case errors.Is(err, protocol.CallTimedOut):
		result.Failure = "it did not answer in time"
	default:
		result.Failure = reasonOf(err)
	}
}

func reasonOf(err error) string {
	if failure, ok := errors.AsType[*client.CallError](err); ok && failure.Message != "" {
		return failure.Message
	}
	return fmt.Sprint(err)
}
