package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/weft/weft/server/internal/admission"
	"github.com/weft/weft/server/internal/central"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/icm"
	"github.com/weft/weft/server/internal/schedule"
)

// This file carries the settings of queues to workers, and the events of queues to the operator.

// QueueTopic is where controllers publish a QueueEvent, as JSON.
const QueueTopic = central.QueueTopic

const (
	// eventPatience is how long an event waits for central services.
	eventPatience = 5 * time.Second
	resizeRetry   = config.Duration(10 * time.Second)

	eventHeld     admission.Event = "held"
	eventReleased admission.Event = "released"
)

// QueueEvent is a change in the health of a queue, or of its hold.
type QueueEvent struct {
	Time     time.Time `json:"time"`
	Instance string    `json:"instance"`
	icm.QueueEvent
	Hold admission.Hold `json:"hold,omitzero"`
}

// slotSizing is how far a worker's slot values follow the configuration.
type slotSizing struct {
	asked   control.QueueSizes
	serial  int
	busy    bool
	failure error // with asked
	retry   bool
}

func (c *controller) hearQueueEvent(message control.Message) {
	var event QueueEvent
	if json.Unmarshal(message.Settings, &event.QueueEvent) == nil {
		c.announceQueue(event)
	}
}

// announceQueue publishes in the background, and in order.
func (c *controller) announceQueue(event QueueEvent) {
	event.Time, event.Instance = time.Now(), c.instance
	log := c.log.With("queue", event.Queue)
	switch text := "a queue is " + string(event.Event); event.Event {
	case eventHeld:
		log.Warn(text, "at", event.Hold)
	case admission.EventOverloaded, admission.EventTripped, admission.EventStalled:
		log.Warn(text)
	default:
		log.Info(text)
	}
	previous, done := c.lastQueueEvent, make(chan struct{})
	c.lastQueueEvent = done
	ctx, cancel := context.WithTimeout(c.seat.life, eventPatience)
	go func() {
		defer close(done)
		defer cancel()
		if previous != nil {
			<-previous
		}
		if connection := c.seat.connection(); connection != nil {
			encoded, _ := json.Marshal(event)                // plain data
			_ = connection.Publish(ctx, QueueTopic, encoded) // the log has it
		}
	}()
}

func (p *child) queueSizes() control.QueueSizes {
	sizes := control.QueueSizes{}
	for name, queue := range p.unit.recipe.settings.Queues {
		if queue.Parallel != nil {
			sizes[name] = *queue.Parallel
		}
	}
	return sizes
}

// firstQueueSizes answers control.AskQueueSizes.
func (c *controller) firstQueueSizes(p *child) control.Answerer {
	return control.JSON(func(struct{}) (sizes control.QueueSizes, _ error) {
		c.locked(func() {
			sizes = p.queueSizes()
			p.sizing.asked = sizes
		})
		return sizes, nil
	})
}

func (p *child) needsResize() bool {
	return p.sizing.asked != nil && p.state == StateRunning && !p.exited && (p.sizing.retry || !maps.Equal(p.sizing.asked, p.queueSizes()))
}

// followQueueSizes comes after each change.
func (c *controller) followQueueSizes() {
	for _, p := range c.children {
		if p.needsResize() {
			p.sizing = slotSizing{asked: p.queueSizes(), serial: p.sizing.serial + 1, busy: true}
			go c.resize(p, control.Resize{Serial: p.sizing.serial, Sizes: p.sizing.asked})
		}
	}
}

// resize has a worker create or remove slot values, and only then lets the ICM count on new ones.
func (c *controller) resize(p *child, order control.Resize) {
	resized, err := askWorker[control.Resized](context.Background(), c, p, control.AskResize, order)
	c.locked(func() {
		if order.Serial != p.sizing.serial {
			return
		}
		if p.sizing.busy = false; err != nil { // it has ended
			return
		}
		p.hello.Queues = resized.Queues
		c.tellAll(RoleICM, control.Message{Kind: control.Recount, Peer: p.id, Queues: resized.Queues})
		if resized.Failure != "" {
			p.sizing.failure = fmt.Errorf("%s: %s", p.unit.name, resized.Failure)
			c.log.Error("a worker has fewer slots than it should", "error", p.sizing.failure)
			c.after(resizeRetry, func() { p.sizing.retry = p.sizing.failure != nil })
		}
	})
}

// expectSlots is met when an application's workers have the slot values that its settings call for.
func (c *controller) expectSlots(a *application) expectation {
	return expectation{
		met: func() (bool, error) {
			for _, p := range c.living(RoleWorker) {
				switch {
				case p.unit.app != a || p.state != StateRunning:
				case p.sizing.busy || p.needsResize():
					return false, nil
				case p.sizing.failure != nil:
					return true, p.sizing.failure
				}
			}
			return true, nil
		},
		giveUp: func(cause error) error {
			return fmt.Errorf("%s is still creating the slots of a queue: %w", a.name, cause)
		},
	}
}

// queuesOf returns an application's queues as they would be under some settings.
func queuesOf(a *application, t target) []schedule.Declaration {
	return schedule.Merge(a.name, a.queues, config.Declarations(t.stable.settings.Queues))
}

// checkQueues refuses settings that would give the name of a queue a second meaning. The ICM does that for new code.
func (c *controller) checkQueues(a *application, t target) error {
	if reflect.DeepEqual(a.settings().Queues, t.stable.settings.Queues) {
		return nil
	}
	for _, wanted := range c.plan.description.Applications {
		if other := c.application(wanted.Name); other != nil && other != a {
			if err := schedule.CheckShared(a.name, queuesOf(a, t), other.name, queuesOf(other, c.plan.target(c.config, wanted))); err != nil {
				return err
			}
		}
	}
	return nil
}

// unmatchedQueues describes the queue settings of an application that name something which its code lacks.
func (c *controller) unmatchedQueues(app string) []string {
	a := c.application(app)
	if a == nil || !a.announced || a.target.stopped {
		return nil
	}
	return schedule.Unmatched(a.name, a.queues, config.Declarations(a.settings().Queues), a.functions)
}

// queueNames also knows them while there is no ICM.
func (c *controller) queueNames() (names []string) {
	for _, a := range c.applications {
		for _, d := range queuesOf(a, a.target) {
			names = append(names, d.Name)
		}
	}
	for _, p := range c.living(RoleWorker) {
		if p.unit.canary && p.hello != nil {
			for _, d := range schedule.Merge(p.unit.app.name, p.hello.Queues, nil) {
				names = append(names, d.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
