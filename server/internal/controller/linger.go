package controller

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/icm"
)

// An ICM that a reload has replaced lingers: it takes no new connections, and cuts none, until
// http.reload_grace is over. Then it drains like any other.

// maxLingering bounds the memory of old ICMs' links, and how many times over a worker's slots can be handed out.
const maxLingering = maxDraining

// giveWay ends a process whose successor serves.
func (c *controller) giveWay(old, successor *child) {
	if old.unit.role != RoleICM || old.front.from == successor.front.from || old.exited || !old.wanted() {
		c.drain(old)
		return
	}
	old.state, old.lingers = StateDraining, true
	old.send(control.Message{Kind: control.Drain, Worker: control.WorkerSettings{StreamGrace: math.MaxInt64, RequestGrace: math.MaxInt64}})
	old.setDeadline(c.after(successor.front.HTTP.ReloadGrace, func() {
		if old.lingering() {
			c.log.Warn("a replaced ICM still has connections after http.reload_grace, and ends them", "pid", old.process.Pid)
			c.drain(old)
		}
	}))
}

func (p *child) lingering() bool { return p.lingers && p.state == StateDraining && !p.exited }

// endLingering begins the ordinary drain of the ICMs that reloads have left.
func (c *controller) endLingering() {
	c.each(RoleICM, func(p *child) {
		if p.lingering() {
			c.drain(p)
		}
	})
}

// makeRoomToLinger ends the oldest ICM that has only idle connections, if there are too many. It cuts no request for that.
func (c *controller) makeRoomToLinger(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { c.locked(func() {}) })()
	old := func() []*child { return slices.DeleteFunc(c.living(RoleICM), (*child).wanted) }
	var candidates []*child
	if c.reading(func() { candidates = old() }); len(candidates) < maxLingering {
		return nil
	}
	for _, p := range candidates {
		if busy, _, _ := control.Put[bool](ctx, &p.asked, p.channel, icm.QuestionBusy, struct{}{}); busy { // one that fails has exited
			continue
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		c.locked(func() {
			if c.drain(p); !p.exited {
				noGrace := c.workerSettings(p.unit)
				noGrace.StreamGrace = 0
				p.send(control.Message{Kind: control.Drain, Worker: noGrace})
			}
		})
		c.await(func() bool { return len(old()) < maxLingering || ctx.Err() != nil })
		return ctx.Err()
	}
	return fmt.Errorf("%d earlier ICMs still carry requests or streams, which weft requests lists; wait for one to finish, or end them with weft restart icm", len(candidates))
}
