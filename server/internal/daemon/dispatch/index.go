package dispatch

import (
	"cmp"
	"container/heap"
	"slices"
	"strings"

	"github.com/weft/weft/internal/nearmatch"
	"github.com/weft/weft/protocol"
)

// byAge is daemons, the oldest first.
type byAge []*daemon

// from returns the index of the first daemon whose Serial is not lower.
func (list byAge) from(serial uint64) (int, bool) {
	return slices.BinarySearchFunc(list, serial, func(d *daemon, serial uint64) int { return cmp.Compare(d.Serial, serial) })
}

func (list byAge) after(serial uint64) byAge {
	i, found := list.from(serial)
	if found {
		i++
	}
	return list[i:]
}

func (list *byAge) add(d *daemon) {
	if i, found := list.from(d.Serial); !found {
		*list = slices.Insert(*list, i, d)
	}
}

func (list *byAge) remove(d *daemon) {
	if i, found := list.from(d.Serial); found {
		*list = slices.Delete(*list, i, i+1)
	}
}

// seats is daemons in no order. A daemon is in one such list at a time.
type seats []*daemon

func (s *seats) add(d *daemon) { d.seat, *s = len(*s), append(*s, d) }

func (s *seats) remove(d *daemon) {
	list, last := *s, len(*s)-1
	list[d.seat], list[last].seat = list[last], d.seat
	list[last], *s = nil, list[:last]
}

// alarms is a heap of the daemons that wait for a time.
type alarms []*daemon

func (a alarms) Len() int           { return len(a) }
func (a alarms) Less(i, j int) bool { return a[i].alarmAt < a[j].alarmAt }

func (a alarms) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].alarmIndex, a[j].alarmIndex = i, j
}

func (a *alarms) Push(element any) {
	d := element.(*daemon)
	d.alarmIndex, *a = len(*a), append(*a, d)
}

func (a *alarms) Pop() any {
	last := len(*a) - 1
	d := (*a)[last]
	d.alarmAt, (*a)[last], *a = 0, nil, (*a)[:last]
	return d
}

// set replaces a daemon's alarm. 0 is none.
func (a *alarms) set(d *daemon, at protocol.DaemonTime) {
	if d.alarmAt == at {
		return
	}
	if d.alarmAt != 0 {
		heap.Remove(a, d.alarmIndex)
	}
	if d.alarmAt = at; at != 0 {
		heap.Push(a, d)
	}
}

// class is a class of one application. It exists while it has a daemon or a worker.
type class struct {
	app, name string
	daemons   int
	named     map[string]*daemon
	homeless  seats
	hosts     []*host

	strandedSince protocol.DaemonTime // when homeless daemons first found no worker, or 0
	warned        bool
}

func (c *class) add(d *daemon) {
	if c.daemons++; d.Name != "" {
		c.named[d.Name] = d
	}
	c.homeless.add(d)
}

func (c *class) remove(d *daemon) {
	c.daemons--
	delete(c.named, d.Name)
	c.homeless.remove(d)
}

func (x *Dispatcher) classOf(app, name string) *class {
	for _, c := range x.byName[name] {
		if c.app == app {
			return c
		}
	}
	c := &class{app: app, name: name, named: map[string]*daemon{}}
	x.classes, x.byName[name] = append(x.classes, c), append(x.byName[name], c)
	return c
}

func (x *Dispatcher) forgetIfUnused(c *class) {
	if c.daemons == 0 && len(c.hosts) == 0 {
		if x.classes, x.byName[c.name] = without(x.classes, c), without(x.byName[c.name], c); len(x.byName[c.name]) == 0 {
			delete(x.byName, c.name)
		}
	}
}

func without[T comparable](list []T, element T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == element })
}

// cutClass takes [APP:]CLASS apart.
func cutClass(text string) (app, name string) {
	if i := strings.LastIndexByte(text, ':'); i >= 0 {
		return text[:i], text[i+1:]
	}
	return "", text
}

// findClass prefers the class of the caller's own application.
func (x *Dispatcher) findClass(text, ownApp string) (*class, *protocol.DaemonError) {
	app, name := cutClass(text)
	candidates := x.byName[name]
	for _, c := range candidates {
		if c.app == cmp.Or(app, ownApp) || app == "" && len(candidates) == 1 {
			return c, nil
		}
	}
	if app == "" && len(candidates) > 1 {
		return nil, protocol.DaemonErrorf(protocol.DaemonBadInput, "several applications have the class %s; write %s:%[1]s or %[3]s:%[1]s",
			name, candidates[0].app, candidates[1].app)
	}
	var known []string
	for _, c := range x.classes {
		if app == "" {
			known = append(known, c.name)
		} else {
			known = append(known, c.app+":"+c.name)
		}
	}
	return nil, early(protocol.DaemonUnknown, "%s", nearmatch.Unknown("daemon class", text, known))
}

// find returns the daemon at an address.
func (x *Dispatcher) find(address, ownApp string) (*daemon, *protocol.DaemonError) {
	if d := x.daemons[address]; d != nil {
		return d, nil
	}
	className, name, named := strings.Cut(address, "/")
	if !named {
		return nil, protocol.DaemonErrorf(protocol.DaemonUnknown, "no daemon has the ID %.80q; weft daemons lists them", address)
	}
	c, refusal := x.findClass(className, ownApp)
	if refusal != nil {
		return nil, refusal
	}
	if d := c.named[name]; d != nil {
		return d, nil
	}
	return nil, protocol.DaemonErrorf(protocol.DaemonUnknown, "the class %s has no daemon named %.80q; weft daemons lists them", c.name, name)
}

func early(reason protocol.DaemonReason, format string, args ...any) *protocol.DaemonError {
	refusal := protocol.DaemonErrorf(reason, format, args...)
	refusal.Early = true
	return refusal
}

// failed returns the error of a request that was taken, and then came to nothing.
func failed(format string, args ...any) *protocol.DaemonError {
	failure := protocol.DaemonErrorf(protocol.DaemonFailed, format, args...)
	failure.MayHaveRun = true
	return failure
}
