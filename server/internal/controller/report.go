package controller

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/config"
	"github.com/weft/weft/server/internal/counters"
)

const (
	loadPeriod = time.Second
	// fullWorker is the most requests at once that a worker is taken to have room for.
	// The default number of slots is a safety limit, of which real loads are too small a share to compare.
	fullWorker = protocol.FullLoad
	// vacancyGrace keeps an instance in its groups while a crashed process is replaced: calls wait in its queue.
	vacancyGrace = 2 * time.Second
	// maxUnreported bounds the failures that wait for the next report.
	maxUnreported = 256
)

// keepReporting tells central services of each change, and of the load.
func (c *controller) keepReporting() {
	ticker := time.NewTicker(loadPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-c.altered:
		case <-ticker.C:
			c.reading(c.sampleLoads)
			c.checkAbsence()
			c.figures.fetchSlow()
		case <-c.seat.life.Done():
			return
		}
		c.report()
	}
}

func (c *controller) report() {
	s := &c.seat
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.membership == nil {
		return
	}
	var member protocol.Member
	c.reading(func() {
		member = c.describe()
		member.Workers, c.failed = append(c.failed, member.Workers...), nil
	})
	if encoded := member.Append(nil); !bytes.Equal(encoded, s.reported) {
		s.reported = encoded
		if err := s.membership.Update(member); err != nil && s.membership.Err() == nil {
			c.log.Error("cannot report to central services", "error", err)
		}
	}
}

func (c *controller) describe() protocol.Member {
	member := protocol.Member{
		Kind: protocol.KindInstance, Name: c.instance, State: string(c.instanceState()), Drained: c.saved.drained, Load: c.load,
		HTTPAddress: c.httpAddress, FunctionAddress: c.functionAddress, Details: c.saved.id,
	}
	for _, a := range c.applications {
		if !a.target.stopped {
			// Callers wait for an application's functions, also while the instance is stopped.
			member.Applications, member.Functions = append(member.Applications, a.name), append(member.Functions, a.functions...)
		}
	}
	// A worker that has exited stays until it is known whether it failed.
	for _, p := range c.children {
		if p.unit.role == RoleWorker {
			member.Workers = append(member.Workers, c.describeWorker(p, string(p.state)))
		}
	}
	slices.Sort(member.Functions)
	member.Functions = slices.Compact(member.Functions)
	// Lists that are too long would have the whole report refused.
	member.Functions = member.Functions[:min(len(member.Functions), protocol.MaxMemberList)]
	member.Workers = member.Workers[:min(len(member.Workers), protocol.MaxMemberList-maxUnreported)]
	return member
}

func (c *controller) describeWorker(p *child, state string) protocol.Member {
	pid := p.process.Pid
	return protocol.Member{Name: protocol.WorkerName(c.instance, pid), State: state, Load: p.load,
		Applications: []string{p.unit.app.name}, PID: uint32(pid), Details: p.unit.name}
}

func (c *controller) noteFailure(p *child) {
	if p.unit.role == RoleWorker && c.seat.life.Err() == nil {
		c.failed = append(c.failed[max(0, len(c.failed)+1-maxUnreported):], c.describeWorker(p, protocol.StateFailed))
	}
}

func (c *controller) countRunning(role Role) (count int) {
	for _, p := range c.children {
		if p.unit.role == role && p.state == StateRunning && !p.exited {
			count++
		}
	}
	return count
}

// instanceState is what logon groups, other ICMs and the agent check go by.
func (c *controller) instanceState() State {
	switch {
	case c.halted && !c.hasInstanceChild():
		return StateStopped
	case c.halted || c.stopping:
		return StateStopping
	case !c.launched:
		return StateStarting
	case !c.hasApplication():
		return StateEmpty
	case c.serving && c.behind:
		return StateBehind
	case c.serving || time.Since(c.lastServing) < vacancyGrace:
		return StateRunning
	}
	return StateStarting
}

// followVacancy comes after each change. It tells the ICM when calls are no longer to wait for a worker.
func (c *controller) followVacancy() {
	served := c.serving
	if c.serving = c.countRunning(RoleICM) > 0 && c.countRunning(RoleWorker) > 0; served && !c.serving && !c.halted {
		c.lastServing = time.Now()
		c.after(config.Duration(vacancyGrace), func() {}) // to come here again
	}
	state := c.instanceState()
	if vacant := state == StateStarting || state == StateEmpty; vacant != c.vacant {
		if c.vacant = vacant; c.anyChild(RoleICM) {
			c.direct()
		}
	}
}

func (c *controller) hasInstanceChild() bool {
	return slices.ContainsFunc(c.children, func(p *child) bool { return p.unit.role.ofInstance() })
}

// countICMs sums counters over the ICM and any that it replaces.
func (c *controller) countICMs(columns ...int) int64 { return c.count(RoleICM, columns...) }

func (c *controller) count(role Role, columns ...int) (sum int64) {
	for _, p := range c.living(role) {
		for _, column := range columns {
			sum += p.counters.Sum(column)
		}
	}
	return sum
}

func (c *controller) sampleLoads() {
	all := 0
	for _, p := range c.living(RoleWorker) {
		room := min(p.unit.recipe.settings.Slots, fullWorker)
		if p.load = nextLoad(p.load, p.counters.Sum(counters.Active), room); p.state == StateRunning {
			all += room
		}
	}
	c.load = max(nextLoad(c.load, c.countICMs(counters.Active, counters.Queued), cmp.Or(all, fullWorker)),
		nextLoad(c.load, c.countICMs(counters.QueueLoad), protocol.FullLoad))
}

// nextLoad moves halfway to the share of room that is in use, and arrives there if that stays the same.
func nextLoad(last uint32, inUse int64, room int) uint32 {
	const most = 1000 * protocol.FullLoad // a worker's counter is not to be trusted
	now := uint32(min((min(max(inUse, 0), 1<<40)*protocol.FullLoad+int64(room)-1)/int64(room), most))
	if now > last {
		return (last + now + 1) / 2
	}
	return (last + now) / 2
}
