package controller

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	memoryPeriod = 500 * time.Millisecond
	// A worker that was within the limit for fewer measurements shows that recycling does not help.
	samplesToHelp                       = 4
	firstRecyclePause, lastRecyclePause = time.Second, 5 * time.Minute
)

// recycler spaces out the recycling of one application's workers while it does not help.
type recycler struct {
	pause time.Duration
	next  time.Time
	last  *child // the worker that was recycled last
}

// allow reports whether a worker may be recycled now, and takes note if so.
func (r *recycler) allow(now time.Time, helps bool) bool {
	switch {
	case helps:
		r.pause = 0
	case now.Before(r.next):
		return false
	default:
		r.pause = min(max(2*r.pause, firstRecyclePause), lastRecyclePause)
	}
	r.next = now.Add(r.pause)
	return true
}

// forgive follows a change, which may have cured the cause.
func (r *recycler) forgive() { r.pause, r.next = 0, time.Time{} }

func (a *application) hasMemoryLimit() bool { return a.settings().MemoryLimit > 0 && !a.target.stopped }

// watchMemory measures workers for as long as any application has a limit.
func (c *controller) watchMemory() {
	if c.watchingMemory || !slices.ContainsFunc(c.applications, (*application).hasMemoryLimit) {
		return
	}
	c.watchingMemory = true
	go func() {
		for watching := true; watching; {
			time.Sleep(memoryPeriod)
			var limited []*child
			c.reading(func() {
				limited = slices.DeleteFunc(c.living(RoleWorker), func(p *child) bool { return p.state != StateRunning || !p.unit.app.hasMemoryLimit() })
				watching = slices.ContainsFunc(c.applications, (*application).hasMemoryLimit)
				c.watchingMemory = watching
			})
			used := map[*child]int64{}
			for _, p := range limited {
				used[p] = p.process.Memory()
			}
			c.locked(func() {
				for _, a := range c.applications {
					c.recycle(a, used)
				}
			})
		}
	}()
}

// recycle replaces the largest worker that is over the limit, unless another is being replaced or has yet to exit.
func (c *controller) recycle(a *application, used map[*child]int64) {
	limit, last := a.settings().MemoryLimit, a.recycler.last
	var largest *child
	for _, u := range a.units {
		if p := u.current; !u.serves() || used[p] == 0 {
			continue
		} else if used[p] <= int64(limit) {
			p.samplesWithin++
		} else if used[p] > used[largest] {
			largest = p
		}
	}
	busy := slices.ContainsFunc(a.units, func(u *unit) bool { return u.next != nil || u.due && u.current != nil })
	if largest == nil || busy || limit == 0 || a.change != nil || !c.live() || last != nil && last.state == StateDraining && !last.exited {
		return
	}
	successorFailed := last != nil && !last.exited
	if !a.recycler.allow(time.Now(), largest.samplesWithin >= samplesToHelp && !successorFailed) {
		return
	}
	a.recycler.last = largest
	largest.recycled = fmt.Sprintf("was recycled: it used %s, over the limit of %v (app.memory_limit)", humanize.IBytes(uint64(used[largest])), limit)
	log := c.log.With("process", largest.unit.name, "reason", largest.recycled)
	if pause := a.recycler.pause; pause > firstRecyclePause {
		log.Warn("recycling has not helped, so the next one waits; app.memory_limit may be too low", "pause", pause)
	} else {
		log.Info("recycling")
	}
	largest.unit.due = true
}
