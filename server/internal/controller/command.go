package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/internal/waits"
	"github.com/weft/weft/server/internal/catalog"
	"github.com/weft/weft/server/internal/counters"
	"github.com/weft/weft/server/internal/orders"
)

// Action is what a Command asks of an instance.
type Action string

// The actions.
const (
	ActionStart   Action = "start"
	ActionStop    Action = "stop"
	ActionRestart Action = "restart"
	ActionDrain   Action = "drain"
	ActionResume  Action = "resume"
)

// Command is an operator's order to one instance. Its answer comes when it has been carried out.
type Command struct {
	Instance string `json:"instance"`
	Action   Action `json:"action"`
	// Timeout is how long a drain waits for the instance to be quiet.
	Timeout time.Duration `json:"timeout,omitzero"`
}

const (
	// calm is how long a drained instance must be without work to count as quiet.
	calm      = 250 * time.Millisecond
	drainPoll = 10 * time.Millisecond
)

func (c *controller) takesOrders() error {
	switch {
	case c.stopAsked.Err() != nil:
		return errStopping
	case !c.begun.Load() && c.keyed.Err() != nil:
		return errors.New("the instance is still starting; weft ps shows its run level")
	case !c.begun.Load():
		return errors.New("the instance is still waiting for central services")
	}
	return nil
}

// functions are what central services can call on this controller.
func (c *controller) functions() *client.Functions {
	functions := new(client.Functions)
	c.serveRollouts(functions)
	functions.Register(functionProcesses, client.JSON(func(context.Context, struct{}) ([]Status, error) { return c.status(), nil }))
	functions.Register(functionObserve, client.JSON(c.observe))
	functions.Register(functionMetrics, c.packedPage)
	functions.Register(functionOversee, client.JSON(c.oversee))
	functions.Register(functionConnections, client.JSON(c.connections))
	functions.Register(orders.Restart, client.JSON(c.restartAudited))
	functions.Register(catalog.Report, client.JSON(c.reportApplications))
	functions.Register(functionServices, client.JSON(c.listServices))
	functions.Register(functionServiceOrder, client.JSON(c.orderService))
	functions.Register(catalog.Explain, client.JSON(c.explain))
	functions.Register(functionCommand, client.JSON(func(ctx context.Context, command Command) (struct{}, error) {
		return struct{}{}, c.obey(ctx, command)
	}))
	return functions
}

// obey finishes a start, stop or restart even if the caller goes away.
func (c *controller) obey(ctx context.Context, command Command) error {
	if err := c.takesOrders(); err != nil {
		return err
	}
	defer c.report() // so that a listing after the command shows its effect
	c.log.Info("obeying", "command", command.Action)
	if command.Action == ActionStart || command.Action == ActionRestart {
		if _, err := c.giveAgain(c.seat.life); err != nil {
			return err
		}
	}
	switch command.Action {
	case ActionStart:
		return c.startInstance()
	case ActionStop:
		c.restarting.Lock()
		defer c.restarting.Unlock()
		c.stopInstance()
		return nil
	case ActionRestart:
		return c.restartInstance()
	case ActionDrain:
		if err := c.setDrained(true); err != nil {
			return err
		}
		return c.awaitQuiet(ctx, command.Timeout)
	case ActionResume:
		return c.resume()
	}
	return fmt.Errorf("the instance %s cannot %q; upgrade its weft binary", c.instance, command.Action)
}

// resume ends the drain in any case, and succeeds if the instance then takes calls.
func (c *controller) resume() error {
	if err := c.setDrained(false); err != nil {
		return err
	}
	var state State
	if c.reading(func() { state = c.instanceState() }); state == StateRunning {
		return nil
	}
	err := fmt.Errorf("%s is not drained any more, but takes no calls, because it %s", c.instance, state.obstacle())
	if state == StateStopped {
		err = fmt.Errorf("%w; start it with weft instance start %s", err, c.instance)
	}
	return err
}

