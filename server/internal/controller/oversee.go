package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/haproxy"
	"github.com/weft/weft/server/internal/icm"
	"github.com/weft/weft/server/internal/latency"
	"github.com/weft/weft/server/internal/orders"
	"github.com/weft/weft/server/internal/schedule"
)

// The actions of an Oversight, named as their commands are.
const (
	ActionQueues   Action = "queues"
	ActionRequests Action = "requests"
	ActionCancel   Action = "requests cancel"
	ActionHold     Action = orders.Hold
	ActionRelease  Action = orders.Release

	ActionCaches      Action = "caches"
	ActionClearCaches Action = orders.ClearCaches
)

// Oversight is an operator's question or order about queues, the requests in them, or caches.
type Oversight struct {
	Action   Action `json:"action"`
	Instance string `json:"instance,omitzero"` // empty for all
	// Target is the name of a queue to hold or release, the ID of a request to cancel, or the APP[/NAME] of caches to clear.
	Target string            `json:"target,omitzero"`
	Hold   admission.Hold    `json:"hold,omitzero"`
	Filter icm.RequestFilter `json:"filter,omitzero"`
	// Slow chooses for ActionSlow.
	Slow latency.SlowFilter `json:"slow,omitzero"`
	// Except is an instance that has been asked directly.
	Except string `json:"except,omitzero"`
}

func (o Oversight) isOrder() bool {
	return o.Action != ActionQueues && o.Action != ActionRequests && o.Action != ActionCaches && o.Action != ActionSnapshot && o.Action != ActionSlow &&
		o.Action != ActionEntrance
}

func (o Oversight) changesHold() bool { return o.Action == ActionHold || o.Action == ActionRelease }

// Overseen is one instance's answer to an Oversight.
type Overseen struct {
	Instance string          `json:"instance"`
	Error    string          `json:"error,omitzero"`
	Queues   []QueueStatus   `json:"queues,omitzero"`
	Requests []RequestStatus `json:"requests,omitzero"`
	Caches   []CacheStatus   `json:"caches,omitzero"`
	Snapshot *Snapshot       `json:"snapshot,omitzero"`
	Slow     []latency.Slow  `json:"slow,omitzero"`
	// Entrance answers ActionEntrance.
	Entrance *haproxy.Instance `json:"entrance,omitzero"`
	// Found says that the instance has an order's target. If that is a queue or cache that it lacks, Known are those that it has.
	Found bool     `json:"found,omitzero"`
	Known []string `json:"known,omitzero"`
	// Apps are its applications, in an answer with Requests. Known are then its queues.
	Apps []string `json:"apps,omitzero"`
	// Down says that the instance is no member at present, and so has missed a hold or a release.
	Down bool `json:"down,omitzero"`
}

// QueueStatus is a row of "weft queues".
type QueueStatus struct {
	Instance string `json:"instance"`
	schedule.Status
}

// RequestStatus is a row of "weft requests". Its ID is INSTANCE:ICM-NUMBER.
type RequestStatus struct {
	Instance string `json:"instance"`
	icm.Request
	Worker string `json:"worker"`
	PID    int    `json:"pid"`
}

// oversee answers for this instance.
func (c *controller) oversee(ctx context.Context, o Oversight) (answer Overseen, _ error) {
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	var err error
	switch answer.Instance = c.instance; o.Action {
	case ActionQueues:
		answer.Queues, err = c.listQueues(ctx)
	case ActionRequests:
		answer.Requests, err = c.listRequests(ctx, o.Filter)
		c.reading(func() {
			answer.Known = c.queueNames()
			for _, a := range c.applications {
				answer.Apps = append(answer.Apps, a.name)
			}
		})
	case ActionSnapshot:
		answer.Snapshot = c.snapshot()
	case ActionEntrance:
		answer.Entrance = c.entrance()
	case ActionSlow:
		answer.Slow, answer.Apps, err = c.listSlow(o.Slow)
	case ActionCaches:
		answer.Caches = c.listCaches()
	case ActionClearCaches:
		answer.Found, answer.Known = c.clearCaches(o.Target)
	case ActionCancel:
		answer.Found, err = c.cancelRequest(ctx, o.Target)
	case ActionHold:
		answer.Found, answer.Known, err = c.setHold(o.Target, o.Hold)
	case ActionRelease:
		answer.Found, answer.Known, err = c.setHold(o.Target, admission.NotHeld)
	default:
		err = fmt.Errorf("it cannot %q; upgrade its weft binary", o.Action)
	}
	if err != nil {
		answer.Error = err.Error()
	}
	return answer, nil
}

// askICMs asks the ICM, and then those that it replaces. in returns false for one that is not to be asked.
func askICMs[Out, In any](ctx context.Context, c *controller, question string, in func(*child) (In, bool), take func(*child, Out)) error {
	var icms []*child
	c.reading(func() {
		icms = slices.DeleteFunc(c.living(RoleICM), func(p *child) bool { return p.state == StateStarting })
	})
	for _, p := range slices.Backward(icms) {
		input, wanted := in(p)
		if !wanted {
			continue
		}
		switch out, _, err := control.Put[Out](ctx, &p.asked, p.channel, question, input); {
		case err == nil:
			take(p, out)
		case ctx.Err() != nil:
			return errors.New("its ICM does not answer")
		case !errors.Is(err, control.ErrGone):
			return err
		}
	}
	return nil
}

func always[In any](in In) func(*child) (In, bool) {
	return func(*child) (In, bool) { return in, true }
}

func (c *controller) listQueues(ctx context.Context) (rows []QueueStatus, _ error) {
	err := askICMs(ctx, c, icm.QuestionQueues, always(struct{}{}), func(_ *child, queues []schedule.Status) { rows = c.addQueues(rows, queues) })
	return rows, err
}

// addQueues adds the queues of an ICM to those of the newer ones.
func (c *controller) addQueues(rows []QueueStatus, queues []schedule.Status) []QueueStatus {
	for _, q := range queues {
		if i := slices.IndexFunc(rows, func(row QueueStatus) bool { return row.Name == q.Name }); i >= 0 {
			rows[i].Running, rows[i].Waiting, rows[i].Oldest = rows[i].Running+q.Running, rows[i].Waiting+q.Waiting, max(rows[i].Oldest, q.Oldest)
		} else {
			rows = append(rows, QueueStatus{c.instance, q})
		}
	}
	return rows
}

func (c *controller) requestPrefix(p *child) string {
	return c.instance + ":" + strconv.Itoa(p.process.Pid) + "-"
}

func (c *controller) listRequests(ctx context.Context, filter icm.RequestFilter) (rows []RequestStatus, _ error) {
	err := askICMs(ctx, c, icm.QuestionRequests, always(filter), func(p *child, requests []icm.Request) {
		c.reading(func() {
			for _, request := range requests {
				row := RequestStatus{Instance: c.instance, Request: request}
				if worker := c.child(request.Peer); worker != nil && worker.unit.app != nil {
					row.App, row.Worker, row.PID = worker.unit.app.name, worker.unit.name, worker.process.Pid
				}
				row.ID, row.Peer = c.requestPrefix(p)+request.ID, 0
				rows = append(rows, row)
			}
		})
	})
	return rows[:min(len(rows), icm.MaxListed)], err
}

func (c *controller) cancelRequest(ctx context.Context, id string) (found bool, _ error) {
	ours := func(p *child) (string, bool) { return strings.CutPrefix(id, c.requestPrefix(p)) }
	err := askICMs(ctx, c, icm.QuestionCancel, ours, func(_ *child, had bool) { found = had })
	return found, err
}
