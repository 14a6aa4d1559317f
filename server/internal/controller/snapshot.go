package controller

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft/client"
	"github.com/weft/weft/protocol"
	"github.com/weft/weft/server/internal/control"
	"github.com/weft/weft/server/internal/latency"
	"github.com/weft/weft/server/internal/orders"
	"github.com/weft/weft/server/internal/process"
	"github.com/weft/weft/server/internal/schedule"
	"github.com/weft/weft/shm"
)

// This file reads an instance's figures from shared memory. It asks no process, so it waits for none.

// The actions of an Oversight that read them.
const (
	ActionSnapshot Action = "top"
	ActionSlow     Action = orders.Slow
)

const (
	pathSnapshot = "/snapshot"
	// functionSnapshot is functionOversee for ActionSnapshot, which needs only the scope to read.
	functionSnapshot = orders.Snapshot
)

// Snapshot is an instance at one moment. Rates are the difference between two.
type Snapshot struct {
	Instance string    `json:"instance"`
	State    State     `json:"state"`
	At       time.Time `json:"at"`
	// Started is when its controller did, and Applications began to count.
	Started time.Time `json:"started"`
	// Timed is telemetry.stages. Without it Applications is empty.
	Timed        bool              `json:"timed"`
	Processes    []ProcessFigures  `json:"processes"`
	Applications []latency.Traffic `json:"applications"`
	// Queues are as of the ICM's latest tick.
	Queues []QueueStatus `json:"queues"`
	Rings  []RingStatus  `json:"rings"`
}

// ProcessFigures is a process in a Snapshot.
type ProcessFigures struct {
	Status
	process.Usage
	// Silent says that its heartbeat had not moved at the latest check. app.hang_timeout has four of those.
	Silent bool `json:"silent,omitzero"`
}

// RingStatus is the pair of rings between one event loop and one worker.
type RingStatus struct {
	Worker   string        `json:"worker"`
	PID      int           `json:"pid"`
	ICM      int           `json:"icm_pid"`
	Loop     int           `json:"loop"`
	Requests shm.RingLevel `json:"requests"`
	Replies  shm.RingLevel `json:"replies"`
}

// figures is what the controller has mapped for snapshots. Its mutex is taken after the controller's.
type figures struct {
	mu     sync.Mutex
	keeper latency.Keeper
	icms   []*timedICM // the oldest first
	rings  []gaugedLink
}

type timedICM struct {
	child   *child
	timings *shm.Timings
	source  *latency.Source
	queues  []schedule.Status // from the latest bulletin that was whole
}

type gaugedLink struct {
	icm, worker *child
	loop        int
	gauge       *shm.Gauge
}

// sendTimings reports whether a new ICM has been given its timings.
func (c *controller) sendTimings(p *child) bool {
	var timings *shm.Timings
	fd, err := shm.CreateTimings(p.front.HTTP.Loops)
	if err == nil {
		if timings, err = shm.OpenTimings(fd); err != nil {
			control.CloseFiles([]int{fd})
		}
	}
	if err != nil {
		c.kill(p, "could not be given its shared memory: "+err.Error())
		return false
	}
	p.send(control.Message{Kind: control.Timings, Timed: c.config.Telemetry.Stages, Files: []int{fd}})
	f := &c.figures
	f.mu.Lock()
	defer f.mu.Unlock()
	f.icms = append(f.icms, &timedICM{child: p, timings: timings, source: f.keeper.Watch(timings, c.instance, c.requestPrefix(p))})
	return true
}

// gauge leaves a link out of snapshots if it cannot be mapped.
func (f *figures) gauge(icm, worker *child, loop, memory int) {
	if gauge, err := shm.OpenGauge(memory); err == nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.rings = append(f.rings, gaugedLink{icm, worker, loop, gauge})
	}
}

// forget unmaps what belongs to a process that has exited, and keeps an ICM's figures.
func (f *figures) forget(p *child) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rings = slices.DeleteFunc(f.rings, func(k gaugedLink) bool {
		if k.icm != p && k.worker != p {
			return false
		}
		k.gauge.Close()
		return true
	})
	if i := slices.IndexFunc(f.icms, func(m *timedICM) bool { return m.child == p }); i >= 0 {
		f.keeper.Retire(f.icms[i].source)
		f.icms[i].timings.Close()
		f.icms = slices.Delete(f.icms, i, i+1)
	}
}

func (f *figures) fetchSlow() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.keeper.Fetch(time.Now())
}

// listSlow also returns the applications that the instance has, or has had requests for.
func (c *controller) listSlow(filter latency.SlowFilter) (_ []latency.Slow, apps []string, _ error) {
	if !c.config.Telemetry.Stages {
		return nil, nil, errors.New("it times no requests; set telemetry.stages, and restart it")
	}
	c.reading(func() {
		for _, a := range c.applications {
			apps = append(apps, a.name)
		}
	})
	f := &c.figures
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, traffic := range f.keeper.Traffic() {
		apps = append(apps, traffic.App)
	}
	slices.Sort(apps)
	f.keeper.Fetch(time.Now())
	return f.keeper.Slow(filter), slices.Compact(apps), nil
}

// snapshot is called without the controller's mutex.
func (c *controller) snapshot() *Snapshot {
	s := &Snapshot{Instance: c.instance, Started: c.started, Timed: c.config.Telemetry.Stages, Queues: []QueueStatus{}, Rings: []RingStatus{}}
	silent := map[int]bool{}
	c.reading(func() {
		if c.icm != nil {
			s.State = c.instanceState()
		}
		for _, p := range c.children {
			silent[p.process.Pid] = p.silentFor > 0
		}
	})
	for _, status := range c.status() {
		s.Processes = append(s.Processes, ProcessFigures{status, process.UsageOf(status.PID), silent[status.PID]})
	}
	f := &c.figures
	f.mu.Lock()
	defer f.mu.Unlock()
	s.At, s.Applications = time.Now(), f.keeper.Traffic()
	for _, m := range slices.Backward(f.icms) {
		var queues []schedule.Status
		if text, whole := m.timings.Bulletin.Read(); whole && json.Unmarshal(text, &queues) == nil {
			m.queues = queues
		}
		s.Queues = c.addQueues(s.Queues, m.queues)
	}
	for _, k := range f.rings {
		ring := RingStatus{Worker: k.worker.unit.name, PID: k.worker.process.Pid, ICM: k.icm.process.Pid, Loop: k.loop}
		ring.Requests, ring.Replies = k.gauge.Levels()
		s.Rings = append(s.Rings, ring)
	}
	return s
}

// ErrNoInstance says that a state directory has central services alone.
var ErrNoInstance = errors.New("the directory has no instance")

// Snapshot reads the directory's own instance, for which it needs only its controller.
func (c Client) Snapshot(ctx context.Context) (*Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	sockets, err := c.sockets(ctx)
	if err != nil {
		return nil, err
	} else if !slices.Contains(sockets, instanceSocket) {
		return nil, ErrNoInstance
	}
	return ask[*Snapshot](ctx, c.Dir, instanceSocket, pathSnapshot, struct{}{})
}

func (s switchboard) serveSnapshots() {
	s.services.Serve(functionSnapshot, protocol.MayRead, client.JSON(func(ctx context.Context, o Oversight) ([]Overseen, error) {
		o.Action = ActionSnapshot
		return s.oversee(ctx, o)
	}))
}
