package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/deploy/deployclient"
	"github.com/weft/weft/server/internal/orders"
)

// This file has the orders that the commands and the admin API both give.

// pathRestartAudited is pathRestart for an order that central services have put in the audit log.
const pathRestartAudited = "/restart/audited"

// Overseer is System.Oversee.
type Overseer func(context.Context, Oversight) ([]Overseen, error)

// Order gives an order about a queue or caches. Its outcome names those that have obeyed, also if others have failed.
func Order(ctx context.Context, oversee Overseer, o Oversight) (orders.Outcome, error) {
	outcome := orders.Outcome{Instances: []string{}, Missed: []string{}}
	if o.Action == ActionHold {
		if err := o.Hold.Check(); err != nil {
			return outcome, err
		}
	}
	answers, err := oversee(ctx, o)
	found := slices.ContainsFunc(answers, func(answer Overseen) bool { return answer.Found })
	var known []string
	for _, answer := range answers {
		if known = append(known, answer.Known...); answer.Found && answer.Error == "" {
			outcome.Instances = append(outcome.Instances, answer.Instance)
		} else if found && answer.Down {
			outcome.Missed = append(outcome.Missed, answer.Instance)
		}
	}
	if err = cmp.Or(err, Failures(answers)); err != nil || found {
		return outcome, err
	} else if o.Action == ActionClearCaches {
		return outcome, Unknown("cache", o.Target, known)
	}
	return outcome, Unknown("queue", o.Target, known)
}

// Unknown is the error for a queue or cache that no instance has.
func Unknown(kind, name string, known []string) error {
	slices.Sort(known)
	return fmt.Errorf("%s; weft %ss lists them", nearmatch.Unknown(kind, name, slices.Compact(known)), kind)
}

// ResizeQueue stores a queue's limits for each application that has it, and passes on the result of each rollout.
func ResizeQueue(ctx context.Context, oversee Overseer, deployer deployclient.Client, size orders.QueueSize, done func(result string)) error {
	apps, err := appsWithQueue(ctx, oversee, size)
	if err != nil {
		return err
	}
	for _, app := range apps {
		var settings []config.Setting
		for _, key := range slices.Sorted(maps.Keys(size.Values)) {
			setting, err := config.NewSetting(config.Scope{App: app, Instance: size.Instance}, config.JoinKey("app", "queues", size.Queue, key), size.Values[key])
			if err != nil {
				return err
			}
			settings = append(settings, setting)
		}
		progress, err := deployer.Configure(ctx, app, settings, nil)
		if err != nil {
			return err
		}
		done(progress.Result)
	}
	return nil
}

// appsWithQueue asks the instances, since only they know what the code declares.
func appsWithQueue(ctx context.Context, oversee Overseer, size orders.QueueSize) (apps []string, _ error) {
	answers, err := oversee(ctx, Oversight{Action: ActionQueues, Instance: size.Instance})
	var known []string
	for _, answer := range answers {
		for _, q := range answer.Queues {
			if known = append(known, q.Name); q.Name == size.Queue {
				apps = append(apps, q.Apps...)
			}
		}
	}
	slices.Sort(apps)
	switch {
	case len(apps) == 0:
		return nil, cmp.Or(err, Failures(answers), Unknown("queue", size.Queue, known))
	case size.App == "":
		return slices.Compact(apps), nil
	case !slices.Contains(apps, size.App):
		return nil, fmt.Errorf("the application %q has no queue %s; weft queues lists them", size.App, size.Queue)
	}
	return []string{size.App}, nil
}

func (s switchboard) serveOrders() {
	s.services.Serve(orders.Oversee, protocol.MayAdminister, client.JSON(func(ctx context.Context, o Oversight) (orders.Outcome, error) {
		return Order(ctx, s.oversee, o)
	}))
	s.services.Serve(orders.Resize, protocol.MayAdminister, client.JSON(func(ctx context.Context, size orders.QueueSize) (results []string, _ error) {
		deployer := deployclient.Client{Central: s.services.AsCaller(ctx)}
		err := ResizeQueue(ctx, s.oversee, deployer, size, func(result string) { results = append(results, result) })
		return results, err
	}))
	s.services.Serve(orders.Restart, protocol.MayAdminister, client.JSON(s.restartProcess))
}

// restartProcess is "weft restart" from afar.
func (s switchboard) restartProcess(ctx context.Context, p orders.Process) (restarted []string, err error) {
	audit := func(err error) {
		s.services.Audit(ctx, "instance "+string(ActionRestart), p.Instance, "weft restart "+p.Name, err)
	}
	isCentral := p.Name == orders.CentralProcess
	if isCentral {
		audit(nil) // afterwards this process may be gone
	}
	defer func() {
		if !isCentral || err != nil && ctx.Err() == nil {
			audit(err)
		}
	}()
	if isCentral && p.Instance == "" {
		return restartCentral(ctx, s.dir)
	}
	if err := checkInstance(s.services, p.Instance); err != nil {
		return nil, err
	}
	return client.CallJSON[[]string](ctx, memberCalls{s.services, p.Instance}, orders.Restart, p.Name)
}

func restartCentral(ctx context.Context, dir string) ([]string, error) {
	sockets, err := Client{dir}.sockets(ctx)
	if err != nil {
		return nil, err
	}
	return ask[[]string](ctx, dir, sockets[0], pathRestartAudited, orders.CentralProcess)
}

func (c *controller) restartAudited(_ context.Context, target string) ([]string, error) {
	defer c.report()
	return c.restartAnew(target)
}

// checkInstance refuses a name that is not that of a member.
func checkInstance(services *central.Server, name string) error {
	var names []string
	for _, m := range services.Members() {
		if m.Kind == protocol.KindInstance {
			names = append(names, m.Name)
		}
	}
	if !slices.Contains(names, name) {
		return errors.New(nearmatch.Unknown("instance", name, names) + "; weft instances lists them")
	}
	return nil
}
