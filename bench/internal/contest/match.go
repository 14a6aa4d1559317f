// Package contest is what the suites share whose load comes from client
// libraries: a match's processes, the search for a peer's best settings, and tables.
package contest

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
)

// Scenario is one question of a suite.
type Scenario struct {
	Name, Title string
	Rounds      int
	RoundLength time.Duration
	Play        func(context.Context, *Match) error
	// Once is for a scenario that takes too long to repeat in each placement.
	Once bool
}

func (s Scenario) String() string { return s.Name }

// Match is one scenario in one placement, with fresh servers.
type Match struct {
	Scenario
	ID        string
	Rig       *rig.Rig
	Placement rig.Placement

	// everyone is the processes that must be at rest before a turn.
	everyone rig.Group
	stops    []func()
}

// Run plays each scenario in each placement.
func Run(ctx context.Context, r *rig.Rig, suite string, scenarios []Scenario) error {
	for _, s := range scenarios {
		s.Rounds, s.RoundLength = cmp.Or(r.Rounds, s.Rounds), cmp.Or(r.RoundLength, s.RoundLength)
		for _, placement := range r.Placements {
			m := Match{Scenario: s, ID: suite + "-" + s.Name + "-" + placement.Name, Rig: r, Placement: placement}
			if err := m.run(ctx); err != nil {
				return fmt.Errorf("%s: %w", m.ID, err)
			}
			if s.Once {
				break
			}
		}
	}
	return nil
}

func (m *Match) run(ctx context.Context) error {
	if err := m.Placement.Load.PinSelf(); err != nil {
		return err
	}
	defer func() {
		for _, stop := range slices.Backward(m.stops) {
			stop()
		}
	}()
	return m.Play(ctx, m)
}

// Apart plays a part of the match whose processes end with it.
func (m *Match) Apart(ctx context.Context, play func(context.Context, *Match) error) error {
	part := Match{Scenario: m.Scenario, ID: m.ID, Rig: m.Rig, Placement: m.Placement}
	part.Play = play
	return part.run(ctx)
}

// Setup is for the named contender's server.
func (m *Match) Setup(name string) servers.Setup {
	return servers.Setup{Name: m.ID + "-" + name, CPUs: m.Placement.Server}
}

// Keep adds processes to the match, which calls stop at its end.
func (m *Match) Keep(stop func(), processes ...int) {
	m.stops, m.everyone = append(m.stops, stop), append(m.everyone, processes...)
}

// Settle waits until all of the match's processes are at rest.
func (m *Match) Settle(ctx context.Context) error { return m.everyone.Settle(ctx) }

// StartAgent runs one of a build's helper commands until the match ends, with env added to its environment.
func StartAgent[Order, Answer any](m *Match, cpus rig.CPUs, build servers.Build, command string, profile []string, env ...string) (*rig.Agent[Order, Answer], error) {
	cmd := exec.Command(build.App, append([]string{command}, profile...)...)
	cmd.Env = append(os.Environ(), env...)
	agent, err := rig.StartAgent[Order, Answer](m.Rig, cpus, cmd)
	if err == nil {
		m.Keep(agent.Stop, agent.PID())
	}
	return agent, err
}

// Meter reads the CPU time of a contender's two sides.
type Meter struct {
	server, client rig.Group
	perf           *rig.Perf
	count          int64 // of what was done while perf watched
}

// NewMeter attaches perf to the server if the options ask for it.
func (m *Match) NewMeter(setup servers.Setup, server rig.Group, client int) (*Meter, error) {
	perf, err := m.Rig.AttachPerf(setup.Name, server, m.Placement.Load)
	if err != nil {
		return nil, err
	}
	m.Keep(perf.Stop)
	return &Meter{server: server, client: rig.Group{client}, perf: perf}, nil
}

// WithoutPerf returns a meter for a second player on the same processes.
func (m *Meter) WithoutPerf() *Meter { return &Meter{server: m.server, client: m.client} }

// StopPerf detaches perf, before its processes are killed.
func (m *Meter) StopPerf() { m.perf.Stop() }

// Turn waits for rest, warms a contender up and measures it. Work runs for about
// the given time, and returns its figures and how many operations it finished.
func (m *Match) Turn(ctx context.Context, meter *Meter, work func(time.Duration) (rig.Sample, int64, error)) (sample rig.Sample, err error) {
	if err := m.Settle(ctx); err != nil {
		return nil, err
	}
	if _, _, err := work(m.RoundLength / 10); err != nil {
		return nil, err
	}
	var count int64
	var clientCPU time.Duration
	serverCPU, err := meter.perf.Watch(meter.server, func() (err error) {
		clientCPU, err = meter.client.CPUDuring(func() (err error) {
			sample, count, err = work(m.RoundLength)
			return err
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	meter.count += count
	sample[KeyServerCPU], sample[KeyClientCPU] = rig.Micros(serverCPU)/float64(count), rig.Micros(clientCPU)/float64(count)
	return sample, nil
}
