package controller

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	memoryPeriod = 500 * time.Millisecond
	// A worker that is over the limit this young shows that its successor will soon be too.
	youngWorker                         = time.Minute
	firstRecyclePause, lastRecyclePause = time.Second, 5 * time.Minute
)

// recycler spaces out the recycling of one application's workers, where that does not help for long.
type recycler struct {
	pause time.Duration
	next  time.Time
	last  *child // the worker that was recycled last
}

// allow reports whether a worker of some age may be recycled now, and takes note if so.
// Each of the application's workers gets a turn before the pause has doubled.
func (r *recycler) allow(now time.Time, age time.Duration, workers int, helped bool) bool {
	if now.Before(r.next) {
		return false
	}
	if age >= youngWorker+r.pause*time.Duration(workers) && helped {
		r.pause = 0
	} else {
		r.pause = min(max(r.pause+r.pause/time.Duration(workers), firstRecyclePause), lastRecyclePause)
	}
	r.next = now.Add(r.pause)
	return true
}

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
	busy := slices.ContainsFunc(a.units, func(u *unit) bool { return u.next != nil || u.due && u.current != nil })
	if busy || limit == 0 || a.change != nil || !c.live() || last != nil && last.state == StateDraining && !last.exited {
		return
	}
	var largest *child
	for _, u := range a.units {
		if u.serves() && used[u.current] > max(int64(limit), used[largest]) {
			largest = u.current
		}
	}
	helped := last == nil || last.exited // its successor has not failed
	if largest == nil || !a.recycler.allow(time.Now(), time.Since(largest.started), len(a.units), helped) {
		return
	}
	a.recycler.last = largest
	largest.recycled = fmt.Sprintf("was recycled: it used %s, over the limit of %v (app.memory_limit)", humanize.IBytes(uint64(used[largest])), limit)
	log := c.log.With("process", largest.unit.name, "reason", largest.recycled)
	if pause := a.recycler.pause; pause > firstRecyclePause {
		log.Warn("recycling; that does not help for long, so the next one waits", "pause", pause.Round(time.Millisecond))
	} else {
		log.Info("recycling")
	}
	largest.unit.due = true
}
