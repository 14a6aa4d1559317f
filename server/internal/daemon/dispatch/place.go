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

// Worker takes events. The event is valid only during the call.
type Worker interface{ Event(*protocol.DaemonEvent) }

// host is a worker under one lease.
type host struct {
	lease  protocol.LeaseID
	worker Worker // nil while it is not connected
	protocol.DaemonHost
	protocol.Identity
	classes    []*class
	autostarts map[autostartKey][]byte // their parameters

	shutdown     protocol.DaemonEventKind // of its instance, until shunnedUntil
	shunnedUntil protocol.DaemonTime

	daemons seats
	ready   []*daemon // those that may have an event to be sent
	load
	heldUntil protocol.DaemonTime // the end of the wait for it to empty
	soloUntil protocol.DaemonTime // the end of load.exclusive

	lingering []*daemon // those that become ready at nextRound
	nextRound protocol.DaemonTime
}

type autostartKey struct{ class, name string }

func (x *Dispatcher) addHost(lease protocol.LeaseID) *host {
	h := &host{lease: lease}
	x.hosts = append(x.hosts, h)
	return h
}

func (x *Dispatcher) hostOf(lease protocol.LeaseID) *host {
	if i := slices.IndexFunc(x.hosts, func(h *host) bool { return h.lease == lease }); i >= 0 {
		return x.hosts[i]
	}
	return nil
}

// Describe takes what a worker says of itself, on a new connection or when it begins to leave.
// The caller has checked that its lease lives, and that it may run the application's daemons.
func (x *Dispatcher) Describe(lease protocol.LeaseID, worker Worker, who protocol.Identity, self protocol.DaemonHost) error {
	if err := checkHost(&self); err != nil {
		return err
	}
	h := x.hostOf(lease)
	if h == nil {
		h = x.addHost(lease)
	}
	if h.App == "" {
		h.DaemonHost, h.Identity = self, who
		x.learnClasses(h)
	}
	for _, d := range h.daemons {
		if h.worker != worker && d.run != closed { // what was in flight is lost with the old connection
			d.land()
			d.run, d.token, d.unsure = closed, 0, true
		}
		d.wake()
	}
	h.worker, h.Leaving = worker, self.Leaving
	switch h.Leaving {
	case 0:
		x.autostart(h)
	case protocol.DaemonEventServerShutdown, protocol.DaemonEventSystemShutdown:
		for _, sibling := range x.hosts {
			if sibling.App == h.App && sibling.Instance == h.Instance {
				sibling.shutdown, sibling.shunnedUntil = h.Leaving, x.Now.Add(shunning)
			}
		}
	}
	x.placeSoon()
	return nil
}

func checkHost(self *protocol.DaemonHost) error {
	if self.Leaving != 0 && !self.Leaving.IsFarewell() {
		return fmt.Errorf("a worker cannot leave with the %v event", self.Leaving)
	}
	err := cmp.Or(protocol.CheckName("application", self.App), protocol.CheckLabels(self.Instance))
	for _, name := range self.Classes {
		err = cmp.Or(err, protocol.CheckPlainName("a class", name))
	}
	for _, autostart := range self.Autostarts {
		err = cmp.Or(err, autostart.Check())
	}
	return err
}

func (x *Dispatcher) learnClasses(h *host) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(h.Classes))) {
		c := x.classOf(h.App, name)
		c.hosts, h.classes = append(c.hosts, h), append(h.classes, c)
	}
	h.autostarts = map[autostartKey][]byte{}
	for _, a := range h.Autostarts {
		h.autostarts[autostartKey{a.Class, h.nameOf(a)}] = a.Params
	}
}

func (h *host) nameOf(a protocol.DaemonAutostart) string {
	if a.PerInstance {
		return a.Name + "@" + h.Instance
	}
	return a.Name
}

func (x *Dispatcher) autostart(h *host) {
	for _, a := range h.Autostarts {
		if name := h.nameOf(a); x.classOf(h.App, a.Class).named[name] == nil {
			x.create(ledger.Charter{App: h.App, Class: a.Class, Name: name, Autostart: true, Params: a.Params,
				Creator: protocol.DaemonCaller{Token: protocol.WorkerTokenPrefix + h.App}}, ledger.Accepted)
		}
	}
}

// Disconnect says that a worker's connection has ended. Its daemons stay with it until its lease does.
func (x *Dispatcher) Disconnect(lease protocol.LeaseID, worker Worker) {
	if h := x.hostOf(lease); h != nil && h.worker == worker {
		h.worker = nil
	}
}

// EndLease says that a client is gone, and that nothing runs under its locks any more. exited says that its
// process is known to have ended. A worker that has only fallen silent casts no doubt on what it was sent.
func (x *Dispatcher) EndLease(lease protocol.LeaseID, exited bool) {
	if s := x.ledger.Sender(ledger.SenderID(lease)); s != nil {
		x.ledger.RemoveSender(s)
	}
	h := x.hostOf(lease)
	if h == nil {
		return
	}
	silent, alone := h.worker != nil && !exited, h.events == 1
	h.worker, x.hosts = nil, without(x.hosts, h)
	for _, d := range slices.Clone(h.daemons) {
		if silent {
			d.land()
		}
		if x.blame(d, alone); !d.Removed() {
			x.evict(d)
		}
	}
	for _, c := range h.classes {
		c.hosts = without(c.hosts, h)
		x.forgetIfUnused(c)
	}
}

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
		homeless := slices.Clone(c.homeless)
		// Those with work go first, since a worker takes a few thousand at a time.
		slices.SortStableFunc(homeless, func(a, b *daemon) int { return cmp.Compare(min(b.Mailbox.Len(), 1), min(a.Mailbox.Len(), 1)) })
		for _, d := range homeless {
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
