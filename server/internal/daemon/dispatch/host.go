package dispatch

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/daemon/ledger"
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
