package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/servicegraph"
)

// This file is an instance's side of "weft services" and "weft service".

const (
	// workerListingTimeout is below listingTimeout, so that one paused worker does not hide its instance.
	workerListingTimeout = listingTimeout / 2
	serviceOrderTimeout  = 5 * time.Minute
	maxHeldServices      = 256 // of one application
)

// heldServices are those that an operator has stopped. They stay so in new workers, while the controller runs.
type heldServices struct {
	ordering sync.Mutex          // held until the workers have obeyed
	byApp    map[string][]string // the controller's mutex guards it
}

// enrolServices answers control.AskHeldServices.
func (c *controller) enrolServices(p *child) (held []string) {
	c.reading(func() {
		if p.unit.app != nil {
			p.hasServices, held = true, slices.Clone(c.heldServices.byApp[p.unit.app.name])
		}
	})
	return held
}

// serviceWorkers returns those of an application, or with "" of all, that have services and are meant to serve.
func (c *controller) serviceWorkers(app string) []*child {
	return slices.DeleteFunc(c.living(RoleWorker), func(p *child) bool {
		return !p.hasServices || !p.wanted() || app != "" && p.unit.app.name != app
	})
}

// eachAtOnce returns the results in the order of the items.
func eachAtOnce[Item, Result any](items []Item, do func(Item) Result) []Result {
	results := make([]Result, len(items))
	var doing sync.WaitGroup
	for i, item := range items {
		doing.Go(func() { results[i] = do(item) })
	}
	doing.Wait()
	return results
}

func (c *controller) listServices(ctx context.Context, app string) ([]ServiceStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, workerListingTimeout)
	defer cancel()
	var workers []*child
	c.reading(func() { workers = c.serviceWorkers(app) })
	slices.SortStableFunc(workers, func(a, b *child) int { return cmp.Compare(a.unit.name, b.unit.name) })
	return slices.Concat(eachAtOnce(workers, func(p *child) (rows []ServiceStatus) {
		listed, _, err := control.Put[[]servicegraph.Status](ctx, &p.asked, p.channel, control.ListServices, struct{}{})
		if err != nil && !errors.Is(err, control.ErrGone) {
			listed = []servicegraph.Status{unreachableServices("the worker")}
		}
		for _, status := range listed {
			rows = append(rows, ServiceStatus{App: p.unit.app.name, Instance: c.instance, Worker: p.unit.name, PID: p.process.Pid, Status: status})
		}
		return rows
	})...), nil
}

// orderService finishes even if the caller goes away, so that the workers do not differ.
func (c *controller) orderService(ctx context.Context, order ServiceOrder) (outcome ServiceOutcome, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), serviceOrderTimeout)
	defer cancel()
	c.heldServices.ordering.Lock()
	defer c.heldServices.ordering.Unlock()
	rows, _ := c.listServices(ctx, order.App) // it cannot fail
	var workers []*child
	c.reading(func() {
		if c.application(order.App) != nil {
			outcome.Instances, workers, err = 1, c.serviceWorkers(order.App), c.hold(order, rows)
		}
	})
	if err != nil || outcome.Instances == 0 {
		return outcome, err
	}
	c.log.Info("obeying", "command", "service "+order.verb(), "app", order.App, "service", order.Service)
	// A canary may have other services than the release beside it.
	workers = slices.DeleteFunc(workers, func(p *child) bool {
		listed := statusesOf(rows, func(row ServiceStatus) bool { return row.PID == p.process.Pid })
		return len(listed) > 0 && !slices.ContainsFunc(listed, func(s servicegraph.Status) bool { return s.Name == order.Service })
	})
	outcome.Workers = len(workers)
	return outcome, errors.Join(eachAtOnce(workers, func(p *child) error {
		_, _, err := control.Put[struct{}](ctx, &p.asked, p.channel, control.OrderService, order.Order)
		if err == nil || errors.Is(err, control.ErrGone) {
			return nil
		} else if ctx.Err() != nil {
			err = fmt.Errorf("no answer within %v", serviceOrderTimeout)
		}
		return fmt.Errorf("%s: %w", p.unit.name, err)
	})...)
}

func statusesOf(rows []ServiceStatus, selected func(ServiceStatus) bool) (statuses []servicegraph.Status) {
	for _, row := range rows {
		if row.Name != "" && selected(row) {
			statuses = append(statuses, row.Status)
		}
	}
	return statuses
}

// hold remembers an order. Without a worker that could refute its name, any is taken: the service may be what crashes them.
func (c *controller) hold(order ServiceOrder, rows []ServiceStatus) error {
	held := c.heldServices.byApp[order.App]
	known := statusesOf(rows, func(ServiceStatus) bool { return true })
	releases := !order.Stop && slices.Contains(held, order.Service)
	if !releases && (len(known) > 0 || len(rows) == 0 && c.application(order.App).serves()) {
		if err := order.Check(known); err != nil {
			return err
		}
	}
	held = slices.DeleteFunc(slices.Clone(held), func(name string) bool { return name == order.Service })
	if order.Stop {
		if err := protocol.CheckPlainName("a service", order.Service); err != nil {
			return err
		} else if held = append(held, order.Service); len(held) > maxHeldServices {
			return fmt.Errorf("%d services of %s are stopped, which is the limit", maxHeldServices, order.App)
		}
	}
	if c.heldServices.byApp == nil {
		c.heldServices.byApp = map[string][]string{}
	}
	c.heldServices.byApp[order.App] = held
	return nil
}
