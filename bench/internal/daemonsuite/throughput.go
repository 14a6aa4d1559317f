package daemonsuite

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft/bench/internal/contest"
	"github.com/weft/weft/bench/internal/daemonload"
	"github.com/weft/weft/bench/internal/rig"
	"github.com/weft/weft/bench/internal/servers"
)

type agent = rig.Agent[daemonload.Order, contest.Tally]

func (s *suite) throughput(counters, size int) func(context.Context, *contest.Match) error {
	return func(ctx context.Context, m *contest.Match) error {
		players := make([]*contest.Player, len(s.Contenders))
		for i, c := range s.Contenders {
			e := entrant{match: m, Entry: c, order: daemonload.Order{Target: daemonload.Target{Counters: counters}, Size: size}}
			var err error
			if players[i], err = e.enter(ctx); err != nil {
				return fmt.Errorf("%v: %w", c, err)
			}
		}
		table, err := m.Compare(ctx, players, "Messages/s", "message", contest.LatencyColumns()...)
		if err == nil {
			table.Notes = append(table.Notes, "A turn ends when its last message is consumed, and every saved total is then checked. Latency is that of a send.")
			m.Rig.Report.Add(table)
		}
		return err
	}
}

// entrant is a contender in one match.
type entrant struct {
	rig.Entry[contender]
	match              *contest.Match
	order              daemonload.Order
	senders, consumers *agent
	consumed           daemonload.Target // what the consumers were last told
}

func (e *entrant) enter(ctx context.Context) (*contest.Player, error) {
	server, err := e.startServer(ctx)
	if err != nil {
		return nil, err
	}
	if e.senders, err = e.startAgent(e.match.Placement.Load, "client"); err != nil {
		return nil, err
	}
	p := &contest.Player{Name: e.Name, Label: e.Label, Work: func(length time.Duration) (rig.Sample, int64, error) { return e.work(ctx, length) }}
	if p.Meter, err = e.match.NewMeter(e.match.Setup(e.FileName()), server, e.senders.PID()); err != nil {
		return nil, err
	}
	t := &e.order.Tuning
	return p, contest.Tune(e.match, p, t, e.knobs(), func() string {
		return fmt.Sprintf("%d consumer(s) that wait %v between batches, and senders with a flush delay of %v", t.Consumers, t.Linger, t.FlushDelay)
	})
}

func (e *entrant) startAgent(cpus rig.CPUs, role string) (*agent, error) {
	profile := e.match.Rig.Profile(e.match.Setup(e.FileName()).Name, role)
	var env []string
	if e.order.Redis {
		env = append(env, servers.PeerGC())
	}
	return contest.StartAgent[daemonload.Order, contest.Tally](e.match, cpus, e.Value.build, daemonload.AgentCommand, profile, env...)
}

// startServer returns the processes that count as server: with a store, its consumers too.
func (e *entrant) startServer(ctx context.Context) (rig.Group, error) {
	m, setup := e.match, e.match.Setup(e.FileName())
	if e.Value.store == nil {
		weft, err := startWeft(ctx, m, e.Value.build, setup)
		if err != nil {
			return nil, err
		}
		e.order.Address = weft.CentralAddress().String()
		e.order.Token, err = weft.Token()
		return weft.Group, err
	}
	store, err := e.Value.store(ctx, m.Rig, setup)
	if err != nil {
		return nil, err
	}
	m.Keep(store.Stop, store.Group...)
	e.order.Redis, e.order.Address, e.order.Consumers = true, store.Address.String(), 1
	if e.consumers, err = e.startAgent(m.Placement.Server, "consumers"); err != nil {
		return nil, err
	}
	return append(slices.Clone(store.Group), e.consumers.PID()), nil
}

func (e *entrant) work(ctx context.Context, length time.Duration) (rig.Sample, int64, error) {
	if e.consumers != nil && e.consumed != e.order.Target {
		e.consumed = e.order.Target
		if _, err := e.consumers.Ask(ctx, daemonload.Order{Target: e.consumed, Consume: true}); err != nil {
			return nil, 0, err
		}
	}
	e.order.Length = length
	tally, err := e.senders.Ask(ctx, e.order)
	if err != nil && e.consumers != nil {
		err = e.consumers.Explain(err)
	}
	return tally.Sample(), tally.Count, err
}

func (e *entrant) knobs() []contest.Knob[daemonload.Tuning] {
	if !e.order.Redis {
		return nil
	}
	knobs := []contest.Knob[daemonload.Tuning]{
		contest.Vary(func(t *daemonload.Tuning) *time.Duration { return &t.Linger }, 0, time.Millisecond, 5*time.Millisecond),
	}
	if e.order.Counters == 1 {
		return knobs
	}
	return append(knobs,
		contest.Vary(func(t *daemonload.Tuning) *int { return &t.Consumers }, 1, 4, e.order.Counters),
		contest.Vary(func(t *daemonload.Tuning) *time.Duration { return &t.FlushDelay }, 0, 20*time.Microsecond))
}