func (c *controller) restartInstance() error {
	var halted bool
	var units []*unit
	if c.reading(func() { halted, units = c.halted, c.seamlessUnits() }); halted {
		return c.startInstance()
	}
	_, err := c.restartUnits(units)
	return err
}

// startInstance returns when all workers serve, or one process has failed to.
func (c *controller) startInstance() (err error) {
	c.restarting.Lock()
	defer c.restarting.Unlock()
	began := time.Now()
	c.locked(func() {
		if c.halted && !c.stopping {
			if err = c.ports.listen(); err == nil {
				c.launchInstance()
			}
		}
	})
	c.await(func() bool {
		waiting := false
		for _, u := range c.instanceUnits() {
			switch {
			case err != nil || u.current != nil && u.current.served || u.app != nil && u.app.target.stopped:
			case c.stopping:
				err = errStopping
			case u.lastFailure != nil && u.lastFailure.At.After(began):
				err = u.startFailure(u.lastFailure, false)
			default:
				waiting = true
			}
		}
		return err != nil || !waiting
	})
	return err
}

// launchInstance starts the ICM and the programs, which the workers follow.
func (c *controller) launchInstance() {
	c.reconcile("")
	c.launched, c.halted = true, false
	for _, a := range c.applications {
		a.announced = false
	}
	for _, u := range c.instanceUnits() {
		if u.backoff, u.served, u.due = (backoff{}), false, u.role == RoleWorker; !u.due {
			c.spawn(u)
		}
	}
}

// setDrained returns once every ICM acts on it.
func (c *controller) setDrained(drained bool) error {
	c.saving.Lock()
	defer c.saving.Unlock()
	if err := saveDrained(c.config.Dir, drained); err != nil {
		return fmt.Errorf("nothing has changed, because it could not be saved: %w", err)
	}
	var version int
	c.locked(func() {
		if drained && !c.saved.drained {
			c.drainedAt = time.Now()
		}
		c.saved.drained = drained
		c.direct()
		version = c.directory.Version
	})
	c.await(func() bool { return c.directed(version) })
	return nil
}

// directed reports whether every ICM acts on a version of the directory.
func (c *controller) directed(version int) bool {
	return !slices.ContainsFunc(c.living(RoleICM), func(p *child) bool { return p.directed < version })
}

// awaitQuiet also waits out http.drain_delay, in which a proxy may still send requests.
func (c *controller) awaitQuiet(ctx context.Context, timeout time.Duration) error {
	var lastRequests int64
	began := time.Now()
	for quietSince := began; ctx.Err() == nil; waits.Sleep(ctx, drainPoll) {
		var open, streams, requests int64
		var drained bool
		var noticed time.Time
		c.reading(func() {
			// Only its worker knows of a hijacked connection whose ICM has gone.
			open = max(c.countICMs(counters.Active), c.count(RoleWorker, counters.Active)) + c.countICMs(counters.Queued)
			streams, requests = c.countICMs(counters.Streams), c.countICMs(counters.Requests)
			drained, noticed = c.saved.drained, c.drainedAt.Add(time.Duration(c.front.HTTP.DrainDelay))
		})
		now := time.Now()
		if open+streams > 0 || requests != lastRequests {
			quietSince, lastRequests = now, requests
		}
		switch {
		case !drained:
			return fmt.Errorf("%s was resumed meanwhile", c.instance)
		case now.Sub(quietSince) >= calm && now.After(noticed):
			return nil
		case now.Sub(began) < max(timeout, 2*calm):
		case open+streams > 0:
			return fmt.Errorf("%s is drained, but not quiet after %v: %d active or queued, %d streaming", c.instance, timeout, open, streams)
		case now.Before(noticed):
			return fmt.Errorf("%s is drained, but http.drain_delay is not over after %v", c.instance, timeout)
		default:
			return fmt.Errorf("%s is drained, but not quiet after %v: HTTP requests still arrive; have the proxy check its readiness", c.instance, timeout)
		}
	}
	return ctx.Err()
}
