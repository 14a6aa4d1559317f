package dispatch

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/daemon/ledger"
)

const (
	// settle lets workers that start together all report before the first gets every daemon.
	settle = 50 * time.Millisecond
	// shunning is how long a worker gets no daemons after another of its instance has said that it shuts down.
	shunning = 2 * time.Second
	// strandedAfter is how long daemons may find no worker before that is an error.
	strandedAfter = 2 * time.Second
)

func (d *daemon) moveTo(h *host) {
	d.class.homeless.remove(d)
	d.host, d.after = h, 0
	h.daemons.add(d)
	d.wake()
}

// evict takes a daemon from its worker, where nothing of it runs.
func (x *Dispatcher) evict(d *daemon) {
	h := d.host
	if h == nil {
		return
	}
	d.land()
	x.world.Unlock(h.lease, d.ID)
	x.alarms.set(d, 0)
	h.daemons.remove(d)
	d.class.homeless.add(d)
	if h.Leaving == protocol.DaemonEventBeforeRestart {
		d.after = h.Started // the others of its age are likely to leave too
	}
	d.host, d.Holder, d.run, d.token, d.unsure = nil, protocol.LeaseID{}, closed, 0, false
	d.ready, d.lingers = false, false
	x.ledger.Change(d.Daemon, ledger.PartHolder)
	x.placeSoon()
}

func (x *Dispatcher) placeSoon() { x.placeAt = earlier(x.placeAt, x.Now.Add(settle)) }

func (x *Dispatcher) takesDaemons(h *host) bool {
	return h.worker != nil && h.Leaving == 0 && h.shunnedUntil <= x.Now
}

// choose returns the worker with the fewest daemons among the preferred, or nil.
func (x *Dispatcher) choose(c *class, suits func(*host) bool, after protocol.DaemonTime) (best *host) {
	for _, h := range c.hosts {
		switch {
		case !x.takesDaemons(h) || !suits(h):
		case best == nil:
			best = h
		case (h.Started > after) != (best.Started > after):
			if h.Started > after {
				best = h
			}
		case len(h.daemons) < len(best.daemons):
			best = h
		}
	}
	return best
}

// suits keeps an autostart daemon on the workers that ask for it, except to be stopped.
func (d *daemon) suits(h *host) bool {
	_, asked := h.autostarts[autostartKey{d.Class, d.Name}]
	return asked || !d.Autostart || d.Stopping
}

func anyHost(*host) bool { return true }

func (x *Dispatcher) place(d *daemon, h *host) {
	parts := ledger.PartHolder
	if params, asked := h.autostarts[autostartKey{d.Class, d.Name}]; asked && d.Autostart && !bytes.Equal(params, d.Params) {
		d.Params, parts = params, parts|ledger.PartCharter
	}
	d.Holder = h.lease
	x.ledger.Change(d.Daemon, parts)
	d.moveTo(h)
}

func (x *Dispatcher) placeHomeless() {
	x.placeAt = 0
	for _, c := range slices.Clone(x.classes) {
		// Those with work go first, since a worker takes a few thousand at a time.
		var busy, idle []*daemon
		for _, d := range c.homeless {
			if d.Mailbox.Len() > 0 {
				busy = append(busy, d)
			} else {
				idle = append(idle, d)
			}
		}
		for _, d := range append(busy, idle...) {
			if h := x.choose(c, d.suits, d.after); h != nil {
				x.place(d, h)
			} else if d.Phase == ledger.Initializing {
				x.reject(d, x.whyNoStart(c))
			}
		}
		x.watchStranded(c)
	}
}

func (x *Dispatcher) watchStranded(c *class) {
	if len(c.homeless) == 0 {
		c.strandedSince, c.warned = 0, false
		return
	}
	for _, h := range c.hosts {
		if h.shunnedUntil > x.Now {
			x.placeAt = earlier(x.placeAt, h.shunnedUntil)
		}
	}
	c.strandedSince = cmp.Or(c.strandedSince, x.Now)
	if due := c.strandedSince.Add(strandedAfter); due > x.Now {
		x.placeAt = earlier(x.placeAt, due)
	} else if !c.warned {
		c.warned = true
		reason, _ := x.whyHomeless(c.homeless[0])
		x.world.Warn("daemons cannot run", "app", c.app, "class", c.name, "daemons", len(c.homeless), "reason", reason)
	}
}

// stranded is whyHomeless for a daemon that is not merely between two workers, and otherwise returns "".
func (x *Dispatcher) stranded(d *daemon, suits func(*host) bool) (reason string, lacking bool) {
	if d.host != nil || d.class.strandedSince == 0 || x.choose(d.class, suits, 0) != nil {
		return "", false
	}
	if reason, lacking = x.whyHomeless(d); !lacking && !d.class.warned {
		return "", false
	}
	return reason, lacking
}

// whyHomeless also reports whether the application runs, and lacks the class.
func (x *Dispatcher) whyHomeless(d *daemon) (reason string, lacking bool) {
	const kept = "; state and mailbox are kept"
	switch {
	case slices.ContainsFunc(d.class.hosts, x.takesDaemons):
		return fmt.Sprintf("no worker of %s autostarts %s: its instance is away, or it is no longer configured%s", d.App, d.Name, kept), false
	case slices.ContainsFunc(x.hosts, func(h *host) bool { return h.App == d.App && x.takesDaemons(h) }):
		return fmt.Sprintf("the release of %s lacks the class %s%s", d.App, d.Class, kept), true
	default:
		return fmt.Sprintf("no worker of %s has the class %s: the application is not running, or its release lacks the class%s", d.App, d.Class, kept), false
	}
}

func (x *Dispatcher) whyNoStart(c *class) *protocol.DaemonError {
	for _, h := range c.hosts {
		switch {
		case h.Leaving == 0 && h.shunnedUntil <= x.Now:
		case h.shutdown == protocol.DaemonEventSystemShutdown:
			return protocol.DaemonErrorf(protocol.DaemonSystemShutdown, "the system is shutting down")
		case h.shutdown == protocol.DaemonEventServerShutdown:
			return protocol.DaemonErrorf(protocol.DaemonServerShutdown, "the server of the class %s, %s, is shutting down", c.name, h.Instance)
		}
	}
	return early(protocol.DaemonUnavailable, "no worker of %s has the class %s at present", c.app, c.name)
}

// reject ends a daemon that was never accepted.
func (x *Dispatcher) reject(d *daemon, why *protocol.DaemonError) {
	x.resolve(d.Starter, protocol.DaemonOutcome{Err: why})
	d.Starter = ledger.Ticket{}
	x.remove(d, "was rejected")
}
